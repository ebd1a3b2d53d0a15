"""A conversation with a model, in no provider's format. No I/O."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from connectors.common.jsontext import Json, as_text
from connectors.common.plain import Plain


class Call(Plain):
    id: str  # "" in an answer that gave none. In a conversation, each is there and no two are alike
    name: str
    arguments: str  # JSON text, as the model wrote it. It may be invalid


@dataclass(frozen=True)
class Result:
    call: Call
    text: str  # a JSON object
    is_error: bool


@dataclass(frozen=True)
class Exchange:
    """One of the model's turns, and what it was told afterwards."""

    text: str
    results: list[Result]  # one for each of its calls, in their order
    feedback: str | None = None
    # The turn as this very provider and model gave it, to be replayed whole. Empty if another made it.
    blocks: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Picture:
    url: str  # a web address, or a data: URL

    @property
    def inline(self) -> tuple[str, str] | None:
        """The media type and the base64 of a data: URL."""
        found = re.fullmatch(r"data:([^;,]+)[^,]*;base64,(.*)", self.url, re.S)
        return (found[1], found[2]) if found else None


@dataclass(frozen=True)
class Message:
    """As the caller gave it."""

    role: str
    content: Any

    @property
    def parts(self) -> list[str | Picture | Json]:
        """Text and pictures in OpenAI's spellings are understood. Any other part is for the provider to read."""
        return list(map(_part, self.content)) if isinstance(self.content, list) else [as_text(self.content)]


@dataclass(frozen=True)
class Function:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Conversation:
    run_id: str
    model: str
    messages: list[Message]
    instructions: str | None = None
    exchanges: list[Exchange] = field(default_factory=list)  # they follow the messages
    functions: list[Function] = field(default_factory=list)
    hosted_tools: list[Json] = field(default_factory=list)
    output_schema: Json | None = None
    options: Json = field(default_factory=dict)
    user: str | None = None  # a hash
    max_output_tokens: int | None = None

    @property
    def may_force_a_call(self) -> bool:
        """A tool that is forced at every step could never lead to an answer."""
        return bool(self.functions or self.hosted_tools) and not self.exchanges

    def without_blocks(self) -> "Conversation":
        return replace(self, exchanges=[replace(exchange, blocks=[]) for exchange in self.exchanges])


def _part(part: Any) -> str | Picture | Json:
    if not isinstance(part, dict):
        return as_text(part)
    if part.get("type") in ("text", "input_text", "output_text"):
        return as_text(part.get("text"))
    address = part.get("image_url")
    address = address.get("url") if isinstance(address, dict) else address
    return Picture(address) if isinstance(address, str) else part
