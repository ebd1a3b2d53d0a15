"""Finding and reading runs, in the store and in the history. Nothing that changes a run comes through here."""

import re
from dataclasses import dataclass
from datetime import tzinfo

from connectors.common.jsontext import Json
from jobs.history.history import HistoryUnavailable, Kept
from jobs.history.query import Query
from jobs.model import Run
from jobs.rules.reports import run_object, summary
from jobs.rules.reports.run_object import RunObject
from jobs.store import ids
from jobs.store.reader import Page
from webhooks.use_cases import browsing, periods
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import RunFilter

ONLY_KEPT = (
    "Only the history still has this run, so it cannot be retried or undone, and a repeat of its request would be "
    "taken for a new one."
)
_WITHOUT_OLDER = "The history does not answer just now, so runs older than the server's retention are left out."
_ID = re.compile(r"(?<![a-z0-9])(?:run|eff|apr)_([0-9a-z]{20})(?![a-z0-9])")


@dataclass(frozen=True)
class Results(Page):
    warning: str | None = None


def look_up(caller: Caller, run_id: str) -> Run:
    caller.require("read")
    return caller.visible(_run(caller, run_id))


def events_of(caller: Caller, run: Run) -> list[Json]:
    if isinstance(run, Kept):
        return caller.history.ask(lambda view: view.events(run.id))
    return caller.service.store.read.events(run.id)


def described(caller: Caller, run: Run, zone: tzinfo | None = None) -> RunObject:
    """With `zone`, the times in its summary are in that."""
    found = run_object.describe(run, setup := caller.service.setup)
    if zone and not run.spec.test:
        found.summary = summary.summarise(run, setup, zone)
    if isinstance(run, Kept):
        found.next_actions, found.safe_to_retry, found.warnings = [], False, [ONLY_KEPT]
    return found


def named_in(text: str) -> str | None:
    """The run of an id, or of a pasted address that holds one."""
    found = _ID.search(text.lower())
    return f"run_{found[1]}" if found and ids.is_valid(f"run_{found[1]}") else None


def search(caller: Caller, fields: RunFilter) -> Results:
    """The store answers whatever it can, so a list is never behind, and does not depend on the history."""
    caller.require("read")
    since, until = periods.between(fields.since, fields.until, caller.space.zone)
    query = Query(
        words=fields.q,
        tool=fields.tool,
        key=browsing.key_named(caller, fields.key),
        subject=fields.subject,
        status=fields.status,
        stop_reason=fields.stop_reason,
        idempotency_key=fields.idempotency_key,
        since=since,
        until=until,
    )
    if run_id := named_in(fields.q or ""):
        run = _run(caller, run_id)
        if (run := run if run and caller.may_see(run) else None) or not caller.history.exists:
            return Results([run] if run else [], None)
    if not (query.words or query.tool or since or until):
        return _with_older(caller, browsing.find_runs(caller, fields), query, fields)
    found = caller.history.ask(lambda view: view.find(query, fields.limit, fields.cursor))
    runs = caller.service.store.read.runs(found.run_ids)
    runs += _kept(caller, [*set(found.run_ids) - {run.id for run in runs}])
    # The history is a moment behind.
    return Results(_newest_first([run for run in runs if fields.status in (None, run.status)]), found.next_cursor)


def _run(caller: Caller, run_id: str) -> Run | None:
    if (run := caller.service.store.read.run(run_id)) or not ids.is_valid(run_id) or caller.history.is_blank:
        return run
    try:
        return next(iter(_kept(caller, [run_id])), None)
    except HistoryUnavailable:
        if _keeps_longer(caller):
            raise
        return None


def _with_older(caller: Caller, page: Page, query: Query, fields: RunFilter) -> Results:
    read = caller.service.store.read
    recent = (page.next_cursor or "") > ids.first_at(read.now() - caller.service.setup.retention)
    if recent or caller.history.is_blank or not _keeps_longer(caller):
        return Results(page.runs, page.next_cursor)
    try:
        found = caller.history.ask(lambda view: view.find(query, fields.limit, fields.cursor))
        older = _kept(caller, [*set(found.run_ids) - caller.service.store.trail.sizes(found.run_ids).keys()])
    except HistoryUnavailable:
        return Results(page.runs, page.next_cursor, _WITHOUT_OLDER)
    # Both have been looked through only as far back as the nearer of their cursors.
    reached = max(page.next_cursor or "", found.next_cursor or "")
    runs = [run for run in _newest_first(page.runs + older) if run.id >= reached]
    return Results(runs[: fields.limit], runs[fields.limit - 1].id if len(runs) > fields.limit else reached or None)


def _kept(caller: Caller, run_ids: list[str]) -> list[Run]:
    return [*caller.history.ask(lambda view: view.runs(run_ids))] if run_ids else []


def _keeps_longer(caller: Caller) -> bool:
    return caller.service.settings.file.history_keep > caller.service.setup.retention


def _newest_first(runs: list[Run]) -> list[Run]:
    return sorted({run.id: run for run in runs}.values(), key=lambda run: run.id, reverse=True)
