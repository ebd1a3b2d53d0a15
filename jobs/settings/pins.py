"""A tool on an MCP server, as its pin describes it."""

from contextlib import suppress
from typing import Any

from approval import schemas
from connectors.common import jsontext, redact
from connectors.common.jsontext import Json
from connectors.mcp.definitions import Definition, Pin
from jobs import templating
from jobs.tools import Tool


def source_of(tool: Tool) -> str:
    """Without the path, which may hold a token that is renewed."""
    return jsontext.digest(redact.origin(tool.url), tool.mcp_tool)


def is_of(pin: Pin | None, tool: Tool) -> bool:
    return pin is not None and tool.mcp_tool is not None and pin.source == source_of(tool)


def described(tool: Tool, definition: Definition) -> Tool:
    """What the tool says of itself goes first."""
    parameters = tool.parameters or _parameters(tool, definition)
    return tool.model_copy(update={"description": tool.description or definition.description, "parameters": parameters})


def _parameters(tool: Tool, definition: Definition) -> Json | None:
    """None if Stopline cannot use the server's schema. Then only the server checks the arguments."""
    with suppress(ValueError):
        return schemas.checked(definition.parameters if tool.body is None else _of_template(tool, definition))
    return None


def _of_template(tool: Tool, definition: Definition) -> Json:
    """A placeholder that stands for a whole field is of that field's kind."""
    fields: dict[str, Any] = {name: {} for name in tool.placeholders}
    optional = set[str]()
    for name, template in tool.body.items() if isinstance(tool.body, dict) else []:
        if (own := templating.lone_name(template)) in fields:
            fields[own] = definition.fields.get(name, {})
            optional |= set() if name in definition.required else {own}
    shared = {name: definition.parameters[name] for name in ("$defs", "definitions") if name in definition.parameters}
    return {"type": "object", "properties": fields, "required": sorted(fields.keys() - optional)} | shared
