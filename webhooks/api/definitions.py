"""Looking at what an MCP server says of a tool, and accepting a change to that."""

from typing import Annotated

from msgspec import Meta
from pydantic import Field

from connectors.common.inputs import Input
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from connectors.mcp.definitions import Definition
from webhooks.api.routing import route
from webhooks.use_cases import definitions
from webhooks.use_cases.caller import Caller


class Acceptance(Input):
    digest: str = Field(description="Of the `changed` definition that you have looked at.")


class DefinitionObject(Plain):
    description: str
    parameters: Json
    digest: str


class PinObject(Plain):
    tool: str
    pinned: DefinitionObject | None
    changed: Annotated[
        DefinitionObject | None, Meta(description="While there is one, nothing is sent through the tool.")
    ]
    warnings: list[str]


@route("GET", "/settings/tools/<name>/definition", "configure", answer=PinObject)
def read_definition(caller: Caller, name: str) -> PinObject:
    """Ask a tool's MCP server what that tool is, and compare it with what was pinned."""
    return _told(name, definitions.review(caller, name))


@route("POST", "/settings/tools/<name>/definition", "configure", answer=PinObject)
def accept_definition(caller: Caller, name: str, fields: Acceptance) -> PinObject:
    """Accept the change that an MCP server has made to a tool. The runs that it held carry on."""
    return _told(name, definitions.accept(caller, name, fields.digest.strip()))


def _told(name: str, review: definitions.Review) -> PinObject:
    pinned, changed = (review.pin.definition, review.pin.changed) if review.pin else (None, None)
    warnings = [*filter(None, [review.fault])]
    return PinObject(tool=name, pinned=_one(pinned), changed=_one(changed if review.held else None), warnings=warnings)


def _one(known: Definition | None) -> DefinitionObject | None:
    if known is None:
        return None
    return DefinitionObject(description=known.description, parameters=known.parameters, digest=known.digest)
