"""The decisions of a period, for a spreadsheet."""

from flask import Response

from webhooks.api.routing import route
from webhooks.use_cases import reporting
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.reporting import DecisionsFilter
from webhooks.writing import as_csv


@route("GET", "/decisions.csv", "audit", answer=None)
def export_decisions(caller: Caller, fields: DecisionsFilter) -> Response:
    """Export each time that people were asked, and how that ended, as CSV, oldest first. It needs the history."""
    name = reporting.file_name(caller, reporting.period_of(caller, fields))
    return as_csv(reporting.decisions_csv(caller, fields), name)
