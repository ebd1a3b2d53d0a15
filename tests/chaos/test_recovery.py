"""How the store and the worker get over a lost reply or a dead peer, each case by itself."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import redis

from approval.links import Links
from jobs.config import Setup
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import keys
from jobs.store.faults import StoreUnavailable
from jobs.store.pool import RedisSettings
from jobs.store.presence import Presence
from jobs.store.store import Store
from jobs.vault import Vault
from jobs.worker import sweeper
from jobs.worker.leases import Keeper, Lease
from jobs.worker.outside import Outside
from jobs.worker.rq_worker import ThreadedWorker
from jobs.worker.runner import Runner
from jobs.worker.upkeep import Upkeep
from tests.support.processes import Server
from tests.support.waiting import until

PATIENCE = 600


@pytest.fixture
def store(tmp_path):
    server = Server(tmp_path)
    yield Store(RedisSettings(url=server.url), SettingsSnapshot(Setup(Vault(["secret"]))), PATIENCE)
    server.kill()


def test_a_dead_workers_run_goes_ahead_of_a_backlog(store):
    client = store.connection.client

    def swept():
        now = time.time()
        client.flushall()
        client.rpush(keys.QUEUE, f"{int((now - 20) * 1e6)}-run_waiting-work")
        client.hset(keys.run("run_orphan"), keys.lease_field("work"), "dead")
        client.hset(keys.run("run_healthy"), keys.lease_field("work"), "alive")
        due = {
            "run_waiting work": now - 17,
            "run_timer work": now,
            "run_orphan work": now,
            "run_healthy work": now + 99,
        }
        client.zadd(keys.DUE, due)
        store.sweep()
        return time.time() - now < 0.5  # a real sweeper comes ten times a second

    until(swept)
    assert [job.split(b"-")[1] for job in client.lrange(keys.QUEUE, 0, -1)] == [b"run_orphan", b"run_waiting"]
    assert not client.exists(keys.run("run_orphan"))
    assert client.exists(keys.run("run_healthy"))


def test_only_the_lease_of_a_worker_whose_connection_has_closed_ends_early(store):
    client, slow, dead = store.connection.client, store.presence, Presence(store.connection.client)
    for presence in (slow, dead):
        presence.follow(set())
        presence.follow(store.sweep()[1])
    owners = {"slow": slow.sign("1"), "dead": dead.sign("2"), "renewing": dead.sign("3"), "stock": "4"}
    assert dead.holds()
    client.client_kill_filter(_id=max(int(known["id"]) for known in client.client_list("pubsub")))
    until(lambda: not dead.holds())

    def swept():
        now = time.time()
        client.flushall()
        for name, owner in owners.items():
            client.hset(keys.run(f"run_{name}"), keys.lease_field("work"), owner)
            client.zadd(keys.DUE, {f"run_{name} work": now + (3 if name == "renewing" else 1.5)})
        return store.sweep(bereft=True)[1] == {slow.name} and time.time() - now < 0.9

    until(swept)
    assert [job.split(b"-")[1] for job in client.lrange(keys.QUEUE, 0, -1)] == [b"run_dead"]
    aging = [Lease("run_1", "work", renewed_at=time.monotonic() - 1.8, is_seen=p.holds) for p in (slow, dead)]
    assert [lease.trusted() for lease in aging] == [True, False]


def test_a_revived_run_whose_job_is_lost_stays_ahead_of_the_backlog(store):
    client = store.connection.client
    client.hset(keys.run("run_orphan"), keys.lease_field("work"), "dead")
    for _ in ("its worker has died", "a frozen one has taken its job"):
        client.delete(keys.QUEUE)
        client.rpush(keys.QUEUE, *[f"{int((time.time() + 600) * 1e6)}-run_{n}-work" for n in range(16)])
        client.zadd(keys.DUE, {"run_orphan work": 1})
        store.sweep()
        assert client.lindex(keys.QUEUE, 0) == b"0-run_orphan-work"


def test_a_workers_very_first_lease_ends_with_it(store):
    runner = Runner(store, Outside(), Links([b"key"]), per_host=1)
    runner.draining.set()  # so that no sweeper has a turn
    Upkeep(runner).start()
    assert store.presence.sign("1") == f"{store.presence.name}.1"


@pytest.mark.parametrize(
    ("others_heard", "restarted", "waits"), [(True, False, False), (False, False, True), (True, True, True)]
)
def test_the_sweeper_waits_for_renewals_only_if_the_store_was_away(store, monkeypatch, others_heard, restarted, waits):
    def lost(**_):
        raise StoreUnavailable(redis.TimeoutError())

    monkeypatch.setattr(sweeper, "_HEARD_WITHIN", 600 if others_heard else 0)
    sweep = sweeper.Sweeper(store, SimpleNamespace(wait=(waited := []).append), lambda: math.inf).sweep
    until(lambda: sweep() or store.presence.holds())
    if restarted:
        store.connection.client.client_kill_filter(_type="pubsub")
        until(lambda: not store.presence.holds())
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(store, "sweep", lost)
        sweep()
    sweep()
    assert bool(waited) == waits


def test_a_store_that_allows_no_channels_keeps_whole_leases(store):
    store.connection.client.execute_command("ACL", "SETUSER", "default", "resetchannels", "-pubsub")
    store.presence.follow(store.sweep(bereft=True)[1])
    assert store.sweep(bereft=True)[:2] == (False, set()) and store.presence.sign("1") == "1"


def test_a_commit_is_remembered_for_as_long_as_it_may_be_repeated(store):
    for name in ("one", "two"):
        store.change(lambda world, name=name: world.write(name, {}))

    client = store.connection.client
    assert [client.ttl(receipt) > PATIENCE for receipt in client.keys("stopline:commit:*")] == [True]


def test_a_renewal_that_gets_no_reply_does_not_cost_the_lease():
    class SilentOnce:
        def __init__(self):
            self.first, self.over = threading.Lock(), threading.Event()

        def renew(self, leases):
            if self.first.acquire(blocking=False):
                self.over.wait(60)
            return ["running"] * len(leases)

    store, lease = SilentOnce(), Lease("run_1", "work", renewed_at=(taken_at := time.monotonic()))
    keeper = Keeper(store)
    keeper.keep(lease)
    until(lambda: lease.renewed_at > taken_at, "another renewal", timeout=20)
    keeper.drop(lease)
    store.over.set()


def test_a_worker_starts_although_the_reply_to_its_registration_was_lost(store):
    registrations, stop = [], threading.Event()

    class Unlucky(ThreadedWorker):
        def register_birth(self):
            super().register_birth()
            registrations.append(self.name)
            if len(registrations) == 1:
                raise redis.ConnectionError
            stop.set()

    Unlucky(store, pytest.fail, stop).serve()
    assert len(registrations) == 2


def test_a_worker_can_be_made_while_the_store_is_away():
    away = Store(RedisSettings(url="redis://127.0.0.1:9/0"), SettingsSnapshot(Setup(Vault(["secret"]))), PATIENCE)
    assert ThreadedWorker(away, pytest.fail, threading.Event()).queue_names() == [keys.QUEUE_NAME]


def test_a_job_wakes_one_of_the_waiting_workers_and_brings_its_run_if_that_is_small(store):
    client = store.connection.client
    client.hset(keys.run("run_small"), "size", 10)
    client.hset(keys.run("run_large"), "size", 10**6)

    def wait_for_job():
        while not (jobs := store.take_jobs(after=[])):
            pass
        return jobs

    with ThreadPoolExecutor(3) as workers:
        waiting = [workers.submit(wait_for_job) for _ in range(3)]
        for job in ("1-run_small-work", "2-run_large-work", "stray"):
            client.rpush(keys.QUEUE, job)
        taken = sorted(job for future in waiting for job in future.result(60))
    assert taken == [("1-run_small-work", [b"size", b"10"]), ("2-run_large-work", []), ("stray", [])]


def test_a_worker_that_is_told_to_stop_keeps_none_of_the_jobs_that_it_took_together(store):
    client, stop, advanced = store.connection.client, threading.Event(), []
    client.rpush(keys.QUEUE, *[f"{n}-run_{n}-work" for n in range(200)])

    def advance(run_id, *_):
        stop.set()
        advanced.append(run_id)

    ThreadedWorker(store, advance, stop).serve()
    assert 1 < len(set(advanced)) == 200 - client.llen(keys.QUEUE) < 200


def test_the_sweeper_rests_only_while_no_lease_job_or_timer_is_near(store):
    client = store.connection.client
    client.zadd(keys.DUE, {"run_far work": time.time() + 3600})
    assert store.sweep().quiet
    client.zadd(keys.DUE, {"run_near work": time.time() + 2})
    assert not store.sweep().quiet


def test_a_job_ends_the_sweepers_rest(store, monkeypatch):
    monkeypatch.setattr(sweeper, "_QUIET_FOR", 600)
    client, worked_at = store.connection.client, [0]
    (sweep := sweeper.Sweeper(store, threading.Event(), lambda: worked_at[0]).sweep)()
    client.zadd(keys.DUE, {"run_retry tell_again": 1})
    sweep()
    assert client.llen(keys.QUEUE) == 0
    worked_at[0] = time.monotonic()
    sweep()
    assert client.llen(keys.QUEUE) == 1
