"""The inbox, and the list of runs."""

from functools import partial

from flask import request
from werkzeug.wrappers import Response

from connectors.common.problem import Problem
from jobs.history import history
from jobs.history.history import HistoryUnavailable, NoHistory
from jobs.rules import forms, indexes
from jobs.rules.reports import summary
from jobs.store.reader import Page
from webhooks.console import chart
from webhooks.console.routing import go, page, show
from webhooks.service import service
from webhooks.use_cases import browsing, checklist, deciding, searching
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    ApprovalFilter,
    RunFilter,
    validated,
)
from webhooks.use_cases.searching import Results

PAGE_SIZE = 25
_TYPED = ("q", "idempotency_key", "tool", "key", "subject", "since", "until")
_FILTERS = (*_TYPED, "status", "stop_reason")
_LABELS = {"since": "From", "until": "To"}


@page("")
def inbox(caller: Caller) -> Response:
    """Each of its lists is paged by a cursor of its own, named after it."""

    def paging(section: str) -> dict[str, object]:
        return {"limit": PAGE_SIZE, "cursor": request.args.get(section)}

    def having(label: str, section: str) -> Page:
        return browsing.find_runs(caller, validated(RunFilter, paging(section)), label)

    read, found = service().store.read, dict[str, object]()
    if caller.may("decide"):
        found["questions"], found["more_questions"] = deciding.questions(
            caller, validated(ApprovalFilter, paging("asking"))
        )
    elif caller.may("read"):
        found["asking"] = having(indexes.status("awaiting_approval"), "asking")
    if caller.may("read"):
        found["reviews"] = having(indexes.status("needs_review"), "reviews")
        found["undos"] = having(indexes.FAILED_UNDO, "undos")
        found["undelivered"] = having(indexes.UNDELIVERED, "undelivered")
    return show(
        "inbox",
        summarise=partial(summary.summarise, setup=service().setup, zone=caller.space.zone),
        version_of=forms.version_of,
        warnings=partial(summary.warnings, setup=service().setup),
        unused=not read.counts([indexes.ALL])[0],
        progress=checklist.for_inbox(caller),
        **found,
    )


@page("/runs")
def run_list(caller: Caller) -> Response:
    filters = {name: text for name in _FILTERS if (text := request.args.get(name, "").strip())}
    caller.require("read")
    found = Results([], None)
    problem: Problem | None = None
    try:
        found = searching.search(
            caller, validated(RunFilter, filters | {"limit": PAGE_SIZE, "cursor": request.args.get("cursor")})
        )
    except (HistoryUnavailable, NoHistory) as refusal:
        problem = refusal
        if "q" in filters:  # the store still knows whole keys
            found = searching.search(caller, validated(RunFilter, {"idempotency_key": filters["q"]}))
    except Problem as refusal:
        if refusal.field not in _TYPED:
            raise
        problem = refusal
        for name, label in _LABELS.items():
            problem.detail = problem.detail.replace(f"{name}:", f"{label}:", 1).replace(f"`{name}`", label)
    typed = any(name in filters for name in _TYPED)
    named = searching.named_in(filters.get("q") or filters.get("idempotency_key", ""))
    if named and [run.id for run in found.runs] in ([], [named]):
        return go("run_page", run_id=named)
    return show(
        "runs",
        problem,
        found=found,
        filters=filters,
        no_history=None if caller.history.exists else history.NEEDED,
        tools=[tool.name for tool in browsing.tools(caller)],
        keys=list(caller.space.keys) if caller.has("admin") else [],
        # It counts every key's runs, and would push a search's results off a phone.
        chart=chart.recent(service().store.read, caller.space.zone) if caller.has("review") and not typed else None,
    )
