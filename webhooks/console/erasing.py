"""Erasing: a page that says what would go and what would stay, and then one that says how it went."""

from flask import request
from werkzeug.wrappers import Response

from connectors.common.problem import Problem
from webhooks.console.routing import page, show
from webhooks.use_cases import erasing, erasure_words
from webhooks.use_cases.caller import Caller

_MOST_RUNS = 200


@page("/erase", "GET", "POST")
def erase(caller: Caller) -> Response:
    caller.require("erase")
    subject, run_ids = request.args.get("subject", "").strip(), request.args.getlist("run_id")[:_MOST_RUNS]
    problem, ticked = None, [run_id for run_id in run_ids if run_id in request.form.getlist("run_id")]
    if request.method == "POST":
        if not (subject or ticked):
            problem = Problem(422, "nothing_ticked", "Tick the runs that you want to erase.")
        elif request.form.get("confirm") != "yes":
            problem = Problem(422, "not_confirmed", "Tick the box to confirm that this cannot be undone.")
        else:
            outcome = erasing.erase(caller, subject, ticked)
            summary = erasure_words.summary(outcome, by_subject=bool(subject), dry_run=False)
            return show("erased", outcome=outcome, summary=summary, why_left=erasure_words.why_left)
    outcome = erasing.erase(caller, subject, run_ids, dry_run=True)
    return show(
        "erase",
        problem,
        subject=subject,
        run_ids=run_ids,
        ticked=ticked if request.method == "POST" or len(run_ids) > 1 else run_ids,
        outcome=outcome,
        summary=erasure_words.summary(outcome, by_subject=bool(subject), dry_run=True),
        why_left=erasure_words.why_left,
    )
