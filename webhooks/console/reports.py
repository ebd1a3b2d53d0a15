"""The report of a period, fit to be shown to a client, and its spreadsheet."""

from datetime import date, datetime, timedelta

from flask import request
from werkzeug.wrappers import Response

from connectors.common.problem import Problem
from connectors.common.text import DAY, HOUR, MINUTE
from webhooks.console.routing import page, show
from webhooks.service import service
from webhooks.use_cases import reporting
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.reporting import DecisionsFilter, ReportFilter
from webhooks.use_cases.requests import validated
from webhooks.writing import as_csv

OUTCOMES = {
    "approved": ("Approved", "good"),
    "edited": ("Approved with edits", "good"),
    "changes_requested": ("Sent back", "info"),
    "rejected": ("Rejected", "bad"),
    "expired": ("Expired", "plain"),
    "withdrawn": ("Withdrawn", "plain"),
    "pending": ("Still open", "warn"),
}
ACTIONS = {
    "Done": ["applied"],
    "Undone": ["undone"],
    "Repeats held back": ["duplicate"],
    "Not sent": ["not_sent"],
    "Failed": ["failed"],
    "In doubt": ["unknown"],
    "Still to go": ["planned", "awaiting_approval", "ready", "sending"],
}
_MOST_ROWS = 50
_LABELS = {"since": "From", "until": "To"}


@page("/reports")
def report(caller: Caller) -> Response:
    caller.require("audit", "see reports")
    periods = _usual_periods(datetime.fromtimestamp(service().store.read.now(), caller.space.zone).date())
    filters = {name: request.args[name].strip() for name in _LABELS if name in request.args} or periods["This month"]
    values: dict[str, object] = {"filters": filters, "periods": periods, "outcomes": OUTCOMES, "actions": ACTIONS}
    values |= {"span": _span, "money": _money, "most": _MOST_ROWS}
    try:
        period = reporting.period_of(caller, validated(ReportFilter, filters))
        figures = reporting.figures(caller, period)
    except Problem as problem:
        if label := _LABELS.get(problem.field or ""):
            problem.detail = label + problem.detail.removeprefix(problem.field or "").replace("`since`", "From")
        return show("report", problem, **values)
    return show("report", period=period, figures=figures, gaps=reporting.gaps(caller, period), **values)


@page("/decisions.csv")
def decisions_csv(caller: Caller) -> Response:
    fields = validated(DecisionsFilter, {name: text for name, text in request.args.items() if name != "workspace"})
    name = reporting.file_name(caller, reporting.period_of(caller, fields))
    return as_csv(reporting.decisions_csv(caller, fields), name)


def _usual_periods(today: date) -> dict[str, dict[str, str]]:
    month_end = today.replace(day=1) - timedelta(1)
    days = {
        "Last 7 days": (today - timedelta(6), today),
        "This month": (today.replace(day=1), today),
        "Last month": (month_end.replace(day=1), month_end),
    }
    return {name: {"since": str(first), "until": str(last)} for name, (first, last) in days.items()}


def _span(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1, "s")]
    left = max(round(seconds), 1)
    (size, unit), *smaller = [(size, unit) for size, unit in units if left >= size]
    rest = [f"{count} {name}" for part, name in smaller[:1] if (count := left % size // part)]
    return " ".join([f"{left // size} {unit}", *rest])


def _money(cost: float) -> str:
    """In the currency of the providers' prices, which Stopline is not told."""
    return f"{cost:,.{4 if 0 < cost < 1 else 2}f}"
