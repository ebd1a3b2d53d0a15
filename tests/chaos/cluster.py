"""Two web processes, three workers, a store and a history, each of which can be killed, frozen and started again."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psycopg
import redis
import requests

from stopline.children import Child
from stopline.datadir import server_binary
from tests.chaos.relay import Relay
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.processes import STOPLINE, environment
from tests.support.service import ADMIN_KEY, SECRET
from tests.support.waiting import until

PATIENCE = 120
# With SIGXFSZ ignored, a write past a file-size limit fails as it does on a full disk.
_IN_FOLDER = 'trap "" XFSZ; cd "$1"; log=$2; shift 2; exec "$@" >>"$log" 2>&1'
_BROKEN_GATE = [sys.executable, "-P", str(Path(__file__).with_name("broken_gate.py"))]


class Process:
    def __init__(self, name, folder, errors):
        self.name, self.folder, self.log = name, folder, folder / f"{name}.log"
        self.busy = threading.Lock()  # held by the fault that it is suffering
        self.relay = self.child = None
        self._errors = errors

    def launch(self, command, **variables):
        wrapped = ["/bin/sh", "-c", _IN_FOLDER, self.name, str(self.folder), self.log.name, *command]
        self.child = Child(self.name, wrapped, environment(MEASURE_INTO=None, **variables))

    @property
    def pid(self):
        return self.child.process.pid

    def signal(self, number):
        self.child.process.send_signal(number)

    def kill(self):
        """kill -9, of the process and its children at once."""
        if self.child.alive:
            os.killpg(self.pid, signal.SIGKILL)
        self.child.kill()

    def stop(self):
        self.signal(signal.SIGTERM)
        until(lambda: not self.child.alive, f"{self.name} to drain", PATIENCE)
        if code := self.child.process.returncode:
            self._errors.append(f"{self.name} answered SIGTERM with exit code {code}")
        self.child.kill()

    def wait_ready(self):
        """One that has died by itself is reported, and started again so that the trial can go on."""

        def up():
            if not self.child.alive:
                self._errors.append(f"{self.name} exited by itself with code {self.child.process.returncode}")
                self.child.kill()
                self.start()
            return self.ready()

        until(up, f"{self.name} to start", PATIENCE)


class Store(Process):
    options = ()

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.port = free_port()
        self.binary = os.environ.get("STOPLINE_TEST_SERVER") or shutil.which("redis-server") or server_binary()
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=None, socket_timeout=10)

    def start(self):
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.launch([self.binary, "--bind", "127.0.0.1", "--port", str(self.port), *durable, *self.options])

    def ready(self):
        with suppress(redis.RedisError):
            return self.client.ping()
        return False


class Database(Postgres):
    def __init__(self):
        super().__init__()
        self.busy = threading.Lock()

    def wait_ready(self):
        """It is, once `start` has returned."""

    def runs(self):
        events = "SELECT count(*) FROM stopline_events WHERE run_id = run.id"
        with suppress(psycopg.errors.UndefinedTable), psycopg.connect(self.url()) as connection:
            found = connection.execute(f"SELECT id, status, ({events}) FROM stopline_runs run")
            return {run_id: (status, count) for run_id, status, count in found}
        return {}


class Service(Process):
    store_url = None  # if not that of its relay

    def launch(self, command):
        url = self.store_url or f"redis://127.0.0.1:{self.relay.port}/0"
        super().launch(command, REDIS_URL=url, STOPLINE_API_KEY=ADMIN_KEY, STOPLINE_SECRET=SECRET)


class Web(Service):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.port = free_port()

    def start(self):
        self.launch([*STOPLINE, "web", "--host", "127.0.0.1", "--port", str(self.port)])

    def ready(self):
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{self.port}/healthz", timeout=5).ok
        return False


class Worker(Service):
    program = STOPLINE

    def start(self):
        self.relay.asked_for_job = False
        self.launch([*self.program, "worker"])

    def ready(self):
        return self.child.alive and (
            "worker.started" in self.log.read_text() if self.store_url else self.relay.asked_for_job
        )


class Cluster:
    def __init__(self, folder, config, errors, *, broken_gate):
        self.database = Database()
        config = config | {"history": {"url": self.database.url()}}
        (folder / "stopline.yaml").write_text(json.dumps(config, indent=1))
        self.store = Store("store", folder, errors)
        self.webs = [Web(f"web{number}", folder, errors) for number in (1, 2)]
        self.workers = [Worker(f"worker{number}", folder, errors) for number in (1, 2, 3)]
        self.processes = [self.store, *self.webs, *self.workers]
        self.tripwire = None
        self.holders = {}  # the worker that holds each "<run> <lane>"
        self.resumed = []  # for each lease that a killed worker held: when it died, and when another took over
        self._orphans = {}
        for process in self.processes[1:]:
            process.relay = Relay(self.store.port, partial(self._before, process), partial(self._after, process))
        for worker in self.workers if broken_gate else []:
            worker.program = _BROKEN_GATE

    def start(self):
        self.store.start()
        self.store.wait_ready()
        for process in self.processes[1:]:
            process.start()
        self.wait_ready()

    def wait_ready(self):
        for process in self.processes:
            process.wait_ready()

    def kill(self, process):
        """Returns the lanes that it held."""
        died_at = time.monotonic()
        process.kill()
        if process.relay:
            process.relay.wait_for_commits()
        held = [lane for lane, holder in self.holders.copy().items() if holder is process]
        for lane in held:
            self.holders.pop(lane, None)
            self._orphans[lane] = died_at
        return held

    def close(self):
        for process in self.processes:
            if process.child:
                process.kill()
            if process.relay:
                process.relay.close()
        self.database.close()

    def _before(self, process, commit):
        return (tripwire := self.tripwire) and tripwire.commit("before", commit, process)

    def _after(self, process, commit):
        for lane in commit.tended:
            self.holders.pop(lane, None)
            if died_at := self._orphans.pop(lane, None):
                self.resumed.append((died_at, time.monotonic()))
        self.holders |= dict.fromkeys(commit.leased, process)
        return (tripwire := self.tripwire) and tripwire.commit("after", commit, process)
