"""A start's idempotency key, and the fingerprint that tells a repeat from a different request."""

import re
from typing import Any

from connectors.common import jsontext, numbers, redact
from connectors.common.problem import Problem, invalid
from webhooks.use_cases.requests import StartFields

MAX_LENGTH = 255
_NOT_CONTENT = set(StartFields.model_fields) - {"title", "approvers", "expires_in"} | {"report_within", "performed_by"}
_FAILED_MAPPING = re.compile(r"(?<![A-Za-z0-9])(undefined|null|NaN)(?![A-Za-z0-9])|^None$|\[object Object\]|\{\{|\}\}")
# Words and then a separator, as "order-" is when the order's id was empty.
_DANGLING = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)([-_:/ ]([A-Z]?[a-z]+|[A-Z]+))*[-_:/#]+")


def key_of(start: StartFields, header: str | None, prints: dict[str, str], *, format_1: bool = False) -> str:
    """`prints` is the fingerprint."""
    header = (header or "").strip()
    if not header.isascii():
        remedy = "the header cannot carry accents or other scripts safely. Send the key as a field of the body."
        raise invalid("idempotency_key", remedy, "invalid_idempotency_key")
    if len(header) > 1 and header[0] == header[-1] == '"':
        header = header[1:-1]
    given = _text(start.idempotency_key, format_1).strip()
    if given and header and given != header and not format_1:
        remedy = "the field and the Idempotency-Key header differ. Send only one of the two."
        raise invalid("idempotency_key", remedy, "invalid_idempotency_key")
    if given or header:
        return checked("idempotency_key", given or header)
    if start.idempotency_scope:
        content = {name: part for name, part in prints.items() if name not in ("approvers", "expires_in")}
        if content.keys() & {"tool", "url", "steps", "input"}:  # an agent words its title anew each time
            content.pop("title", None)
        scope = checked("idempotency_scope", _text(start.idempotency_scope, format_1).strip())
        return f"{scope}:{jsontext.digest(content)[:20]}"
    detail = (
        "idempotency_key: this field is required, and it was missing or empty. Name the business event, such as "
        "ticket-8812, so that a second trigger for it is recognised. Never use the execution's id."
    )
    raise Problem(400, "idempotency_key_required", detail, field="idempotency_key")


def fingerprint(start: StartFields, *, format_1: bool = False) -> dict[str, str]:
    """A digest for each field of the content. 80 and "80" are alike, as form fields cannot tell them apart."""
    content = start.model_dump(exclude=_NOT_CONTENT, exclude_defaults=True, warnings=False)
    plain = {name: _plain(value, name, format_1) for name, value in content.items()}
    return {name: jsontext.digest(value)[:16] for name, value in plain.items() if value}


def _plain(value: Any, name: str, format_1: bool) -> Any:
    if isinstance(value, dict):
        # A credential may be renewed between two tries of one request.
        kept = {key: inner for key, inner in value.items() if name != "headers" or not redact.names_a_secret(key)}
        if name in ("steps", "tools", "post_to"):
            kept.pop("display", None)
        return {key: _plain(inner, key if name not in _PAYLOADS else name, format_1) for key, inner in kept.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, name, format_1) for inner in value]
    return _text(value, format_1)


def _text(value: Any, format_1: bool) -> str:
    """Format 1 saw each number as the nearest float, even one that was given for a text."""
    if not format_1:
        return jsontext.as_content(value)
    return repr(float(value)) if isinstance(value, numbers.Digits) else jsontext.as_text(numbers.rounded(value))


_PAYLOADS = ("body", "arguments", "details", "input", "items")


def checked(field: str, key: str) -> str:
    if len(key) > MAX_LENGTH or not key.isprintable():
        raise invalid(field, f"write one line of up to {MAX_LENGTH} characters.", "invalid_idempotency_key")
    if _FAILED_MAPPING.search(key) or _DANGLING.fullmatch(key) or not any(map(str.isalnum, key)):
        remedy = (
            f"'{key}' looks like a mapping that found no value, which would make different events look the same. "
            "Check that the field you mapped exists in this item."
        )
        raise invalid(field, remedy, "invalid_idempotency_key")
    return key
