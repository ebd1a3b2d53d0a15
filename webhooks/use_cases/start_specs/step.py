"""One request to a tool or a URL, read and checked."""

import re

from approval import schemas
from approval.policy import ALWAYS
from connectors.common import jsontext, numbers
from connectors.common.inputs import embedded
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.common.text import sentence
from jobs import encoding, templating
from jobs.rules.runs.start import Planned
from jobs.tools import Tool
from webhooks.use_cases.requests import (
    Step,
)
from webhooks.use_cases.targets import Targets

_SIGNATURE = re.compile("signature|hmac", re.I)


def plan_step(step: Step, targets: Targets, within: str, *, format_1: bool = True) -> tuple[Planned, Json]:
    """The effect, and its arguments as format 1 read them."""
    text = None
    if step.tool:
        check_bare(step, step.tool, within, but=set())
        target, tool = targets.named(step.tool.strip(), f"{within}tool")
        field, arguments = f"{within}arguments", step.arguments
    elif step.url:
        signed = isinstance(step.body, str) and any(map(_SIGNATURE.search, step.headers))
        text = _read_body(step, within)
        field, (arguments, template) = f"{within}body", _inline_body(step, within)
        # An edit would go out under the old signature.
        locked = signed and step.policy.editable is None
        policy = step.policy.model_copy(update={"editable": []}) if locked else step.approval
        target, tool = targets.inline(vars(step) | {"body": template, "approval": policy}, None, f"{within}url")
    else:
        raise invalid(
            f"{within}tool",
            "say where this goes: a `tool` or an `action` with its `arguments`, or a `url` with its `body`.",
        )
    fitted = fitted_to(arguments, tool, field)
    before = fitted_to(arguments, tool, field, format_1=True) if format_1 else fitted
    if text and jsontext.dump(fitted) != jsontext.dump(arguments):
        text = None
    must_ask = tightened(step, step.tool, tool, within) if step.tool else False
    older_key = _other_key(tool, fitted, before) if format_1 else None
    return Planned(target, fitted, tool.read_only, must_ask, text, older_key, step.display), before


def given_in(step: Step, but: set[str]) -> list[str]:
    return [name for name in step.given() if name in Step.model_fields and name not in but]


def check_bare(step: Step, name: str, within: str, but: set[str]) -> None:
    if extra := given_in(step, but={"tool", "arguments", "approval", "display", *but}):
        remedy = f"{name} is a configured tool, so send only `tool` and `arguments`, as in arguments.amount=80."
        raise invalid(within + extra[0], remedy)


def fitted_to(arguments: Json, tool: Tool, field: str, *, format_1: bool = False) -> Json:
    try:
        fitted = dict(schemas.coerce(arguments, tool.parameters, format_1=format_1))
        if not format_1:
            tool.check(fitted)
    except ValueError as error:
        raise invalid(field, f"{error}. Mend that value and send the request again.", "invalid_arguments") from None
    return fitted


def _other_key(tool: Tool, arguments: Json, before: Json) -> str | None:
    """The business key that format 1 made of these arguments, if it is not today's."""
    if not tool.dedupe_key:
        return None
    key, older = (templating.fill_key(tool.dedupe_key, values) for values in (arguments, numbers.rounded(before)))
    return None if key == older else older


def _read_body(step: Step, within: str) -> str | None:
    """Parses a body that was given as JSON text, for approvers to read. Returns the text, which is what is sent."""
    text = step.body
    try:
        step.body = embedded(text)
    except ValueError as error:
        if not encoding.takes_any_text(encoding.content_type(step.headers)):
            raise invalid(f"{within}body", sentence(str(error))) from None
    return None if step.body is text or text == jsontext.dump(step.body) else str(text)


def _inline_body(step: Step, within: str) -> tuple[Json, str | None]:
    """The arguments, and the template that turns them back into the body as it was given."""
    if step.arguments:
        raise invalid(f"{within}arguments", "this goes with `tool`. With `url`, put what you send in `body`.")
    as_fields = step.body is None or (isinstance(step.body, dict) and step.method != "DELETE")
    arguments = (step.body or {}) if as_fields else {"body": step.body}
    if step.parameters and not as_fields:
        raise invalid(f"{within}parameters", "this cannot describe such a body. Leave it out.")
    if templating.names_in(step.url) - {"effect", *arguments}:
        raise invalid(f"{within}url", "it still holds {{…}}, so a mapping was not filled in.")
    return arguments, None if as_fields else "{{body}}"


def tightened(step: Step, name: str, tool: Tool, within: str) -> bool:
    """Whether the caller asks for approval where a configured tool might not."""
    if step.approval is None or step.approval == tool.policy:
        return False
    if step.approval != ALWAYS:
        detail = (
            f"{within}approval: the policy of {name} is in the settings, and a request can only tighten it. "
            "Send `always`, or leave this out."
        )
        raise Problem(403, "policy_not_loosened", detail, field=f"{within}approval")
    return True
