"""Reading a client's JSON-RPC message, in either era."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from connectors.common.jsontext import Json
from connectors.mcp import wire

SUPPORTED = [wire.MODERN, *wire.HANDSHAKE]
# By method, the parameter that the header Mcp-Name repeats.
_NAMED_BY = {"tools/call": "name", "tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId"}


class Fault(Exception):
    """`status` is left out for a sound request of the handshake era, whose clients read an error only under a 200."""

    def __init__(self, code: int, text: str, status: int = 400, data: Json | None = None) -> None:
        super().__init__(text)
        self.error = {"code": code, "message": text} | ({"data": data} if data else {})
        self.status = status


@dataclass(frozen=True)
class Request:
    method: str
    params: Json
    modern: bool

    @property
    def takes_tasks(self) -> bool:
        extensions = self.params["_meta"][wire.CAPABILITIES].get("extensions") if self.modern else None
        return isinstance(extensions, dict) and wire.TASKS in extensions

    def text(self, name: str) -> str:
        if not isinstance(value := self.params.get(name), str):
            raise Fault(wire.INVALID_PARAMS, f"params.{name}: this is required, as text.")
        return value


def id_of(message: Any) -> str | int | None:
    found = message.get("id") if isinstance(message, dict) else None
    return found if isinstance(found, str | int) and not isinstance(found, bool) else None


def read(message: Any, headers: Mapping[str, str]) -> Request | None:
    """None for what needs no answer. That includes notifications/cancelled: a client sends it when it times out."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise Fault(wire.INVALID_REQUEST, "This address is for MCP clients. For plain requests, use /v1/effects.")
    method, params = message.get("method"), message.get("params")
    if (isinstance(method, str) and "id" not in message) or (method is None and message.keys() & {"result", "error"}):
        return None
    if not isinstance(method, str) or id_of(message) is None or not isinstance(params, dict | None):
        raise Fault(wire.INVALID_REQUEST, "A request needs a text or number as id, a method, and params as an object.")
    stated, announced = _meta(params, wire.VERSION), headers.get("MCP-Protocol-Version")
    if stated is None and announced != wire.MODERN and method != "server/discover":
        if method != "initialize" and announced not in (None, *wire.HANDSHAKE):
            raise _unsupported(announced)
        return Request(method, params or {}, modern=False)

    if params is None or not isinstance(stated, str) or not isinstance(_meta(params, wire.CAPABILITIES), dict):
        raise Fault(wire.INVALID_PARAMS, f"params._meta needs {wire.VERSION} and {wire.CAPABILITIES}.")
    mirrored = {"MCP-Protocol-Version": stated, "Mcp-Method": method}
    mirrored |= {"Mcp-Name": name} if isinstance(name := params.get(_NAMED_BY.get(method, "")), str) else {}
    for header, value in mirrored.items():
        if header not in headers or wire.from_header(headers[header].strip()) != value:
            raise Fault(wire.HEADER_MISMATCH, f"The header {header} is missing, or differs from the body.")
    if stated != wire.MODERN:
        raise _unsupported(stated)
    return Request(method, params, modern=True)


def _meta(params: Json | None, name: str) -> Any:
    meta = (params or {}).get("_meta")
    return meta.get(name) if isinstance(meta, dict) else None


def _unsupported(version: str | None) -> Fault:
    data = {"supported": SUPPORTED, "requested": version}
    return Fault(wire.VERSION_UNSUPPORTED, "That version of MCP is not supported here.", data=data)
