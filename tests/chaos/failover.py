"""A Sentinel failover to a replica that lags. It may lose what operations.md says, and no more."""

import json
import signal
import time
from collections import Counter
from dataclasses import replace

import redis

from jobs.store import keys
from tests.chaos import cases
from tests.chaos.cluster import PATIENCE, Cluster, Store
from tests.support.ports import free_port
from tests.support.waiting import until

# A lost end of a pause, or a lost change of the settings, would have to be made again by hand.
_SHAPES = ("single", "agent", "twin", "batch", "timed", "total", "to_mcp", "workspaces")
_LAG = 1.5


class Sentinel(Store):
    def start(self):
        (settings := self.folder / "sentinel.conf").write_text("\n".join([*self.options, ""]))
        self.launch([self.binary, str(settings), "--sentinel", "--bind", "127.0.0.1", "--port", str(self.port)])


class Replicated(Cluster):
    def __init__(self, folder, config, errors, **options):
        super().__init__(folder, config, errors, **options)
        for name in ("replica", "sentinel"):
            (folder / name).mkdir()
        self.replica = Store("replica", folder / "replica", errors)
        self.sentinel = Sentinel("sentinel", folder / "sentinel", errors)
        self.store.options = ("--repl-diskless-sync-delay", "0")
        self.replica.options = ("--replicaof", "127.0.0.1", str(self.store.port))
        watch = f"monitor main 127.0.0.1 {self.store.port} 1", "down-after-milliseconds main 3000"
        self.sentinel.options = [f"sentinel {line}" for line in (*watch, "failover-timeout main 5000")]
        for process in self.processes[1:]:
            process.store_url = f"redis+sentinel://127.0.0.1:{self.sentinel.port}/main/0"
        self.processes[1:1] = [self.replica, self.sentinel]

    def start(self):
        super().start()

        def watched():
            return any(r["master-link-status"] == "ok" for r in self.sentinel.client.sentinel_slaves("main"))

        until(watched, "Sentinel to find the replica", PATIENCE)


def fail_over(trial, random, runs):
    """The history, as if what was lost had never been acknowledged; and how often each kind of event was lost."""
    cluster, old = trial.cluster, trial.cluster.store
    load = [cases.draw(random, number, rough=False, shapes=_SHAPES) for number in range(runs)]
    load = iter([replace(case, stop=None) if case.stop == "pause_in_send" else case for case in load])

    def start(count, pause):
        for _, case in zip(range(count), load, strict=False):
            trial.start(case)
            time.sleep(pause)

    start(runs // 3, 0.05)
    safe = len(trial.history.accepted)
    cluster.replica.signal(signal.SIGSTOP)
    old.client.client_kill_filter(_type="replica")
    start(runs // 3, _LAG / (runs // 3))
    old.kill()
    cluster.replica.signal(signal.SIGCONT)
    cluster.processes.remove(old)
    cluster.store = cluster.replica
    until(lambda: _is_primary(cluster.store), "the failover", PATIENCE)
    promoted_at, unsafe = time.time(), trial.history.accepted[safe:]
    start(runs, 0.05)
    _decide_again(trial)

    lost = _lost(old, cluster)
    trial.history.lost.update(event["run_id"] for event in lost)
    _forgive(history := trial.finish(), lost, unsafe, promoted_at)
    return history, Counter(event["type"] for event in lost)


def _is_primary(store):
    try:
        return store.client.info()["role"] == "master"
    except redis.ConnectionError:  # Sentinel hangs up on a replica's clients as it promotes it
        return False


def _decide_again(trial):
    """A request whose decision was lost waits again, and nobody is told."""
    trial.run_out()
    for question in list(trial.people.every("/v1/approvals")):
        trial.people.asked(
            trial.cases[cases.key_of((question.get("effects") or [question])[0]["arguments"]["act"])], question
        )


def _lost(old, cluster):
    """The events that only the old primary's files have."""
    old.port = free_port()  # or Sentinel would make a replica of it
    old.client = redis.Redis("127.0.0.1", old.port, protocol=2)
    kept = {entry for entry, _ in cluster.store.client.xrange(keys.AUDIT)}
    cluster.processes.append(old)
    old.start()
    old.wait_ready()
    return [
        json.loads(line) | {"run_id": fields[b"run"].decode()}
        for entry, fields in old.client.xrange(keys.AUDIT)
        if entry not in kept and b"run" in fields
        for line in old.client.lrange(keys.events(fields[b"run"].decode()), fields[b"first"], fields[b"last"])
    ]


def _forgive(history, lost, unsafe, promoted_at):
    """`unsafe` are the starts that only the old primary knew of. One that repeats another leaves no event."""

    def those(kind, name):
        return {event[name] for event in lost if event["type"] == kind}

    gone, begun = those("run.created", "run_id"), those("effect.sending", "effect_id")
    history.accepted = [start for start in history.accepted if start.run_id not in gone and start not in unsafe]
    history.cancels = [run for run in history.cancels if run["id"] not in gone | those("review.cancel", "run_id")]
    marks = [run_id.removeprefix("run_") for run_id in history.lost]
    history.errors = [e for e in history.errors if not ("with 404" in e and any(mark in e for mark in marks))]
    history.arrivals = [
        replace(arrival, forgotten=arrival.effect_id in begun and arrival.at < promoted_at)
        for arrival in history.arrivals
    ]
