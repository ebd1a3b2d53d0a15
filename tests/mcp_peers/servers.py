"""The same shop on each official SDK, in a process that can be killed. Its ledger says what really ran."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.mcp_peers.node import NODE, WITH_PACKAGES
from tests.support.ports import free_port
from tests.support.waiting import until

HERE = Path(__file__).parent
TOKEN = "token-of-the-shop-0123456789"
DESCRIPTION = "Refund an order."


class Kind(NamedTuple):
    sdk: str
    modern: bool
    sessions: bool
    json: bool

    @property
    def resumable(self):
        return self.sessions and not self.json

    def __str__(self):
        era = "2026" if self.modern else "session" if self.sessions else "stateless"
        return f"{self.sdk}-{era}-{'json' if self.json else 'sse'}"


KINDS = [
    Kind(sdk, modern, sessions, as_json)
    for sdk in ("python", "typescript-1", "typescript-2")
    for modern, sessions in ((True, False), (False, True), (False, False))
    for as_json in (True, False)
    if not (modern and sdk == "typescript-1")
]


class Shop:
    def __init__(self, folder: Path, kind: Kind):
        self._port = free_port()
        self._ledger, self._log = folder / "ledger", folder / "server.log"
        self._ledger.touch()
        self.url = f"http://127.0.0.1:{self._port}/mcp"
        self.kind = kind
        self.start()

    def start(self, description=DESCRIPTION):
        options = {"port": self._port, "ledger": str(self._ledger), "token": TOKEN, "description": description}
        python = self.kind.sdk == "python"
        program = [sys.executable, HERE / "python_server.py"] if python else [NODE, HERE / "typescript-server.cjs"]
        with self._log.open("ab") as log:
            command = [*program, json.dumps(options | self.kind._asdict())]
            self._process = subprocess.Popen(command, env=WITH_PACKAGES, stdout=log, stderr=log)
        until(self._listens, self._log.read_text)

    def close(self):
        """kill -9, which also loses every session."""
        self._process.kill()
        self._process.wait()

    def restart(self, **changes):
        self.close()
        self.start(**changes)

    def ran(self, order):
        return [entry for entry in self._entries() if entry.get("order") == order]

    def requests(self, method):
        """The headers of each."""
        return [entry["headers"] for entry in self._entries() if entry.get("http") == method]

    def _entries(self):
        return [json.loads(line) for line in self._ledger.read_text().split("\n")[:-1]]

    def _listens(self):
        assert self._process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
