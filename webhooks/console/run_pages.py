"""One run, and a form for each thing that can be done about it."""

from collections.abc import Callable

from flask import g, request, url_for
from werkzeug.wrappers import Response

from approval.question import ALWAYS_ASKS
from connectors.common.inputs import Input
from connectors.common.jsontext import Json
from connectors.common.problem import Problem
from jobs.config import UNNAMED
from jobs.history.history import Kept
from jobs.model import Run
from jobs.rules import budgets, indexes, lifecycle
from jobs.rules.forms import Stale, version_of
from jobs.rules.reports import approval_view, next_actions
from jobs.rules.reports.next_actions import Action
from jobs.rules.reports.run_object import RunObject
from webhooks import forms
from webhooks.console import action_fields, timeline, words
from webhooks.console.routing import go, page, show
from webhooks.console.rows import Rows
from webhooks.service import service
from webhooks.use_cases import browsing, repairing, searching
from webhooks.use_cases.caller import Caller, Task
from webhooks.use_cases.requests import (
    Cancel,
    Reconcile,
    ReconcileSeveral,
    Resume,
    Retry,
    Undo,
    validated,
)

_ACTIONS: dict[Action, tuple[Task, type[Input], Callable[..., Run]]] = {
    "reconcile": ("repair", Reconcile, repairing.reconcile),
    "resume": ("repair", Resume, repairing.resume),
    "undo": ("repair", Undo, repairing.undo),
    "retry": ("repair", Retry, repairing.retry),
    "cancel": ("cancel", Cancel, repairing.cancel),
}


@page("/runs/<run_id>")
def run_page(caller: Caller, run_id: str) -> Response:
    run, read = searching.look_up(caller, run_id), service().store.read
    described, live = _described(run), not isinstance(run, Kept)
    pending = approval_view.pending(run, read.now(), service().setup) if live and caller.may("decide") else []
    return show(
        "run",
        run=run,
        described=described,
        task=approval_view.task_of(run),
        actions=[action for action in described.next_actions if caller.may(_ACTIONS[action][0])],
        links={question.approval.id: url_for(".approval", approval_id=question.approval.id) for question in pending},
        entries=timeline.entries(run, [_as_asked(run, event) for event in searching.events_of(caller, run)]),
        rows=Rows(run, service().setup) if run.spec.batch else None,
        usage=_usage(run) if run.spec.agent else [],
        engine=_engine(run),
        kept=None if live else searching.ONLY_KEPT,
        troubled=live and any(map(indexes.is_troubled, run.messages)),
        failed_undo=live and indexes.is_failed_undo(run) and caller.may("repair"),
        version_of=version_of,
    )


@page("/runs/<run_id>/<any(resume, undo, retry, cancel):action>", "GET", "POST")
def act(caller: Caller, run_id: str, action: Action) -> Response:
    return _form(caller, run_id, action)


@page("/runs/<run_id>/effects/<effect_id>/reconcile", "GET", "POST")
def reconcile(caller: Caller, run_id: str, effect_id: str) -> Response:
    return _form(caller, run_id, "reconcile", effect_id=effect_id)


@page("/runs/<run_id>/reconcile", "GET", "POST")
def reconcile_rows(caller: Caller, run_id: str) -> Response:
    caller.require("repair")
    problem, ticked, seen = None, request.form.getlist("effects"), request.form.get("seen", 0.0, float)
    if request.method == "POST" and "tick" not in request.form:
        try:
            browsing.read_run(caller, run_id)
            if not ticked:
                raise Problem(422, "nothing_ticked", "Tick the rows that this finding is about.")
            given = validated(ReconcileSeveral, action_fields.submitted() | {"effects": ticked})
            run = repairing.reconcile_several(caller, run_id, given, forms.submitted())
            return go("reconcile_rows" if run.has("unknown") else "run_page", run_id=run_id)
        except Problem as refusal:
            problem = action_fields.labelled(refusal)
    run = browsing.read_run(caller, run_id)
    if tick := request.form.get("tick"):
        ticked = [effect.id for effect in run.having("unknown") if tick == "all"]
    return show(
        "actions/reconcile_rows",
        problem,
        run=run,
        described=_described(run),
        version=version_of(run, "reconcile"),
        meanwhile=timeline.deeds(run, service().store.read.events(run.id), seen)[-10:] if problem and seen else [],
        obstacle=next_actions.obstacle(run, "reconcile", service().setup),
        rows=Rows(run, service().setup),
        ticked=set(ticked),
    )


