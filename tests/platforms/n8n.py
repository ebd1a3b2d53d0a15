"""A real n8n, driven through the routes that its own editor uses."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import requests

from tests.support.ports import free_port
from tests.support.waiting import until

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("STOPLINE_TEST_TOOLS") or _CACHE / "stopline-tests")
NODE_PATH = f"{TOOLS / 'node' / 'bin'}{os.pathsep}{os.environ['PATH']}"
PATIENCE = 180  # n8n is slow on a small machine. This only bounds a failing test.

_OWNER = {"email": "owner@example.com", "firstName": "Test", "lastName": "Owner", "password": "Only-for-tests-1"}
_SWITCHED_OFF = (
    "DIAGNOSTICS", "VERSION_NOTIFICATIONS", "VERSION_NOTIFICATIONS_WHATS_NEW", "TEMPLATES", "DYNAMIC_BANNERS",
    "HIRING_BANNER", "PERSONALIZATION", "LICENSE_AUTO_RENEW", "VERIFIED_PACKAGES", "AI", "AI_GATEWAY", "PYTHON",
)  # fmt: skip
# Nothing listens on port 9, so whatever is not addressed to this machine fails on it.
_OFFLINE = {"HTTP_PROXY": "http://127.0.0.1:9", "HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "127.0.0.1,localhost"}


class Execution:
    def __init__(self, record):
        self.id, self.status, self.wait_till = record["id"], record["status"], record.get("waitTill")
        result = _unflatten(json.loads(record["data"]))["resultData"]
        self.runs = result["runData"]
        self.last_node = result.get("lastNodeExecuted")
        self.error = result.get("error")

    def items(self, node, output=0):
        """What left a node by one output, over all the times it ran."""
        outputs = [run.get("data", {}).get("main", []) for run in self.runs.get(node, [])]
        return [item["json"] for each in outputs if len(each) > output for item in each[output] or []]

    @property
    def has_time_limit(self):
        """n8n writes "no limit" as the year 3000."""
        return not self.wait_till.startswith("3000")

    def __repr__(self):
        error = self.error and (self.error.get("message"), self.error.get("description"))
        return f"<execution {self.id}: {self.status} at {self.last_node}, {error}>"


class Workflow:
    def __init__(self, n8n, record):
        self._n8n = n8n
        self.id = record["id"]
        self._version = record["versionId"]
        self._seen = set()

    def publish(self):
        self._n8n.rest("POST", f"/workflows/{self.id}/activate", versionId=self._version)
        self._published()
        return self

    def unpublish(self):
        self._n8n.rest("POST", f"/workflows/{self.id}/deactivate")
        self._published()

    def _published(self):
        route = f"/workflows/{self.id}/publication-status"
        until(lambda: self._n8n.rest("GET", route)["status"] != "in_progress", "n8n to apply the change", PATIENCE)

    def click(self, trigger):
        """The editor's "Execute workflow" button."""
        self._n8n.rest("POST", f"/workflows/{self.id}/run", triggerToStartFrom={"name": trigger})

    def executions(self):
        """Those that `finished` has not returned yet, oldest first."""
        query = requests.utils.quote(json.dumps({"workflowId": self.id}))
        listed = self._n8n.rest("GET", f"/executions?limit=100&filter={query}")["results"]
        return sorted((row for row in listed if row["id"] not in self._seen), key=lambda row: int(row["id"]))

    def waiting(self, count=1):
        return self._reach(count, "waiting")

    def finished(self, count=1):
        found = self._reach(count, "success", "error", "crashed")
        self._seen |= {execution.id for execution in found}
        return found

    def take(self, trigger):
        """The oldest execution that began at that node and has ended, if there is one. It is given only once."""
        ended = [row for row in self.executions() if row["status"] in ("success", "error", "crashed")]
        for execution in self._read(ended):
            self._seen.add(execution.id)
            if trigger in execution.runs:
                return execution
        return None

    def _reach(self, count, *statuses):
        def there():
            rows = self.executions()
            assert "error" in statuses or all(row["status"] != "error" for row in rows), self._read(rows)
            return len(rows) >= count and all(row["status"] in statuses for row in rows) and rows

        found = self._read(until(there, lambda: f"{count} × {statuses}: {self._read(self.executions())}", PATIENCE))
        assert len(found) == count, found
        return found

    def _read(self, rows):
        return [Execution(self._n8n.rest("GET", f"/executions/{row['id']}")) for row in rows]


class N8n:
    def __init__(self, folder: Path):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.session = requests.Session()
        self._credentials = {}
        self._log = folder / "n8n.log"
        variables = {f"N8N_{name}_ENABLED": "false" for name in _SWITCHED_OFF} | _OFFLINE
        variables |= {
            "PATH": NODE_PATH,
            "HOME": str(folder),
            "N8N_USER_FOLDER": str(folder),
            "N8N_DISABLED_MODULES": "mcp-registry,instance-ai",
            "N8N_LISTEN_ADDRESS": "127.0.0.1",
            "N8N_PORT": str(port),
            "N8N_RUNNERS_BROKER_PORT": str(free_port()),
            "N8N_WEBHOOK_URL": self.url,
            "N8N_SECURE_COOKIE": "false",
        }
        self._folder, self._variables = folder, variables
        self._launch()

    def _launch(self):
        command = [TOOLS / "n8n" / "node_modules" / ".bin" / "n8n", "start"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=self._variables, stdout=log, stderr=log, start_new_session=True
            )

    def sign_in(self):
        self._await_start()
        self.rest("POST", "/owner/setup", **_OWNER)

    def crash(self):
        """kill -9, and a new start with the same workflows and executions."""
        self.close()
        self._launch()
        self._await_start()

    def _await_start(self):
        def started():
            assert self._process.poll() is None, self._log.read_text()
            return "Editor is now accessible" in self._log.read_text()

        until(started, self._log.read_text, timeout=3 * PATIENCE)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with its task runner
        self._process.wait()

    def rest(self, method, route, /, **fields):
        answer = self.session.request(method, f"{self.url}/rest{route}", json=fields or None, timeout=PATIENCE)
        assert answer.ok, answer.text
        return answer.json()["data"]

    def credential(self, name, kind, **data):
        """Workflows that are added from now on find it by its name."""
        self._credentials[name] = self.rest("POST", "/credentials", name=name, type=kind, data=data)["id"]
        return {kind: {"name": name, "id": self._credentials[name]}}

    def add(self, workflow):
        for node in workflow["nodes"]:
            for credential in node.get("credentials", {}).values():
                credential["id"] = self._credentials[credential["name"]]
        return Workflow(self, self.rest("POST", "/workflows", **workflow))

    def post(self, path, headers=None, **fields):
        return requests.post(f"{self.url}/webhook/{path}", json=fields, headers=headers, timeout=PATIENCE)

    def trigger(self, path, **fields):
        """Just after a start, n8n does not know its webhooks yet."""
        (answer,) = until(lambda: (got := self.post(path, **fields)).status_code != 404 and [got], path, PATIENCE)
        assert answer.ok, answer.text


def _unflatten(table, position=0, made=None):
    """n8n keeps an execution in the `flatted` format: inside a list or an object, a string is a place in the table."""
    made = {} if made is None else made
    if position not in made:
        value = made[position] = table[position]
        if isinstance(value, dict | list):
            for key, inner in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if isinstance(inner, str):
                    value[key] = _unflatten(table, int(inner), made)
    return made[position]
