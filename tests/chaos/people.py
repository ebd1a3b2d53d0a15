"""The callers, workflows, approvers and operators of a trial. They ask again until one web process answers."""

import http.client
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.chaos import cases
from tests.chaos.cluster import PATIENCE
from tests.chaos.history import Accepted, Answer, Arrival, Yes
from tests.support.service import ADMIN_KEY
from tests.support.waiting import until

KEYS = {"": ADMIN_KEY} | {name: f"the-key-of-the-workspace-{name}" for name in cases.WORKSPACES}


class People:
    def __init__(self, ports, waiters_url, history, answered):
        self._answered = answered
        self._ports, self._waiters_url, self._history = ports, waiters_url, history
        self._turns = itertools.count()
        self._pool, self._tasks = ThreadPoolExecutor(48), set()
        self._pausing, self._closed = threading.Lock(), threading.Event()
        self._changing, self._versions = threading.Lock(), itertools.count()

    @property
    def idle(self):
        return not self._tasks

    def close(self):
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, case):
        if case.send_in:
            self._history.times[case.key] = int(time.time()) + case.send_in
        if case.batch:
            self._history.rows[case.key] = [arguments["act"] for _, arguments in case.writes()]
        for number, trigger in enumerate(case.triggers()):
            self._soon(self._call_tool if case.over_mcp else self._trigger, case, trigger, number)
        if case.changes_settings:
            self._soon(self.change_settings, case.delay)

    def change_settings(self, delay=0):
        """One at a time, so that the audit's nth change is the nth version."""
        time.sleep(delay)
        if self._changing.acquire(blocking=False):
            self.call("PUT", "/v1/settings/tools/moving", cases.moving_tool(self._waiters_url, next(self._versions)))
            self._changing.release()

    def offered(self, case, run_id):
        self._soon(self._perform, case, run_id)

    def asked(self, case, question):
        if case.decision != "ignore":
            self._soon(self._decide, case, question)
        if case.stop == "cancel_at_decision":
            self._soon(self._cancel, question["run_id"])

    def sending(self, case, run_id):
        """The receiver holds its answer to the case's first write until this returns."""
        if case.stop == "cancel_in_send":
            self._cancel(run_id)
        elif case.stop == "pause_in_send" and self._pausing.acquire(blocking=False):
            self.call("POST", "/v1/pause", dict(case.pause, note=(note := f"pause of {case.key}")))
            self._history.pauses.append(note)
            self._soon(self._unpause, case, run_id)

    def call(self, method, path, fields=None, allowed=(200,), workspace=""):
        """The answer's status and body."""
        headers = {"Authorization": f"Bearer {KEYS[workspace]}", "Content-Type": "application/json"}
        deadline, turn = time.monotonic() + PATIENCE, next(self._turns)
        while time.monotonic() < deadline and not self._closed.is_set():
            port = self._ports[(turn := turn + 1) % len(self._ports)]
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
                    link.request(method, path, None if fields is None else json.dumps(fields).encode(), headers)
                    answer = link.getresponse()
                    status, body = answer.status, answer.read()
            except (OSError, http.client.HTTPException):
                status, body = 503, b""
            if status in allowed and body:
                return status, body
            if status not in (503, *allowed):
                raise AssertionError(f"{method} {path} was answered with {status}: {body[:300]}")
            self._closed.wait(0.25 if turn % 2 else 0)
        raise AssertionError(f"{method} {path} was never answered")

    def read(self, path, workspace=""):
        return json.loads(self.call("GET", path, workspace=workspace)[1])

    def every(self, path, workspace=""):
        page = {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = self.read(f"{path}?limit=100&cursor={page['next_cursor']}", workspace)
            yield from page["data"]

    def _soon(self, action, *arguments):
        def done(task):
            if not task.cancelled() and task.exception():
                self._history.errors.append(repr(task.exception()))
            self._tasks.discard(task)

        self._tasks.add(task := self._pool.submit(action, *arguments))
        task.add_done_callback(done)

    def _trigger(self, case, trigger, number):
        path, fields = case.request(trigger)
        waiter = f"/{'webhook-waiting' if number % 2 else 'hook'}/{case.key}/{number}"
        fields |= {"idempotency_key": trigger.key, "callback_url": self._waiters_url + waiter}
        if case.send_in:
            fields["send_at"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._history.times[case.key]))
        run_id = json.loads(self.call("POST", path, fields, (200, 202), trigger.workspace)[1])["id"]
        self._history.accepted.append(Accepted(trigger.key, run_id, waiter, trigger.workspace))
        if case.stop == "cancel_soon" and number == 0:
            time.sleep(case.delay)
            self._cancel(run_id)

    def _call_tool(self, case, trigger, number):
        """As an agent's client does: each try of the same call has a new id."""
        ((tool, arguments),), told = trigger.writes, None
        for _ in range(4 * PATIENCE):
            call = {"jsonrpc": "2.0", "id": next(self._turns), "method": "tools/call"}
            call["params"] = {"name": tool, "arguments": arguments}
            result = json.loads(self.call("POST", f"/mcp?scope={case.key}", call)[1]).get("result", {})
            if told := result.get("structuredContent"):
                break
            self._closed.wait(0.25)
        assert told and told["run_id"], f"The call of {case.key} was answered with {result}"
        self._history.accepted.append(Accepted(trigger.key, told["run_id"], None))
        self._history.answers.append(Answer(arguments["act"], told["run_id"], told["status"], result["isError"]))
        self._answered(case)

    def _perform(self, case, run_id):
        claim = json.loads(self.call("POST", f"/v1/runs/{run_id}/claim", {})[1])
        if not claim["proceed"]:
            return
        effect_id = claim["effects"][0]["id"]
        self._history.arrivals.append(Arrival(time.time(), "perform", effect_id, claim["arguments"]))
        self.sending(case, run_id)
        if case.reports:
            self.call("POST", f"/v1/runs/{run_id}/report", {"outcome": "applied", "attempt": claim["attempt"]})
        else:
            self._history.silent_claims.append(effect_id)

    def _decide(self, case, question):
        fields = {"decision": "reject" if case.decision == "reject" else "approve", "digest": question["digest"]}
        asked = question.get("effects") or [question | {"id": question["id"].replace("apr_", "eff_", 1)}]
        if case.decision == "edit" and case.batch:
            *asked, dropped = asked
            fields["drop"] = [dropped["id"]]
            self._history.dropped.add(dropped["arguments"]["act"])
        elif case.decision == "edit":
            fields["arguments"] = {"amount": 7}
        for effect in [] if case.decision == "reject" else asked:
            self._history.yeses.append(
                Yes(time.time(), effect["id"], effect["arguments"] | fields.get("arguments", {}))
            )
        self.call("POST", f"/v1/approvals/{question['id']}/decision", fields, (200, 409))

    def _cancel(self, run_id):
        status, body = self.call("POST", f"/v1/runs/{run_id}/cancel", {}, (200, 409))
        if status == 200:
            self._history.cancels.append(json.loads(body))

    def _unpause(self, case, run_id):
        """The pause lasts until the write in flight has landed, which is when the next one would begin."""

        def landed():
            return all(effect["state"] != "sending" for effect in self.read(f"/v1/runs/{run_id}")["effects"])

        try:
            until(landed, f"the write of {run_id} to land", PATIENCE)
        finally:
            self.call("POST", "/v1/unpause", dict(case.pause))
            self._pausing.release()
