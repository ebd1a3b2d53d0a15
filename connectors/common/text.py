"""Numbers, times and sentences as people read them."""

import time
from datetime import UTC, datetime, tzinfo

MINUTE, HOUR, DAY = 60, 3600, 86400


def sentence(text: str) -> str:
    text = text.strip()
    return text if not text or text.removesuffix("”").endswith((".", "?", "!")) else f"{text}."


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def spoken_time(moment: float, zone: tzinfo = UTC, *, weekday: bool = False) -> str:
    when = datetime.fromtimestamp(moment, zone)
    name = when.tzname() or ""
    return f"{when:%a} " * weekday + f"{when.day} {when:%b %Y, %H:%M} {name if name.isalpha() else 'UTC' + name}"


def spoken_span(span: float) -> str:
    unit, size = next(
        ((unit, size) for unit, size in [("day", DAY), ("hour", HOUR), ("minute", MINUTE)] if span >= 2 * size),
        ("second", 1),
    )
    return counted(max(1, round(span / size)), unit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
