"""What an MCP server says of a tool, and accepting a change to that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flask import request
from werkzeug.wrappers import Response

from connectors.common import jsontext
from connectors.common.problem import Problem
from connectors.mcp.definitions import Definition
from webhooks.console.routing import go, typed
from webhooks.console.settings.routing import existing, page, show
from webhooks.use_cases import definitions
from webhooks.use_cases.caller import Caller


class Difference(NamedTuple):
    title: str
    before: str | None
    now: str | None


@page("/tools/<name>/definition", "GET", "POST")
def tool_definition(caller: Caller, name: str) -> Response:
    shown, problem = existing(caller, "tools", name), None
    if request.method == "POST":
        try:
            definitions.accept(caller, name, typed().get("digest", ""))
            return go("tool_list", saved=name)
        except Problem as refusal:
            if refusal.code != "stale_definition":
                raise
            detail = "The server has changed it once more, so nothing was accepted. This is what it says now."
            problem = Problem(409, refusal.code, detail)
    review = definitions.review(caller, name)
    pinned = dict(_parts(review.pin.definition)) if review.pin else {}
    changed = dict(_parts(review.pin.changed)) if review.pin and review.pin.changed and review.held else pinned
    both = (Difference(title, pinned.get(title), changed.get(title)) for title in pinned | changed)
    differences = [part for part in both if part.before != part.now]
    return show("tool_definition", problem, shown=shown, review=review, parts=pinned, differences=differences)


def _parts(definition: Definition) -> Iterator[tuple[str, str]]:
    """All of it, so that no change goes unshown."""
    yield "What it does", definition.description
    for name, field in definition.fields.items():
        yield f"Field “{name}”", _in_lines(field)
    yield "Required fields", ", ".join(definition.required) or "None"
    shown = {"properties": definition.fields, "required": definition.required, "type": "object"}
    if rest := {name: rule for name, rule in definition.parameters.items() if shown.get(name, ...) != rule}:
        yield "Further rules", _in_lines(rest)


def _in_lines(rules: Any) -> str:
    if not isinstance(rules, dict):
        return jsontext.dump(rules)
    return "\n".join(f"{name}: {jsontext.as_text(rule)}" for name, rule in sorted(rules.items())) or "Anything"
