"""`since` and `until`, as people write them."""

import re
from datetime import date, datetime, time, timedelta, tzinfo

from approval import send_time
from connectors.common.problem import invalid

SINCE = "A day such as 2027-01-05, or a time. Without an offset, it is in the workspace's or the server's time zone."
UNTIL = "A day, which is included, or a time, which is not."


def between(since: str | None, until: str | None, zone: tzinfo) -> tuple[float | None, float | None]:
    """From the first moment, to before the second."""
    start, end = _moment("since", since, zone, 0), _moment("until", until, zone, 1)
    if start and end and end <= start:
        raise invalid("until", "this is before `since`. Swap them.")
    return start, end


def _moment(field: str, text: str | None, zone: tzinfo, days_on: int) -> float | None:
    if not (text := (text or "").strip()):
        return None
    try:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return send_time.read(text, zone)
        send_time.read(f"{text} 12:00Z", zone)
    except ValueError as error:
        raise invalid(field, f"{error}.") from None
    return datetime.combine(date.fromisoformat(text) + timedelta(days_on), time(), zone).timestamp()
