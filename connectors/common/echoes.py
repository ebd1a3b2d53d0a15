"""Receivers quote what they are sent. This finds a request's secrets, and blanks them however a reply spells them."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from html.entities import codepoint2name
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit

from connectors.common import jsontext, redact

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_ID_NAME = re.compile(r"(?i:(^|[-_])(id|ids|uuid|tenant|account|organi[sz]ation|project|realm))$|[a-z](Id|ID)s?$")
_LOGIN_FIELD = re.compile(r"(password|passwd|secret|token|api[-_]?key)$", re.I)
# An id of these is itself a way in.
_OPENS_DOORS = re.compile(r"hook|token|secret|key|session|service|trigger|workflow|macro|flow|auth|app.?id", re.I)


def secrets_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """Decoded. An id is no secret: a workflow needs it back, to use in its next step."""
    parts, found = urlsplit(url), []
    query = [(unquote(name), unquote(value)) for name, _, value in (p.partition("=") for p in parts.query.split("&"))]
    for name, value in query:
        found += [value] if _is_secret(name, value) else []
    for name, value in headers.items():
        if _is_secret(name, value):
            found += [value, value.rpartition(" ")[2], *_basic_login(value)]
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        encoded = [base64.b64encode(login.encode(charset, "replace")).decode() for charset in ("utf-8", "latin-1")]
        found += [*encoded, *_basic_login(f"Basic {encoded[0]}")]

    # Where nothing else lets the request in, its path does. A segment is blanked only as part of a path.
    has_login, segments = bool(found), parts.path.split("/")
    for before, segment in pairwise(segments):
        names_a_record = _ID_NAME.search(before.removesuffix("s")) or (has_login and re.fullmatch(r"[\w-]+s", before))
        if redact.looks_random(segment) and (not names_a_record or _OPENS_DOORS.search(before)):
            found.append(f"/{unquote(segment)}")
    return [*found, redact.hook_secret(parts.path), redact.token_in(parts.path)]


def credentials_in_url(url: str) -> list[str]:
    """As they are written. They say that a request may go, and not where."""
    parts = urlsplit(url)
    pairs = (pair.partition("=") for pair in parts.query.split("&"))
    found = [value for name, _, value in pairs if redact.names_a_credential(name) and "{{" not in value]
    return [*filter(None, [*found, parts.password, redact.token_in(parts.path)])]


def secrets_in_template(body: Any) -> list[str]:
    """The credentials that are written into a tool's body. Its other fields are ids too often to go by their look."""
    if isinstance(body, list):
        return [secret for item in body for secret in secrets_in_template(item)]
    found: list[str] = []
    for name, value in body.items() if isinstance(body, dict) else []:
        written = isinstance(value, str) and "{{" not in value and _LOGIN_FIELD.search(name)
        found += [value] if written else secrets_in_template(value)
    return found


def blanked(value: Any, secrets: Iterable[str]) -> Any:
    """A JSON value without them, in its names and numbers too. It is the same object if it holds none."""
    whole = jsontext.as_text(value)
    # No encoding changes letters and digits, and looking for those is far cheaper than making a pattern.
    present = {
        s for s in secrets if len(s) >= redact.SHORTEST_SECRET and max(re.split(r"[^A-Za-z0-9]", s), key=len) in whole
    }
    if not present:
        return value
    pattern = _any_spelling(tuple(sorted(present, key=len, reverse=True)))

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {clean(name): clean(inner) for name, inner in item.items()}
        if isinstance(item, list):
            return [clean(inner) for inner in item]
        text, count = pattern.subn(redact.MASK, jsontext.as_text(item))
        return text if count else item

    return value if (cleaned := clean(value)) == value else cleaned


def _is_secret(name: str, value: str) -> bool:
    if _ID_NAME.search(name) and not _OPENS_DOORS.search(name):
        return False
    return redact.names_a_secret(name) or (redact.looks_random(value) and not _UUID.fullmatch(value))


def _basic_login(header: str) -> list[str]:
    """The login, and its password. Some services take a key as the user, with no password."""
    scheme, _, encoded = header.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            user, _, password = (login := base64.b64decode(encoded).decode()).partition(":")
            return [login, password if len(password) > 1 else user]
    return []


@lru_cache(maxsize=64)
def _any_spelling(secrets: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join("".join(map(_spellings, secret)) for secret in secrets))


def _spellings(letter: str) -> str:
    """As it is, percent-encoded once or twice, or escaped for JSON or HTML."""
    if letter.isascii() and letter.isalnum():
        return letter
    code = ord(letter)
    encoded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in letter.encode()),
        rf"\\u{code:04x}",
        f"&#x0*{code:x};",
        f"&#0*{code};",
    ]
    encoded += [f"&{codepoint2name[code]};"] if code in codepoint2name else []
    encoded += ["[ +]", "%(?:25)?2[0b]"] if letter in " +" else []
    return rf"(?:(?i:{'|'.join(encoded)})|\\?{re.escape(letter)})"
