"""What both sides of MCP over Streamable HTTP agree on. No I/O."""

import base64
import re
from functools import cache
from importlib import metadata

from connectors.common.jsontext import Json

MODERN = "2026-07-28"  # each request stands alone, and says in its `_meta` what it speaks
HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26")  # these begin with `initialize`. The newest first
OLDEST = "2024-11-05"  # older than this transport, yet some servers name it there. Its tools are called the same way

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
TASKS = "io.modelcontextprotocol/tasks"
MIRRORED = "x-mcp-header"  # in a schema: this argument is also sent as a header

PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
HEADER_MISMATCH, CAPABILITY_MISSING, VERSION_UNSUPPORTED = -32020, -32021, -32022

_ENCODED = re.compile(r"=\?base64\?(.*)\?=", re.S)


@cache
def implementation() -> Json:
    return {"name": "stopline", "title": "Stopline", "version": metadata.version("stopline")}


def as_header(text: str) -> str:
    plain = text.isascii() and text.isprintable() and text == text.strip() and not _ENCODED.fullmatch(text)
    return text if plain else f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def from_header(value: str) -> str | None:
    """None if it cannot be decoded."""
    try:
        return base64.b64decode(found[1], validate=True).decode() if (found := _ENCODED.fullmatch(value)) else value
    except ValueError:
        return None
