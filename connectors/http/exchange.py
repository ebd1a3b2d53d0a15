"""A request, and what came of it. No I/O. What an answer means is in answers.py."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from itertools import islice
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct
from pydantic import AfterValidator

from connectors.common import echoes, jsontext
from connectors.common.text import DAY, shorten

MAX_REPLY_BYTES = 1_000_000
_DISPUTED = re.compile(r"[\x00-\x1f\x7f\\]")
_COMPLAINTS = ("message", "detail", "error", "errors")


def check_url(url: str) -> str:
    url = url.strip()
    try:
        usable = _is_origin(*urlsplit(url)[:2])
    except ValueError:
        usable = False
    # URL parsers disagree about backslashes and control characters, so the host shown might not be the host called.
    if not usable or len(url) > 8000 or _DISPUTED.search(url):
        raise ValueError("write a full web address, such as https://example.com/hook")
    return url


@lru_cache(maxsize=256)
def _is_origin(scheme: str, netloc: str) -> bool:
    """Or raises ValueError."""
    parts = SplitResult(scheme, netloc, "", "", "")
    (host := parts.hostname or "").encode("idna")
    return scheme in ("http", "https") and bool(host) and parts.port != 0 and not re.search(r"[ %*]", host)


Url = Annotated[str, AfterValidator(check_url)]


class Outbound(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str] = {}
    body: bytes | None = None
    timeout: float = 15
    max_reply: int = MAX_REPLY_BYTES
    repeatable: bool = False  # it may come twice, so it may go over a connection that has been used before


@dataclass(frozen=True)
class Reply:
    """`sent` is false only when not one byte of the request can have left."""

    sent: bool
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    text: str = ""
    truncated: bool = False
    error: str = ""
    hopeless: bool = False  # unsent, and trying again cannot change that
    fetched: bool = False  # from where the receiver left it, after doing what was asked

    @cached_property
    def body(self) -> Any:
        return jsontext.parse_or_text(self.text) if self.text else None

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def retry_after(self) -> float | None:
        if "retry-after" not in self.headers and "retry-after-ms" not in self.headers:
            return None
        for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
            if re.fullmatch(r"\d+(\.\d+)?", value := self.headers.get(name, "").strip()):
                return min(float(value) * scale, DAY)
        try:
            return min(max(parsedate_to_datetime(value).timestamp() - time.time(), 0), DAY)
        except (ValueError, OverflowError):
            return None

    @property
    def refused(self) -> bool:
        """The receiver said no. A 302 or 303 is not a no: forms answer so after acting."""
        return self.status is not None and (400 <= self.status < 500 or self.status in (301, 307, 308))

    def without(self, secrets: Iterable[str]) -> "Reply":
        """As it may be shown."""
        clean = echoes.blanked(self.body, secrets)
        return self if clean is self.body else replace(self, text=jsontext.as_text(clean))

    def describe(self) -> str:
        if self.status is None:
            return self.error
        if 300 <= self.status < 400:
            return f"it answered with a redirect (HTTP {self.status}), which is never followed: use the final address"
        return self.quoted()

    def quoted(self) -> str:
        words = " ".join(re.sub(r"<[^<>]*>", " ", _complaint(self.body)[:4000]).split())
        return f"it answered HTTP {self.status}" + (f" ({shorten(words, 200)})" if words else "")


Send = Callable[[Outbound], Reply]


def _complaint(body: Any) -> str:
    """An error's JSON as words: its sentence, if it has one in a usual place, or else all of its fields."""
    while isinstance(body, dict) and (inner := next(filter(None, map(body.get, _COMPLAINTS)), None)):
        body = inner
    if isinstance(body, dict):
        return ", ".join(f"{name}: {_complaint(value)}" for name, value in islice(body.items(), 20))
    return ", ".join(map(_complaint, body[:20])) if isinstance(body, list) else jsontext.as_text(body)


@dataclass(frozen=True)
class Delivery:
    """How a callback, a mail or a Slack message fared."""

    outcome: Literal["delivered", "retry", "failed"]
    error: str = ""  # of one that was delivered: why it may not have been
    may_have_arrived: bool = False
    retry_after: float | None = None
    ref: list[str] | None = None  # a Slack message's channel and timestamp, to update it by
    gone: bool = False  # the address will never listen again
