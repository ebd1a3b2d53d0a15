"""One cluster, the world around it, and the history that they make."""

import json
import threading
import time
from contextlib import ExitStack, closing, suppress

from jobs.store import keys
from tests.chaos import cases, checker, models
from tests.chaos.cluster import PATIENCE, Cluster
from tests.chaos.history import History
from tests.chaos.outside import McpServer, Receiver
from tests.chaos.people import KEYS, People
from tests.support.waiting import until

_OPEN_CASES = 150


class Trial:
    def __init__(self, folder, *, broken_gate=False, cluster=Cluster):
        self.history, self.cases = History(), {}
        self._open, self._room = set(), threading.Condition()
        with ExitStack() as stack:

            def serving(server):
                return stack.enter_context(closing(server))

            self.receiver, self.rough = serving(Receiver(self)), serving(Receiver(self))
            url, approvers = self.receiver.url, ["webhook:desk"]
            config = {
                "provider": serving(models.Responses(self)).settings,
                "providers": {api: serving(models.other(api, self)).settings for api in cases.PROVIDERS[1:]},
                "tools": cases.tools(url, self.rough.url, serving(McpServer(self.receiver)).address),
                "webhook_approvers": {"desk": f"{url}/ask"},
                "approvers": approvers,
                "workspaces": {
                    name: {"approvers": approvers, "tools": cases.own_tools(url, name)} for name in cases.WORKSPACES
                },
                "keys": {name: {"secret": KEYS[name], "workspace": name} for name in cases.WORKSPACES},
                "mcp": {"wait": 1},
            }
            self.cluster = cluster(folder, config, self.history.errors, broken_gate=broken_gate)
            self.people = People([web.port for web in self.cluster.webs], url, self.history, self.answered)
            stack.callback(self.people.close)
            stack.callback(self.cluster.close)
            self.cluster.start()
            self.people.change_settings()
            self.close = stack.pop_all().close

    def start(self, case):
        """Waits while too many earlier cases have had no callback."""
        with self._room:
            assert self._room.wait_for(lambda: len(self._open) < _OPEN_CASES, PATIENCE), "No run is being answered."
            self._open.add(case.key)
        self.cases[case.key] = case
        self.people.start(case)

    def answered(self, case):
        with self._room:
            self._open.discard(case.key)
            self._room.notify()

    def arrived(self, key, what):
        if tripwire := self.cluster.tripwire:
            tripwire.arrival(key, what)

    def quiet(self):
        """Whether nobody is about to do anything: no request, lease, queued job, line or timer within the hour."""
        client = self.cluster.store.client

        def busy():
            return client.zcount(keys.DUE, "-inf", time.time() + 3600) or client.exists(
                keys.LINES, keys.line("backlog")
            )

        return all(self.people.idle and not busy() for _ in range(2))

    def run_out(self):
        self.cluster.wait_ready()
        with suppress(AssertionError):  # the checker names what is stuck
            until(self.quiet, timeout=PATIENCE)

    def finish(self):
        """Let the work run out, complete the history with Stopline's own account, and drain the workers."""
        self.run_out()
        self.history.runs = {run["id"]: run for run in self.people.every("/v1/runs")}
        for name in cases.WORKSPACES:
            self.history.listed[name] = {run["id"] for run in self.people.every("/v1/runs", name)}
        self.history.audit = [json.loads(line) for line in self.people.call("GET", "/v1/audit")[1].splitlines()]
        with suppress(AssertionError):
            until(self._is_copied, timeout=PATIENCE)
        stoppers = [threading.Thread(target=worker.stop) for worker in self.cluster.workers]
        for action in (threading.Thread.start, threading.Thread.join):
            for stopper in stoppers:
                action(stopper)
        for process in self.cluster.processes:
            if count := process.log.read_text().count("Traceback"):
                self.history.errors.append(f"{process.log} holds {count} tracebacks")
        return self.history

    def _is_copied(self):
        self.history.copied = self.cluster.database.runs()
        return not any(checker.wrong_copy(self.history))
