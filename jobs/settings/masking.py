"""Credentials are never shown again. A setting is shown with a mask in their place, and a mask that is sent back
unchanged stands for what is stored at that very place, for as long as that goes to the same server."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from approval.display import Path
from approval.fields import dotted, leaves
from connectors.common import jsontext, redact
from connectors.common.inputs import embedded, from_rows
from connectors.common.problem import invalid
from connectors.common.redact import MASK

_SECRETS = {"password", "bot_token", "app_token", "api_key", "signing_secret", "webhook_secret", "jwt_secret"}
_SERVERS = ("url", "base_url", "api_url")
PROSE = ("description", "parameters", "returns", "title")
_AGAIN = "credential_required"
_PLAIN_HEADER = re.compile(r"content-.*|accept.*|user-agent|.*version", re.I)
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}")


def masked(value: Any, secrets: Iterable[str] = ()) -> Any:
    """`secrets` are blanked wherever else they stand."""
    return redact.scrub(replaced(value, _masked), secrets)


def restored(given: Any, old: Any, secrets: Iterable[str] = (), *, same_path: bool = False) -> Any:
    """What was given, with its masks filled from the old value. With `same_path`, only for the very same address."""
    given, kept = _spelled_out(given), list[Path]()
    before, shown = dict(leaves(old)), dict(leaves(masked(old, secrets)))

    def fill(place: Path, leaf: Any) -> Any:
        if not (isinstance(leaf, str) and MASK in leaf) or leaf == before.get(place):
            return leaf
        if leaf.strip() == shown.get(place):
            kept.append(place)
            return before[place]
        if place and place[0] not in PROSE:
            raise invalid(dotted(place), f"{MASK} stands for a part that is hidden. Enter the whole value.", _AGAIN)
        return leaf

    whole = replaced(given, fill)
    now = dict(leaves(whole))
    # A provider with no address has that of its API's maker.
    moved = not now.get(("base_url",)) and now.get(("api",), "responses") != before.get(("api",), "responses")
    for place in kept:
        within = place[:1] if place[0] in ("verify", "undo") else ()
        for name in _SERVERS:
            # An undo or a probe with no address has that of its tool.
            old_url, url = (side.get((*within, name)) or side.get((name,)) for side in (before, now))
            if moved or _reach(old_url, same_path) != _reach(url, same_path):
                remedy = "the address has changed, and a credential never follows to another. Enter it again."
                raise invalid(dotted(place), remedy, _AGAIN)
    return whole


def replaced(value: Any, by: Callable[[Path, Any], Any], place: Path = ()) -> Any:
    if isinstance(value, dict):
        return {name: replaced(inner, by, (*place, name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [replaced(inner, by, (*place, position)) for position, inner in enumerate(value)]
    return by(place, value)


def _masked(place: Path, leaf: Any) -> Any:
    part = place[1:] if place[:1] in (("verify",), ("undo",)) else place
    if not part or leaf is None or isinstance(leaf, bool):
        return leaf
    text, name = jsontext.as_text(leaf), next(step for step in reversed(("", *part)) if isinstance(step, str))
    written = _PLACEHOLDER.sub("", text).strip()
    if part[0] in _SERVERS:
        return _masked_url(text)
    if part[0] == "webhook_url":
        return f"{redact.origin(text)}/{MASK}"
    if part[0] == "headers":  # a service may call its key anything
        return MASK if written and not _PLAIN_HEADER.fullmatch(name) else leaf
    if part[0] == "body":
        named = redact.names_a_secret(name) or any(map(redact.names_a_secret, re.findall(r"(\w+)\"?[=:>]", written)))
        return MASK if written and (named or any(map(redact.looks_random, re.split(r"[\s&\"<>]", written)))) else leaf
    return MASK if part[0] in _SECRETS else leaf


def _masked_url(url: str) -> str:
    shown, parts = redact.shown_url(url), urlsplit(url)
    if parts.username is not None:
        return shown.replace("://", f"://{MASK}@", 1)
    return shown if MASK in shown else url


def _reach(url: Any, same_path: bool) -> Any:
    with suppress(ValueError):
        if isinstance(url, str) and not same_path:
            return redact.origin(url.strip())
    return url


def _spelled_out(given: Any) -> Any:
    """Headers may come as rows, and a body as the text of its JSON."""
    if not isinstance(given, dict):
        return given
    found = dict(given)
    for name in found.keys() & {"headers", "body", "verify", "undo"}:
        with suppress(ValueError):  # the setting's own check says what is wrong
            inner = from_rows(found[name]) if name == "headers" else embedded(found[name])
            found[name] = _spelled_out(inner) if name in ("verify", "undo") else inner
    return found
