"""{{placeholders}} in a tool's URL, headers, body and business key.

Values fill parsed JSON or are percent-encoded, so whatever a model writes stays a value.
"""

import re
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit, urlunsplit

from approval.display import Path
from approval.fields import leaves
from connectors.common.jsontext import Json, as_content, as_text, lookup
from jobs import encoding
from jobs.encoding import ListStyle, Unfillable

EFFECT_ID = "effect.id"  # one name and no path, so that an argument may be named `effect`
_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")


def paths_in(template: Any) -> list[str]:
    """Those of its placeholders, each once."""
    if isinstance(template, str):
        return list(dict.fromkeys(_PLACEHOLDER.findall(template)))
    texts = (leaf for _, leaf in leaves(template) if isinstance(leaf, str))
    return list(dict.fromkeys(path for text in texts for path in _PLACEHOLDER.findall(text)))


def names_in(template: Any) -> set[str]:
    """The first part of every placeholder's path."""
    return {path.split(".")[0] for path in paths_in(template)}


def lone_name(template: Any) -> str:
    """The path in a text that is nothing but one placeholder, or ""."""
    return lone[1] if isinstance(template, str) and (lone := _PLACEHOLDER.fullmatch(template)) else ""


def plain_copies(body: Any) -> frozenset[Path]:
    """Where a body holds an argument as it is."""
    return frozenset(path for path, leaf in leaves(body) if isinstance(leaf, str) and _PLACEHOLDER.fullmatch(leaf))


def check_url(template: str) -> str:
    if "{" in urlsplit(template).netloc:
        raise ValueError("a {{placeholder}} may stand in the path or the query, never in the host")
    if "{{" in _PLACEHOLDER.sub("", template):
        raise ValueError("write a placeholder as {{name}}. Anything else in double braces looks like a failed mapping")
    return template


def fill_url(template: str, values: Json, lists: ListStyle = None) -> str:
    """A query pair whose value is absent is left out; a path needs all of its values."""
    if "{{" not in template:
        return template

    def segment(found: re.Match[str]) -> str:
        text = as_text(_value(found[1], values))
        if not text.strip(". "):
            raise Unfillable(f"{found[1]}: it goes into the address, so it cannot be empty or only dots")
        return quote(text, safe="")

    def filled(pair: str) -> list[str]:
        name, _, value = pair.partition("=")
        lone, plain_name = _PLACEHOLDER.fullmatch(value), unquote(name)
        # Unless the tool says how lists are written, one in the address is its JSON.
        spread = lists != "format_1" and (lists or plain_name.endswith("[]")) and "{{" not in name
        if lone and spread and isinstance(items := _value(lone[1], values), list):
            return [urlencode([part], quote_via=quote) for part in encoding.pairs(plain_name, items, lists)]
        return [_PLACEHOLDER.sub(lambda found: quote(as_text(_value(found[1], values)), safe=""), pair)]

    # A bare % must not make an escape with the value that follows it.
    parts = urlsplit(template if lists == "format_1" else re.sub(r"%(?=[0-9A-Fa-f]?\{\{)", "%25", template))
    kept = [pair for pair in parts.query.split("&") if not _absent(pair.partition("=")[2], values)]
    query = "&".join(part for pair in kept for part in filled(pair))
    return urlunsplit(parts._replace(path=_PLACEHOLDER.sub(segment, parts.path), query=query))


def fill_header(template: str, values: Json) -> str:
    return _PLACEHOLDER.sub(lambda found: quote(as_text(_value(found[1], values)), safe="@:/+=,"), template)


def fill_key(template: str, values: Json) -> str:
    def part(found: re.Match[str]) -> str:
        if not (text := as_content(_value(found[1], values)).strip()):
            raise Unfillable(f"{found[1]}: it tells this action from others (dedupe_key), so it cannot be empty")
        return text

    return _PLACEHOLDER.sub(part, template)


def fill_body(template: Any, values: Json) -> Any:
    """A lone placeholder keeps its value's type, and its field is left out if the value is absent."""
    if isinstance(template, dict):
        return {name: fill_body(inner, values) for name, inner in template.items() if not _absent(inner, values)}
    if isinstance(template, list):
        return [fill_body(inner, values) for inner in template]
    if not isinstance(template, str):
        return template
    if lone := _PLACEHOLDER.fullmatch(template):
        return _value(lone[1], values)
    return _PLACEHOLDER.sub(lambda found: as_text(_value(found[1], values)), template)


def _value(path: str, values: Json) -> Any:
    try:
        return values[path] if path == EFFECT_ID else lookup(values, path)
    except KeyError:
        raise Unfillable(f"{path}: the tool needs this value, and it is missing") from None


def _absent(template: Any, values: Json) -> bool:
    if not (path := lone_name(template)):
        return False
    try:
        _value(path, values)
    except Unfillable:
        return True
    return False
