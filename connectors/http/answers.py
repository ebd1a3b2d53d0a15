"""What receivers mean by their answers: one table, read from the top. No I/O."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from connectors.http.exchange import Reply, check_url

Meaning = Literal[
    "done",  # it did what was asked
    "handed_over",  # it has the request, and does not say how that went
    "done_elsewhere",  # it did what was asked, and its reply is at another address
    "later",  # it did nothing, and may accept the same request later
    "refused",  # it did nothing, and would refuse it again
    "doubt",  # nothing proves either; a repeat that does no harm may tell
    "lasting_doubt",  # it may have done all, part or none, and a repeat would get the same answer
    "redirected",  # forms answer so after acting, and login pages instead of acting
]


class Known(NamedTuple):
    source: str
    meaning: Meaning
    sign: Callable[[Reply], object]


def _field(reply: Reply, name: str) -> Any:
    return reply.body.get(name) if isinstance(reply.body, dict) else None


def _not_ok(reply: Reply, error: str) -> bool:
    said = _field(reply, "ok") is False and reply.ok and _field(reply, "error")
    return isinstance(said, str) and bool(re.fullmatch(error, said, re.S))


def _graphql_errors(reply: Reply) -> bool:
    """A record or a report may have a field of that name too."""
    errors = _field(reply, "errors")
    if not (reply.ok and errors and isinstance(errors, list)):
        return False
    worded = all(isinstance(error, dict) and "message" in error for error in errors)
    return (worded and "data" in reply.body) or reply.body.keys() <= {"errors", "extensions", "account_id"}


def _should_retry(reply: Reply, word: str) -> bool:
    return reply.headers.get("stripe-should-retry", "").strip().lower() == word and not reply.ok


def _apps_script(reply: Reply) -> bool:
    try:
        host = reply.status == 302 and urlsplit(check_url(reply.headers.get("location", ""))).hostname
    except ValueError:
        return False
    return host == "script.googleusercontent.com"


def _zapier_receipt(reply: Reply) -> bool:
    return isinstance(reply.body, dict) and reply.body.keys() == {"attempt", "id", "request_id", "status"}


KNOWN = (
    Known("No connection", "refused", lambda r: not r.sent and r.hopeless),
    Known("No connection", "later", lambda r: not r.sent),
    Known("Stripe", "refused", lambda r: r.refused and _should_retry(r, "false")),
    Known("Stripe", "lasting_doubt", lambda r: _should_retry(r, "false")),
    Known("Stripe", "later", lambda r: r.refused and _should_retry(r, "true")),
    Known("HTTP", "later", lambda r: r.status in (408, 425, 429)),
    Known("HTTP", "later", lambda r: r.status in (403, 503) and "retry-after" in r.headers),
    Known("Make", "later", lambda r: r.status == 400 and r.text.strip().rstrip(".") == "Queue is full"),
    Known(
        "n8n, starting", "later", lambda r: r.status == 404 and re.search(r"<pre>Cannot \w+ /(\S*/)?webhook", r.text)
    ),
    Known("HTTP", "refused", lambda r: r.refused),
    Known("Google Apps Script", "done_elsewhere", _apps_script),
    Known("HTTP", "redirected", lambda r: r.status in (302, 303)),
    Known("Google Apps Script, which has run", "lasting_doubt", lambda r: r.fetched and _not_ok(r, ".+")),
    # Slack says of these two that a part of the operation may have succeeded.
    Known("Slack", "doubt", lambda r: _not_ok(r, "internal_error|fatal_error")),
    Known("Slack", "refused", lambda r: _not_ok(r, "[a-z][a-z0-9_]*")),
    Known("A script that caught an exception", "lasting_doubt", lambda r: _not_ok(r, ".+")),
    Known("GraphQL", "lasting_doubt", _graphql_errors),
    Known("n8n", "handed_over", lambda r: r.ok and r.body == {"message": "Workflow was started"}),
    Known("Make", "handed_over", lambda r: r.ok and r.body == "Accepted"),
    Known("Zapier", "handed_over", lambda r: r.ok and _zapier_receipt(r)),
    Known("HTTP", "handed_over", lambda r: r.status == 202),
    Known("HTTP", "done", lambda r: r.ok),
)


def meaning_of(reply: Reply) -> Meaning:
    return next((known.meaning for known in KNOWN if known.sign(reply)), "doubt")


def says_key_is_busy(reply: Reply) -> bool:
    """Whether this says that a request with the same Idempotency-Key is still being worked on."""
    return reply.status == 409 and "idempoten" in reply.text.lower()
