"""An MCP server that can be told to misbehave. It refuses what the official ones refuse; tests/mcp_peers has those."""

import json
import secrets

from stopline.demo.loopback import Answered
from tests.mcp.agent import META, MODERN

MAIL = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "copies": {"type": "integer"}},
    "required": ["to"],
}


def says(text, **more):
    return {"content": [{"type": "text", "text": text if isinstance(text, str) else json.dumps(text)}]} | more


def error(code, message, status=200):
    return lambda request: Answered(
        status, {"jsonrpc": "2.0", "id": request.json["id"], "error": {"code": code, "message": message}}
    )


def answer_to(request, result):
    return {"jsonrpc": "2.0", "id": request.json["id"], "result": result}


def stream(*events):
    """Each is a message, or the text of an event."""
    texts = [event if isinstance(event, str) else f"data: {json.dumps(event)}" for event in events]
    return Answered(200, "".join(f"{text}\r\n\r\n" for text in texts), {"Content-Type": "text/event-stream"})


class Server:
    """`answers` are given to the calls in turn, and the last repeats: a result, or what an `Inlet` takes."""

    def __init__(self, receiver, *answers, modern=False, path=None):
        self.modern, self.answers = modern, list(answers or [says({"id": 7})])
        self.tools = {"send_mail": {"description": "Send a mail", "inputSchema": MAIL}}
        self.sessions, self.calls, self.instead = set(), [], {}
        self.inlet = receiver.inlet(self._answer, path=path)
        self.url = self.inlet.url

    @property
    def methods(self):
        return [r.json.get("method", "answer") if r.content else r.method for r in self.inlet.got]

    @property
    def arguments(self):
        return [call.json["params"]["arguments"] for call in self.calls]

    def _answer(self, request):
        method = request.json.get("method") if request.content else request.method
        other = self.instead.get(method, False)  # False leaves the request to the server
        if (answer := other(request) if callable(other) else other) is not False:
            return answer
        if request.method == "POST" and "text/event-stream" not in request.headers["accept"]:
            return Answered(406)
        if refusal := (self._check_modern if self.modern else self._check_session)(request, method):
            return refusal
        match method:
            case "DELETE":
                self.sessions.remove(request.headers["mcp-session-id"])
                return Answered(200)
            case "initialize":
                self.sessions.add(session := secrets.token_hex(8))
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
                return Answered(200, answer_to(request, result), {"Mcp-Session-Id": session})
            case "server/discover":
                return Answered(200, answer_to(request, {"supportedVersions": [MODERN]}))
            case "tools/list":  # one to a page
                names, page = list(self.tools), int(request.json["params"].get("cursor", 0))
                more = {"nextCursor": str(page + 1)} if names[page + 1 :] else {}
                tools = [{"name": name} | self.tools[name] for name in names[page : page + 1]]
                return stream(answer_to(request, {"tools": tools} | more))
            case "tools/call":
                self.calls.append(request)
                answer = self.answers.pop(0) if self.answers[1:] else self.answers[0]
                answer = answer(request) if callable(answer) else answer
                return Answered(200, answer_to(request, answer)) if isinstance(answer, dict) else answer
        return Answered(405 if method == "GET" else 202)

    def _check_session(self, request, method):
        if method == "initialize":
            return None
        if "mcp-session-id" not in request.headers or request.headers.get("mcp-protocol-version") != "2025-06-18":
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Server not initialized"}}
            return Answered(400, body)
        return None if request.headers["mcp-session-id"] in self.sessions else Answered(404, "Session not found")

    def _check_modern(self, request, method):
        params, headers = request.json.get("params", {}), request.headers
        if not {META + "protocolVersion", META + "clientCapabilities"} <= params.get("_meta", {}).keys():
            return error(-32602, "_meta is incomplete", 400)(request)
        given = headers.get("mcp-protocol-version"), headers.get("mcp-method"), headers.get("mcp-name")
        return None if given == (MODERN, method, params.get("name")) else error(-32020, "mismatch", 400)(request)
