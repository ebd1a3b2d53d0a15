"""A client of one MCP server, in either era.

It never issues a call twice, although the specification says to after a broken stream. All that it needs before a call
is done by `tools`, where a failure proves that no tool ran.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from connectors.common import echoes, jsontext
from connectors.common.jsontext import Json, as_text
from connectors.common.text import shorten, spoken_span
from connectors.http.answers import meaning_of
from connectors.http.exchange import MAX_REPLY_BYTES, Outbound, Reply
from connectors.mcp import wire
from connectors.mcp.definitions import Definition
from connectors.mcp.events import EventReader

_ASIDE = 3  # seconds, for a request whose answer changes nothing
_PROBE = 5  # seconds. Some older servers never answer a method that they do not know
_LARGEST_LIST, _MOST_PAGES = 5 * MAX_REPLY_BYTES, 50
_MOST_ASIDES, _MOST_BREAKS = 20, 3
_MOST_REMEMBERED = 1000
_HINTS = {
    401: "Check its token. Stopline cannot log in through OAuth",
    403: "Check its token",
    404: "Check its address, and that the server is switched on",
    405: "Use its Streamable HTTP address, and not one for SSE",
}
_modern: dict[str, bool] = {}  # by the digest of an address, the era that last worked there


class Unreached(Exception):
    """No tool was called."""

    def __init__(self, detail: str, *, lasting: bool = False, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.detail, self.lasting, self.retry_after = detail, lasting, retry_after


class Session:
    def __init__(self, url: str, headers: dict[str, str], send: Callable[..., Reply], hidden: list[str]) -> None:
        """`send` takes what the guarded client does, but for its guard. `hidden` is blanked in what `tools` gives."""
        self._url, self._headers, self._send = url, headers, send
        self._hidden = [*hidden, *echoes.secrets_in(url, headers)]
        self._version: str | None = None  # once it is agreed
        self._id: str | None = None
        self._deadline = 0.0

    def tools(self, timeout: float) -> dict[str, Definition]:
        """Raises Unreached."""
        self._deadline, place = time.monotonic() + timeout, jsontext.digest(self._url)
        if self._version or place in _modern:
            try:
                if not self._version:
                    self._begin(_modern[place] if place in _modern else self._is_modern())
                return self._list()
            except Unreached:  # the session may have ended, or the server have changed its era
                self._version = self._id = None
                _modern.pop(place, None)
                if self._left() <= 0:
                    raise
        self._begin(modern := self._is_modern())
        found = self._list()
        if len(_modern) < _MOST_REMEMBERED:
            _modern[place] = modern
        return found

    def call(self, params: Json, headers: dict[str, str], timeout: float, send: Callable[..., Reply]) -> Reply:
        """Its body is the JSON-RPC answer, if one came. Only the call itself goes through this `send`."""
        self._deadline = time.monotonic() + timeout
        named = {"Mcp-Name": wire.as_header(params["name"])} if self._version == wire.MODERN else {}
        reply = self._ask("tools/call", params, headers | named, send=send)
        if not _is_answer(reply.body):
            # The session is left open, because ending it would cut off a tool that is still running.
            self._version = self._id = None
            if reply.sent and self._left() <= 0:
                return Reply(sent=True, error=f"no answer came within {spoken_span(timeout)}")
        return reply

    @property
    def is_open(self) -> bool:
        return self._version is not None

    def close(self) -> None:
        if self._id:
            self._send(Outbound("DELETE", self._url, self._head(), timeout=_ASIDE))
        self._version = self._id = None

    def _is_modern(self) -> bool:
        self._version, whole = wire.MODERN, self._deadline
        self._deadline = time.monotonic() + min(_PROBE, self._left() / 2)
        reply = self._ask("server/discover", {})
        self._version, self._deadline = None, whole
        if not reply.sent:
            raise self._unreached(reply)
        offered = _at(reply.body, "result.supportedVersions") or _at(reply.body, "error.data.supported")
        return isinstance(offered, list) and wire.MODERN in offered

    def _begin(self, modern: bool) -> None:
        if modern:
            self._version = wire.MODERN
            return
        hello = {"protocolVersion": wire.HANDSHAKE[0], "capabilities": {}, "clientInfo": wire.implementation()}
        agreed = as_text(self._result(reply := self._ask("initialize", hello)).get("protocolVersion"))
        self._id = reply.headers.get("mcp-session-id")
        if agreed not in (*wire.HANDSHAKE, wire.OLDEST):
            raise Unreached(f"it speaks MCP {shorten(agreed, 20)}, which Stopline does not", lasting=True)
        self._version = agreed
        if not (reply := self._post({"method": "notifications/initialized"}, self._left())).ok:
            self._version = None
            raise self._unreached(reply)

    def _list(self) -> dict[str, Definition]:
        found: dict[str, Definition] = {}
        cursor, room = None, _LARGEST_LIST
        for _ in range(_MOST_PAGES):
            reply = self._ask("tools/list", {"cursor": cursor} if cursor else {}, most=room)
            page, room = self._result(reply), room - len(reply.text)
            entries = echoes.blanked(page.get("tools"), self._hidden)
            for entry in entries if isinstance(entries, list) else []:
                if isinstance(entry, dict) and isinstance(entry.get("name"), str):
                    found.setdefault(entry["name"], Definition.listed(entry))
            if not (cursor := page.get("nextCursor")):
                return found
        raise Unreached(f"its list of tools has more than {_MOST_PAGES} pages", lasting=True)

    def _ask(
        self,
        method: str,
        params: Json,
        headers: dict[str, str] | None = None,
        *,
        send: Callable[..., Reply] | None = None,
        most: int = MAX_REPLY_BYTES,
    ) -> Reply:
        if self._left() <= 0:
            return Reply(sent=False, error="it took too long to answer")
        own = {}
        if self._version == wire.MODERN:
            meta = {wire.VERSION: wire.MODERN, wire.CAPABILITIES: {}, wire.CLIENT_INFO: wire.implementation()}
            params, own = params | {"_meta": meta}, {"Mcp-Method": method}
        # A server that is shared carelessly would mix up the answers to clients that all count from one.
        stream = _Stream(secrets.randbits(31), self._answer_server)
        message = {"jsonrpc": "2.0", "id": stream.id, "method": method, "params": params}
        head = (headers or {}) | self._head() | own
        request = Outbound("POST", self._url, head, jsontext.encode(message), self._left(), most)
        reply = (send or self._send)(request, listen=stream.listen)
        if reply.ok and _is_stream(reply.headers):
            return self._await(stream, reply, most)
        if _is_answer(reply.body) and reply.body.get("id") not in (stream.id, None):
            return Reply(sent=True, error="it answered some other request")
        return reply

    def _await(self, stream: "_Stream", first: Reply, most: int) -> Reply:
        """A server of the handshake era may hang up early. Asking for the rest of its stream runs nothing again."""
        reply, breaks, events = first, 0, stream.events
        while stream.answer is None and events.last_id and self._version not in (None, wire.MODERN):
            pause = 1 if events.retry is None else max(events.retry, 0.05)
            if breaks >= _MOST_BREAKS or len(reply.text) >= most or pause >= self._left():
                break
            time.sleep(pause)
            events.start()
            head = self._head() | {"Last-Event-ID": events.last_id}
            reply = self._send(Outbound("GET", self._url, head, None, self._left(), most), listen=stream.listen)
            breaks += 0 if reply.ok else 1 if reply.status is None else _MOST_BREAKS
        if stream.answer is None:
            return Reply(sent=True, error="its stream ended without an answer")
        return replace(first, text=stream.answer, truncated=False)

    def _answer_server(self, request: Json) -> None:
        """It may wait for this before it answers."""
        refusal = {"error": {"code": wire.NO_SUCH_METHOD, "message": "Stopline only calls tools."}}
        if self._version != wire.MODERN:
            self._post({"id": request["id"]} | ({"result": {}} if request["method"] == "ping" else refusal), _ASIDE)

    def _post(self, message: Json, timeout: float) -> Reply:
        body = jsontext.encode({"jsonrpc": "2.0"} | message)
        return self._send(Outbound("POST", self._url, self._head(), body, max(timeout, 0.01)), listen=_hang_up)

    def _head(self) -> dict[str, str]:
        own = {"MCP-Protocol-Version": self._version, "Mcp-Session-Id": self._id}
        kinds = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return self._headers | kinds | {name: value for name, value in own.items() if value}

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _result(self, reply: Reply) -> Json:
        if reply.ok and _is_answer(reply.body) and isinstance(result := reply.body.get("result"), dict):
            return result
        raise self._unreached(reply)

    def _unreached(self, reply: Reply) -> Unreached:
        said = reply.without(self._hidden).describe()
        if reply.ok and reply.truncated:
            return Unreached("its answer was cut off, or is larger than Stopline reads")
        if reply.ok and not _is_answer(reply.body):
            return Unreached(f"{said}, which is not how an MCP server answers. Check its address")
        starting = reply.status == 404 and "<pre>Cannot POST" in reply.text  # n8n
        refuses = meaning_of(reply) in ("refused", "redirected") and not (starting or self._id)
        lasting = refuses or reply.status in (401, 403) or _at(reply.body, "error.code") == wire.NO_SUCH_METHOD
        hint = None if self._id else _HINTS.get(reply.status or 0)
        return Unreached(f"{said}. {hint}" if hint else said, lasting=lasting, retry_after=reply.retry_after)


class _Stream:
    """Listens for the answer to one request."""

    def __init__(self, request_id: int, answer_server: Callable[[Json], None]) -> None:
        self.id, self.events = request_id, EventReader()
        self.answer: str | None = None
        self._answer_server, self._asides = answer_server, 0

    def listen(self, headers: dict[str, str], piece: bytes) -> bool:
        for data in self.events.feed(piece) if _is_stream(headers) else []:
            if _is_answer(message := jsontext.parse_or_text(data)) and message.get("id") in (self.id, None):
                self.answer = data
                break
            if isinstance(message, dict) and {"id", "method"} <= message.keys() and self._asides < _MOST_ASIDES:
                self._asides += 1
                self._answer_server(message)
        return self.answer is not None


def _is_stream(headers: dict[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith("text/event-stream")


def _hang_up(headers: dict[str, str], piece: bytes) -> bool:
    return _is_stream(headers)


def _is_answer(message: Any) -> bool:
    return isinstance(message, dict) and "jsonrpc" in message and bool(message.keys() & {"result", "error"})


def _at(value: Any, path: str) -> Any:
    try:
        return jsontext.lookup(value, path)
    except KeyError:
        return None
