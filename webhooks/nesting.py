"""Flat field names as nested values: `body.text`, `body__text` and `body[text]` are the same."""

import re
from collections.abc import Iterable
from typing import Any

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.problem import Problem

_SEPARATOR = re.compile(r"__|[.\[]")
_PART = re.compile(r"\[([^\[\]]*)\]|\.([^.\[]+)")


class _Group(dict[str, Any]):
    """Made from names, unlike an object that arrived as a value and is left as it is."""


def nest(pairs: Iterable[tuple[str, Any]]) -> Json:
    root = _Group()
    for name, value in pairs:
        if not name.strip() and value in ("", None):
            continue  # a blank row in the platform's editor
        path = _path(name.strip())
        if len(path) > jsontext.MAX_DEPTH:
            raise Problem(
                400, "too_deep", f"A field name nests more than {jsontext.MAX_DEPTH} levels deep. Flatten it."
            )
        _put(root, path, value, name)
    return {name: _finished(value) for name, value in root.items()}


def _path(name: str) -> list[str]:
    """The first separator sets the style, so `body.first__name` and `body[a.b]` keep their inner names."""
    first = _SEPARATOR.search(name)
    if first is None or first.start() == 0:
        return [name]
    if first[0] == "__":
        return name.split("__")
    rest = name[first.start() :]
    parts = list(_PART.finditer(rest))
    if sum(len(part[0]) for part in parts) != len(rest):
        return [name]
    return [name[: first.start()], *(part[2] or part[1] for part in parts)]


def _put(group: _Group, path: list[str], value: Any, name: str) -> None:
    for part in path[:-1]:
        inner = group.get(part := part or str(len(group)))
        if not isinstance(inner, _Group):
            if inner not in (None, "") and not isinstance(inner, dict):
                raise _given_twice(name)
            inner = group[part] = _Group(inner or {})
        group = inner
    last = path[-1] or (str(len(group)) if len(path) > 1 else "")
    known = group.get(last)
    if known in (None, ""):
        group[last] = value
    elif isinstance(known, _Group) and isinstance(value, dict) and not known.keys() & value.keys():
        known.update(value)
    elif isinstance(value, str) and value and isinstance(known, str | list):
        group[last] = [*(known if isinstance(known, list) else [known]), value]  # a repeated name is a list
    elif value not in (None, "", known):
        raise _given_twice(name)


def _finished(value: Any) -> Any:
    if not isinstance(value, _Group):
        return value
    done = {name: _finished(inner) for name, inner in value.items()}
    positions = [str(position) for position in range(len(done))]
    return [done[position] for position in positions] if done.keys() == set(positions) else done


def _given_twice(name: str) -> Problem:
    detail = f"{name[:80]}: this is given both as one value and as a group of fields. Send only one of the two."
    return Problem(400, "conflicting_fields", detail, field=name[:80])
