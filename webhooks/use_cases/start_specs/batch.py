"""The rows of `items`."""

import re
import time
from typing import Any

from msgspec.structs import replace

from approval import schemas
from connectors.common.inputs import embedded
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.common.text import sentence
from jobs.model import Limits
from jobs.rules.runs.start import Planned, Start
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    EffectsStart,
)
from webhooks.use_cases.start_specs.common import start_of
from webhooks.use_cases.start_specs.step import plan_step
from webhooks.use_cases.targets import Targets


def batch(body: EffectsStart, targets: Targets, caller: Caller, header_key: str | None) -> Start:
    """What stands beside `items` as `arguments` or `body` is in every row that does not say otherwise."""
    if body.action or body.steps:
        remedy = "these are rows for one `tool` or one `url`, so they do not go with"
        raise invalid("items", f"{remedy} `{'action' if body.action else 'steps'}`. Send only one of the two.")
    if body.ask == "each":
        raise invalid("ask", "a batch has one question for all of its rows. Leave this out.")
    body.ask, shared = None, body.arguments if body.tool else _fields(body.body, "body")
    planned = []
    for position, item in enumerate(body.items or []):
        time.sleep(0)  # other requests take turns with a long one
        try:
            planned.append(_row(body, item, shared, targets))
        except Problem as fault:
            raise _in_row(fault, position) from None
    if len({step.target.inline for step in planned}) > 1:
        raise invalid("items", "some of these are groups of fields and some are not. Make every row the same kind.")
    # So that the fingerprint is of what was meant, not of how it was typed.
    body.items, body.arguments, body.body = [step.text or step.arguments for step in planned], {}, None
    parts = {"kind": "effects", "inline": targets.sealed(), "batch": True, "together": True}
    return start_of(body, caller, header_key, Limits(), planned, None, **parts)


def _row(body: EffectsStart, item: Any, shared: Json, targets: Targets) -> Planned:
    field = "arguments" if body.tool else "body"
    if all(map(_is_blank, item.values() if isinstance(item, dict) else [item or None])):
        raise invalid(field, "this row is empty. Remove it, or fill it in.")
    given = shared | _fields(item, field) if shared or body.tool else item
    tool = targets.named(body.tool.strip(), "tool")[1] if body.tool else body
    required = (tool.parameters or {}).get("required", []) if isinstance(given, dict) else []
    if name := next((name for name in required if name in given and _is_blank(given[name])), None):
        raise invalid(field, f"{name}: this cell is empty, and it is required. Fill it in, or remove the row.")
    return replace(plan_step(body.model_copy(update={field: given}), targets, "", format_1=False)[0], display={})


def _is_blank(cell: Any) -> bool:
    return cell is None or schemas.is_blank(cell)


def _fields(given: Any, field: str) -> Json:
    try:
        if isinstance(fields := embedded(given) or {}, dict):
            return fields
    except ValueError as error:
        raise invalid(field, sentence(str(error))) from None
    raise invalid(field, 'write a group of fields, such as {"to": "a@example.com"}.')


def _in_row(fault: Problem, position: int) -> Problem:
    """A fault of the whole request stays as it is."""
    if fault.field not in ("arguments", "body"):
        return fault
    words = fault.detail.removeprefix(f"{fault.field}: ")
    named = re.match(r"([\w.-]+): |'([\w-]+)' is a required", words)
    field = ".".join(filter(None, [f"items.{position}", *(named.groups() if named else [])]))
    detail = f"{field} (row {position + 1}): {words[named.end() :] if named and named[1] else words}"
    return Problem(fault.status, fault.code, detail, field=field)