@page("/runs/<run_id>/deliver", "POST")
def deliver(caller: Caller, run_id: str) -> Response:
    try:
        repairing.deliver_failed(caller, run_id, forms.submitted())
    except Stale:
        events = service().store.read.events(run_id)
        by = [f"Sent again by {event['by']}. " for event in events if event["type"] == "review.deliver"][-1:]
        raise Stale(f"{''.join(by)}That page was out of date, so nothing more was sent.") from None
    return go("run_page", run_id=run_id)


@page("/runs/<run_id>/dismiss", "POST")
def dismiss(caller: Caller, run_id: str) -> Response:
    repairing.dismiss(caller, run_id, forms.submitted())
    return go("inbox")


def _form(caller: Caller, run_id: str, action: Action, **parts: str) -> Response:
    task, fields, use_case = _ACTIONS[action]
    caller.require(task)
    problem, setup, seen = None, service().setup, request.form.get("seen", 0.0, float)
    if request.method == "POST":
        try:
            given = validated(fields, action_fields.submitted())
            return go("run_page", run_id=use_case(caller, run_id, given, form=forms.submitted(), **parts).id)
        except Problem as refusal:
            problem = action_fields.labelled(refusal)
    run = browsing.read_run(caller, run_id)
    effect, obstacle = run.effect(parts.get("effect_id", "")), next_actions.obstacle(run, action, setup)
    if action == "reconcile" and not (effect and effect.state == "unknown"):
        obstacle = obstacle or "that action is not in doubt"
    done = next_actions.done(run)[::-1]
    return show(
        f"actions/{action}",
        problem,
        run=run,
        described=_described(run),
        version=version_of(run, action),
        meanwhile=timeline.deeds(run, service().store.read.events(run.id), seen) if problem and seen else [],
        reply_boxes=action_fields.needed_by_undo(run, effect, setup) if effect else {},
        obstacle=obstacle,
        effect=effect,
        action=action,
        engine=_engine(run),
        providers=_providers(run, caller),
        safety=lifecycle.is_safety(run),
        done=done,
        undoable=[effect for effect in done if next_actions.can_undo(run, effect, setup)],
    )


def _described(run: Run) -> RunObject:
    """With its times in the console's zone."""
    return searching.described(g.caller, run, g.caller.space.zone)


def _as_asked(run: Run, event: Json) -> Json:
    """With its reason as approvers read it: a limit of 10000 cents is 100 euros."""
    effect = run.effect(event["effect_id"]) if event["type"] == "approval.requested" and not run.erased_at else None
    if effect and effect.approval and effect.approval.because == event["because"] != ALWAYS_ASKS:
        said = approval_view.question(run, effect, 0, service().setup).because
        return event | {"because": said[:1].lower() + said[1:]}
    return event


def _engine(run: Run) -> dict[str, str]:
    return {"provider": run.engine.provider or UNNAMED, "model": run.engine.model} if run.spec.agent else {}


def _providers(run: Run, caller: Caller) -> dict[str, str | None]:
    """Those that both the run's key and the caller's may use, each with its default model."""
    setup = service().setup
    theirs, own = (setup.providers(setup.of(run), key) for key in (run.spec.key_name, caller.name))
    return {name or UNNAMED: provider.model for name, provider in theirs.items() if name in own}


def _usage(run: Run) -> list[tuple[str, float, float | None]]:
    """What was used, and its limit."""
    used = {
        "max_steps": len(run.turns),
        "max_tool_calls": sum(1 for effect in run.effects if effect.call_id),
        "max_seconds": round(run.usage.seconds, 1),
        "max_tokens": budgets.tokens(run),
        "max_cost": run.usage.cost,
    }
    return [(words.LIMITS[name], now, getattr(run.limits, name)) for name, now in used.items() if now is not None]
