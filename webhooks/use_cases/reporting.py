"""What was asked and decided in a period: in figures, and as a spreadsheet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from connectors.common import spreadsheet
from connectors.common.inputs import Input, Word
from connectors.common.spreadsheet import Cell
from jobs.history.figures import Decision, Figures, Period
from webhooks.use_cases import periods
from webhooks.use_cases.caller import Caller

if TYPE_CHECKING:
    from jobs.history.reports import Report
    from jobs.history.view import View

_AT_ONCE = 500
_WORTH_A_WORD = 30  # seconds by which the history is behind


class ReportFilter(Input):
    since: str | None = Field(None, description=periods.SINCE)
    until: str | None = Field(None, description=periods.UNTIL)


class DecisionsFilter(ReportFilter):
    separator: Word[Literal["comma", "semicolon"]] = Field(
        "comma", description="Excel expects a semicolon where numbers are written with a decimal comma."
    )


@dataclass(frozen=True)
class Gaps:
    """Why a report may lack something."""

    removed_before: float | None  # runs that ended earlier are no longer kept
    copied_until: float | None


def period_of(caller: Caller, fields: ReportFilter) -> Period:
    caller.require("audit", "see reports")
    return Period(*periods.between(fields.since, fields.until, caller.space.zone))


def figures(caller: Caller, period: Period) -> Figures:
    return caller.history.ask(lambda view: _report(view, period).figures())


def gaps(caller: Caller, period: Period) -> Gaps:
    store = caller.service.store
    now, lag = store.read.now(), store.trail.lag(store.trail.mark(caller.history.name))
    kept_from = now - caller.service.settings.file.history_keep
    behind = lag > _WORTH_A_WORD and (period.until or now) > now - lag
    return Gaps(kept_from if (period.since or 0) < kept_from else None, now - lag if behind else None)


def decisions_csv(caller: Caller, fields: DecisionsFilter) -> Iterator[str]:
    """What can go wrong at the start does so in this call, before the answer has begun."""
    period, history, columns = period_of(caller, fields), caller.history, _columns(caller)
    separator = ";" if fields.separator == "semicolon" else ","

    def after(last: Decision | None) -> list[Decision]:
        return history.ask(lambda view: _report(view, period).decisions(last, _AT_ONCE))

    def text(some: list[Decision]) -> Iterator[str]:
        yield spreadsheet.BOM + spreadsheet.lines([list(columns)], separator)
        while some:
            yield spreadsheet.lines([[cell(row) for cell in columns.values()] for row in some], separator)
            some = after(some[-1]) if len(some) == _AT_ONCE else []

    return text(after(None))


def file_name(caller: Caller, period: Period) -> str:
    moments = [period.since, period.until and period.until - 1]
    days = [f"{datetime.fromtimestamp(moment, caller.space.zone):%Y-%m-%d}" for moment in moments if moment]
    return "_".join(filter(None, ["decisions", caller.workspace, *days])) + ".csv"


def _report(view: "View", period: Period) -> "Report":
    from jobs.history.reports import Report  # with SQLAlchemy, which a server loads only once it needs it

    return Report(view, period)


def _columns(caller: Caller) -> dict[str, Callable[[Decision], Cell]]:
    local, base_url = partial(_local, zone := caller.space.zone), caller.service.base_url
    return {
        "asked_at": lambda row: local(row.asked_at),
        "decided_at": lambda row: local(row.decided_at),
        "time_zone": lambda row: str(zone),
        "seconds_to_decide": lambda row: None if row.seconds is None else round(row.seconds),
        "decision": lambda row: row.verdict,
        "decided_by": lambda row: row.decided_by,
        "edited_by": lambda row: row.edited_by,
        "comment": lambda row: row.comment,
        "title": lambda row: row.title,
        "tool": lambda row: row.tool,
        "actions": lambda row: row.effects,
        "request": lambda row: None if row.erased_at else row.request,
        "subject": lambda row: row.subject,
        "idempotency_key": lambda row: row.idempotency_key,
        "approvers": lambda row: row.approvers,
        "workspace": lambda row: row.workspace,
        "key": lambda row: row.key_name,
        "erased_at": lambda row: local(row.erased_at),
        "run_id": lambda row: row.run_id,
        "approval_id": lambda row: row.approval_id,
        "url": lambda row: f"{base_url}/console/runs/{row.run_id}",
    }


def _local(zone: tzinfo, moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, zone)
