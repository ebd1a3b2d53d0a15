"""The real runner on a real store, with time and the network in the test's hands.

Each job is a coroutine that stops wherever the worker would wait for a peer, so a test decides what happens meanwhile.
"""

import copy
import time
from dataclasses import dataclass

from greenlet import getcurrent, greenlet

from approval.links import Links
from connectors.http.signing import Signer
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import codec, keys, shelf
from jobs.store.live_settings import LiveSettings
from jobs.store.pool import RedisSettings
from jobs.store.store import Store
from jobs.worker.outside import Outside
from jobs.worker.runner import Runner

SIGNER = Signer(["whsec_" + "A" * 32], "j" * 32)


@dataclass(eq=False)
class Waiting:
    """A job that waits for a peer: `kind` is "http", "create", "retrieve" or "cancel"."""

    kind: str
    request: object
    lane: str
    job: greenlet
    setup: object

    def answer(self, reply):
        self.job.switch(reply)


class Stage:
    def __init__(self, server, setup, on_wait):
        server.client.flushall()
        self.client, self.waiting, self._on_wait = server.client, [], on_wait
        # Far ahead of the store's own clock, which therefore never finds a timer due.
        self.now = float(int(time.time()) + 1_000_000)
        self.store, self.runner = Store(RedisSettings(url=server.url), SettingsSnapshot(setup), 5), None
        connection, script = self.store.connection, self.store.connection.script
        connection.now = lambda: self.now
        connection.script = lambda name, argument, **options: script(
            name, argument | {"clock": time.time()} if name == "commit" else argument, **options
        )
        self.restart(setup)

    def restart(self, setup):
        """The old worker still records what it has in flight."""
        if self.runner:
            self.runner.draining.set()
        self.store = copy.copy(self.store)
        self.store.settings = LiveSettings(self.store.connection, SettingsSnapshot(setup))
        stage = self

        class Provider:
            def __getattr__(self, kind):
                return lambda request, *_: stage._wait(kind, request, setup)

        def send(request, **_):
            return self._wait("http", request, setup)

        outside = Outside(send, lambda *_: Provider())
        self.runner = Runner(self.store, outside, Links([b"key"]), per_host=1000)
        self.runner._keeper.keep = lambda lease: None  # here a lease ends when the test says so

    def due(self):
        """What the store would have a worker take, as (time, lane), leaving out the lanes that are leased."""
        self.client.delete(keys.QUEUE)
        while self.store.pull("backlog"):
            pass
        entries = [(at, member) for member, at in self.client.zrange(keys.DUE, 0, -1, withscores=True)]
        for line, at in self.client.zrangebyscore(keys.LINES, "-inf", "(+inf", withscores=True):
            entries += [(at, member) for member in self.client.zrange(keys.line(line.decode()), 0, 0)]
        return sorted(
            (max(at, self.now), member.decode()) for at, member in entries if not self._holder(member.decode())
        )

    def take(self, lane):
        """The run's fields, as they come with its job."""
        self.client.lpush(keys.QUEUE, f"0-{lane.replace(' ', '-')}")
        taken = self.store.connection.script("take", {"small": shelf.WORTH_KEEPING})
        return taken[0][1]

    def work(self, lane, fields=None):
        fields = self.take(lane) if fields is None else fields
        job = greenlet(lambda: self.runner.advance(*lane.split(), fields))
        job.lane = lane
        job.switch()

    def leases(self):
        members = (member.decode() for member in self.client.zrange(keys.DUE, 0, -1))
        return sorted(filter(self._holder, members))

    def end_lease(self, lane):
        run_id, name = lane.split()
        self.client.hdel(keys.run(run_id), keys.lease_field(name))

    def run(self, run_id):
        return self.store.read.run(run_id)

    def is_stored_whole(self, run):
        stored = {name.decode(): text.decode() for name, text in self.client.hgetall(keys.run(run.id)).items()}
        return codec.encode(run).items() <= stored.items()

    def close(self):
        self.store.connection.client.close()

    def _holder(self, lane):
        run_id, name = lane.split()
        return self.client.hget(keys.run(run_id), keys.lease_field(name))

    def _wait(self, kind, request, setup):
        job = getcurrent()
        self.waiting.append(waiting := Waiting(kind, request, job.lane, job, setup))
        self._on_wait(waiting)
        return job.parent.switch()
