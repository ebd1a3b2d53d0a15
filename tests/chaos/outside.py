"""What Stopline calls: the tools' receivers, an MCP server, the waiters and the approvers' channel."""

import socket
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from urllib.parse import parse_qsl

from stopline.demo.loopback import Answered, LoopbackServer
from tests.chaos.cases import MANNERS, PARAMETERS, key_of
from tests.chaos.history import Arrival, Callback
from tests.mcp.server import Server, says
from tests.support import receiver

OK = Answered(200, {"ok": True})
_ANSWERS = {
    "error": Answered(500, "It went wrong."),
    "busy": Answered(429, "Slow down."),
    "refuse": Answered(400, "No."),
    "early": Answered(409, {"message": "The execution is running already."}),
}


class Receiver(LoopbackServer):
    def __init__(self, trial):
        self.misbehaved = Counter()
        self._trial, self._history = trial, trial.history
        self._seen, self._acted, self._lock = set(), set(), threading.Lock()
        super().__init__()

    def answer(self, request):
        match request.path.split("/")[1:]:
            case ["tool", "lookup"]:
                self._trial.arrived(key_of(request.json["act"]), "lookup")
                return OK
            case ["tool", tool]:
                return self.write(request, tool, request.json)
            case ["verify", effect_id]:
                return OK if effect_id in self._acted else Answered(404, "Not found.")
            case ["ask"]:
                if request.json["type"] == "approval.requested":
                    first = (request.json.get("effects") or [request.json])[0]
                    self._trial.arrived(key := key_of(first["arguments"]["act"]), "question")
                    self._trial.people.asked(self._trial.cases[key], request.json)
                return OK
            case [_, key, _]:
                return self._callback(request, self._trial.cases[key])

    def write(self, request, tool, body):
        effect_id, query = request.headers["idempotency-key"], dict(parse_qsl(request.target.partition("?")[2]))
        where = query.get("workspace", ""), int(query["version"]) if "version" in query else None
        case, first = self._trial.cases[key_of(body["act"])], self._is_first(effect_id)
        manner = case.manner if first or case.manner == "refuse" else "prompt"
        if acted := manner not in ("busy", "refuse"):
            self._acted.add(effect_id)
        self._history.arrivals.append(Arrival(request.at, tool, effect_id, body, acted, *where))
        self._trial.arrived(case.key, "write")
        if first and body["act"].endswith(".0"):
            self._trial.people.sending(case, request.headers["stopline-run"])
        if manner in MANNERS:
            with self._lock:
                self.misbehaved[manner] += 1
        return _behave(manner, request.connection, case.delay)

    def _callback(self, request, case):
        body, manner = request.json, case.waiter_manner if self._is_first(request.path) else "prompt"
        # A waiter that is not waiting yet does not read the body, so it was told nothing.
        proceed = body["proceed"] and manner != "early"
        self._history.callbacks.append(Callback(body["id"], request.path, body["status"], proceed, manner == "prompt"))
        self._trial.arrived(case.key, "callback")
        self._trial.answered(case)
        if body["status"] == "awaiting_claim" and manner == "prompt":
            self._trial.people.offered(case, body["id"])
        return _behave(manner, request.connection, 0)

    def _is_first(self, name):
        with self._lock:
            first = name not in self._seen
            self._seen.add(name)
            return first


class McpServer(receiver.Receiver):
    """Its one tool writes as those of `behind` do."""

    def __init__(self, behind):
        super().__init__()
        server = Server(self, lambda call: behind.write(call, "relay", call.json["params"]["arguments"]) and says("ok"))
        server.tools = {"relay": {"description": "Passes it on", "inputSchema": PARAMETERS}}
        self.address = server.url


def _behave(manner, connection, delay):
    with suppress(OSError):
        if manner == "slow":
            time.sleep(delay)
        elif manner == "hang":
            connection.settimeout(20)
            connection.recv(1)
        elif manner == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(connection.detach())
        elif manner == "drip":
            for byte in b"HTTP/1.1 200 OK\r\nX-Drip: " + b"." * 175:
                connection.sendall(bytes([byte]))
                time.sleep(0.1)
        elif manner == "endless":
            connection.settimeout(20)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(1000):  # 64 times what Stopline reads
                connection.sendall(b"on and on, " * 6000)
    return OK if manner in ("prompt", "slow") else _ANSWERS.get(manner)
