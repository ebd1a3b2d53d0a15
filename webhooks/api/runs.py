"""Reading runs, and acting on one."""

from connectors.common.jsontext import Json
from jobs.model import Run
from jobs.rules.reports import run_object
from jobs.rules.reports.run_object import RunObject
from webhooks.api.routing import route
from webhooks.service import service
from webhooks.use_cases import performing, repairing, searching
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    Callback,
    Cancel,
    Reconcile,
    ReconcileSeveral,
    Report,
    Resume,
    Retry,
    RunFilter,
    Undo,
)
from webhooks.use_cases.responses import ClaimObject, EventList, RunList


@route("GET", "/runs", "read", answer=RunList)
def list_runs(caller: Caller, fields: RunFilter) -> RunList:
    """List or search runs, newest first: the key's own, or all of them with the review scope."""
    found = searching.search(caller, fields)
    runs = [searching.described(caller, run) for run in found.runs]
    return RunList(data=runs, next_cursor=found.next_cursor, warning=found.warning)


@route("GET", "/runs/<run_id>", "read", answer=RunObject)
def read_run(caller: Caller, run_id: str) -> RunObject:
    """Read one run."""
    return searching.described(caller, searching.look_up(caller, run_id))


@route("GET", "/runs/<run_id>/events", "read", answer=EventList)
def read_events(caller: Caller, run_id: str) -> Json:
    """Read a run's audit trail, oldest first."""
    return {"data": searching.events_of(caller, searching.look_up(caller, run_id)), "next_cursor": None}


@route("POST", "/runs/<run_id>/claim", "perform", answer=ClaimObject)
def claim_action(caller: Caller, run_id: str) -> ClaimObject:
    """Ask to perform the run's action. Just one caller gets `proceed: true`, and must then report."""
    return performing.claim(caller, run_id)


@route("POST", "/runs/<run_id>/report", "perform", answer=RunObject)
def report_action(caller: Caller, run_id: str, fields: Report) -> RunObject:
    """Say how a claimed action went. Repeatable, and taken however late it comes."""
    return _described(performing.report(caller, run_id, fields))


@route("POST", "/runs/<run_id>/cancel", "cancel", answer=RunObject)
def cancel_run(caller: Caller, run_id: str, fields: Cancel) -> RunObject:
    """Stop a run, or close its review. Once this has answered, nothing more is sent. Repeatable."""
    return _described(repairing.cancel(caller, run_id, fields))


@route("POST", "/runs/<run_id>/resume", "repair", answer=RunObject)
def resume_run(caller: Caller, run_id: str, fields: Resume) -> RunObject:
    """Carry on from where the run stopped, with larger limits if one of them stopped it."""
    return _described(repairing.resume(caller, run_id, fields))


@route("POST", "/runs/<run_id>/retry", "repair", answer=RunObject)
def retry_run(caller: Caller, run_id: str, fields: Retry) -> RunObject:
    """Close the run and start its one child, which skips what was done. Answers with the child."""
    described = _described(child := repairing.retry(caller, run_id, fields))
    described.warnings += repairing.unheeded(child, fields)
    return described


@route("POST", "/runs/<run_id>/undo", "repair", answer=RunObject)
def undo_run(caller: Caller, run_id: str, fields: Undo) -> RunObject:
    """Close the run and start one that takes its actions back, newest first. Answers with that run."""
    return _described(repairing.undo(caller, run_id, fields))


@route("POST", "/runs/<run_id>/effects/<effect_id>/reconcile", "repair", answer=RunObject)
def reconcile_effect(caller: Caller, run_id: str, effect_id: str, fields: Reconcile) -> RunObject:
    """Say whether an `unknown` effect happened. This sends nothing: resume does."""
    return _described(repairing.reconcile(caller, run_id, fields, effect_id))


@route("POST", "/runs/<run_id>/reconcile", "repair", answer=RunObject)
def reconcile_effects(caller: Caller, run_id: str, fields: ReconcileSeveral) -> RunObject:
    """Say the same of several `unknown` effects, such as rows of a batch."""
    return _described(repairing.reconcile_several(caller, run_id, fields))


@route("POST", "/runs/<run_id>/callbacks", "deliver", answer=RunObject)
def deliver_run(caller: Caller, run_id: str, fields: Callback) -> RunObject:
    """Add a waiter. For a known callback_url, or with none, deliver again."""
    return _described(repairing.deliver(caller, run_id, fields))


def _described(run: Run) -> RunObject:
    return run_object.describe(run, service().setup)
