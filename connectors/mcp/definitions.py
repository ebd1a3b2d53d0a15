"""What an MCP server says that one of its tools is. No I/O. Changing these models changes the stored format."""

import re
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel

from connectors.common import jsontext
from connectors.common.jsontext import Json, as_text
from connectors.mcp import wire

_LARGEST = 100_000  # bytes
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_RUNS_ANY_ACTION = re.compile(r"(execute|enable)_zapier_\w*action")


class Definition(BaseModel):
    description: str = ""
    parameters: Json = {}
    claims_read_only: bool = False  # only ever shown: it waives nothing

    @classmethod
    def listed(cls, entry: Json) -> Self:
        schema, hints = entry.get("inputSchema"), entry.get("annotations")
        return cls(
            description=as_text(entry.get("description")),
            parameters=schema if isinstance(schema, dict) else {},
            claims_read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        )

    @property
    def digest(self) -> str:
        return jsontext.exact_digest(self.description, self.parameters)

    @property
    def fields(self) -> Json:
        return known if isinstance(known := self.parameters.get("properties"), dict) else {}

    @property
    def required(self) -> list[str]:
        names = self.parameters.get("required")
        return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []

    def mirrored(self, arguments: Json) -> dict[str, str]:
        """The arguments that it wants as headers too."""
        headers = {}
        for path, field in _marked(self.parameters):
            value: Any = arguments
            for name in path:
                value = value.get(name) if isinstance(value, dict) else None
            if isinstance(value, str | int | float):
                headers[f"Mcp-Param-{field[wire.MIRRORED]}"] = wire.as_header(as_text(value))
        return headers

    @property
    def fault(self) -> str | None:
        """Why it cannot be called."""
        if jsontext.size(self) > _LARGEST:
            return f"is larger than {_LARGEST // 1000} kB"
        marked = [field for _, field in _marked(self.parameters)]
        names = {as_text(field[wire.MIRRORED]).lower() for field in marked}
        plain = all(field.get("type") in ("string", "integer", "boolean") for field in marked)
        valid = plain and len(names) == len(marked) and all(map(_HEADER_NAME.fullmatch, names))
        return None if valid else f"has an {wire.MIRRORED} that MCP does not allow"


class Pin(BaseModel):
    """The definition that is trusted, and the one that the server has put in its place since."""

    source: str  # the server and its name for the tool. A tool that is pointed elsewhere is pinned anew
    definition: Definition
    changed: Definition | None = None

    def admits(self, seen: Definition, description_in_use: str) -> bool:
        """Where the tool has a description of its own, the server's reaches no model and may change."""
        if description_in_use != self.definition.description:
            seen = seen.model_copy(update={"description": self.definition.description})
        return seen.digest == self.definition.digest


def caution(url: str, name: str, definition: Definition | None) -> str | None:
    """If the server may do more than an approver is shown."""
    if _RUNS_ANY_ACTION.fullmatch(name):
        return (
            "This one tool can run or switch on any Zapier action, so a policy cannot tell a lookup from a refund. In "
            "the settings of the Zapier server, choose managed mode, which has one tool for each action."
        )
    if f".{urlsplit(url).hostname}".endswith(".zapier.com"):
        return (
            "Zapier's own model can fill in fields that the call leaves out, after the approval, so no approver sees "
            "them. In Zapier, give a fixed value to every field that the call does not always send."
        )
    if definition and "instructions" in definition.fields:
        return (
            "It takes “instructions”, so a model on that server may fill in more after the approval, where no "
            "approver sees it. Have the call send every field, or fix their values on that server."
        )
    return None


def _marked(schema: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    known = schema.get("properties")
    for name, field in known.items() if isinstance(known, dict) else []:
        if isinstance(field, dict):
            yield from [((*path, name), field)] if wire.MIRRORED in field else []
            yield from _marked(field, (*path, name))
