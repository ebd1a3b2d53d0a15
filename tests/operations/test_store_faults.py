"""The store's faults are named, and a worker's own threads outlive theirs."""

import json
import os
import resource
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

from jobs.config import Setup
from jobs.model import FORMAT
from jobs.rules import controls
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import keys, pool
from jobs.store.faults import StoreFull
from jobs.store.pool import RedisSettings
from jobs.store.store import Store
from jobs.vault import Vault
from jobs.worker.leases import Keeper, Lease
from jobs.worker.vitals import Vitals
from stopline import config, welcome
from tests.operations.fleet import post_once
from tests.support.processes import Server
from tests.support.receiver import Held
from tests.support.service import SECRET
from tests.support.waiting import until


def opened(server):
    return Store(RedisSettings(url=server.url), SettingsSnapshot(Setup(Vault(["secret"]))), 0)


def used_memory(store):
    info = store.client.info("memory")
    return info["used_memory"] - info["mem_not_counted_for_evict"]


def test_a_full_store_is_named_keeps_an_outcome_and_can_be_purged(new_fleet, store, receiver):
    fleet, inlet, slow = new_fleet(REDIS_URL=store.url), receiver.inlet(), receiver.inlet(held := Held())
    _, worker = fleet.both()
    for n in range(12):
        fleet.settled(fleet.effect(url=inlet.url, body={"n": n, "text": "x" * 400_000}, approval="never"))
    waiting = fleet.effect(url=inlet.url)
    in_flight = fleet.effect(steps=[{"url": slow.url, "timeout": 120}, {"url": inlet.url}], approval="never")
    slow.wait()
    # Set again and again, because the server frees its clients' buffers only after a while.
    until(lambda: store.client.config_set("maxmemory", int(used_memory(store) / 0.9)) and "filling_up" in fleet.log)
    assert "% of the memory" in fleet.run("stopline doctor").stdout

    store.client.config_set("maxmemory", int(used_memory(store) * 0.6))
    answers = [
        fleet.post("/v1/effects", url=inlet.url, idempotency_key="no-room"),
        fleet.post(f"/v1/runs/{waiting['id']}/cancel"),
        fleet.post("/v1/pause"),
        fleet.get("/readyz"),
    ]
    assert {(answer.status_code, answer.json()["code"]) for answer in answers} == {(503, "store_full")}
    assert "store is full" in answers[0].json()["detail"] and "retention" in answers[0].json()["detail"]
    vote = {"decision": "approve", "confirm": "yes"}
    assert "Your answer was not recorded" in requests.post(fleet.approvals(waiting)[0]["url"], vote, timeout=60).text
    login = welcome.login_url(config.Settings(secret=SECRET), fleet.url)
    assert "store is full" in requests.get(login, timeout=60).text
    examined = fleet.run("stopline doctor").stdout
    assert "store is full" in examined and "password" not in examined
    assert "store.full" in fleet.log
    held.release()
    fleet.when(in_flight, lambda now: now["applied_count"] == 1)
    assert len(inlet.got) == 12

    worker.terminate()
    worker.wait(60)
    fleet.spawn("stopline worker", STOPLINE_RETENTION="2s")
    inlet.wait(13)
    fleet.await_status("/readyz", 200)
    assert fleet.act(waiting, "cancel")["status"] == "stopped"
    assert "Traceback" not in fleet.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a process that is running")
def test_a_store_that_cannot_write_its_log_says_that_its_disk_is_full(tmp_path, cleanup, monkeypatch):
    popen = subprocess.Popen
    # With SIGXFSZ ignored, as it is in Python, a write past the limit fails as it does on a full disk.
    monkeypatch.setattr(subprocess, "Popen", partial(popen, restore_signals=False))
    cleanup.callback((server := Server(tmp_path, "--appendfsync", "everysec")).kill)
    store = opened(server)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    server.client.set("filler", "x" * 200_000)
    until(lambda: server.client.info()["aof_last_write_status"] == "err")
    for attempt in (
        partial(store.change, partial(controls.pause, controls.Hold(), "admin", None)),
        store.read.check_room,
    ):
        with pytest.raises(StoreFull, match="run out of disk space"):
            attempt()


def test_the_embedded_store_on_a_full_disk_is_named_and_comes_back(new_fleet, receiver, tmp_path, cleanup):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", tmp_path], capture_output=True).returncode:
        pytest.skip("A small disk takes the right to mount.")
    cleanup.callback(subprocess.run, ["umount", "--lazy", tmp_path])
    (fleet := new_fleet()).serve(f"stopline serve --data-dir {tmp_path}/data")
    disk = os.statvfs(tmp_path)
    (filler := tmp_path / "filler").write_bytes(b"x" * disk.f_bavail * disk.f_frsize)

    refused = fleet.post(
        "/v1/effects", url=receiver.inlet().url, body={"text": "x" * 50_000}, idempotency_key="no-room"
    )
    assert (refused.status_code, refused.json()["code"]) == (503, "store_full")
    assert "Free some space" in refused.json()["detail"]
    filler.unlink()
    fleet.await_status("/readyz", 200)
    post_once(fleet, receiver)


def test_a_burst_takes_few_connections(new_fleet, store, receiver):
    fleet, inlet = new_fleet(REDIS_URL=store.url), receiver.inlet()
    fleet.both()
    store.client.config_set("maxclients", 21)  # half of Heroku's allowance, and our own
    with ThreadPoolExecutor(60) as starters:
        runs = list(starters.map(lambda n: fleet.effect(url=inlet.url, body={"n": n}, approval="never"), range(60)))
    assert {fleet.settled(run)["status"] for run in runs} == {"completed"}
    assert store.client.info()["rejected_connections"] == 0


def test_idle_connections_are_closed(store, monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_LIFE", 0.5)
    connection = opened(store).connection
    with ThreadPoolExecutor(30) as threads:
        list(threads.map(lambda _: connection.one("BLPOP", "nothing", 0.1), range(30)))
    assert store.client.info()["total_connections_received"] <= 1 + pool.SIZE
    until(lambda: store.client.info()["connected_clients"] == 2)


def test_a_worker_outlives_a_broken_job_and_is_not_ready_while_its_sweeper_fails(new_fleet, store, receiver):
    fleet = new_fleet(REDIS_URL=store.url)
    fleet.both()
    for n in range(8):
        store.client.hset(f"rq:job:broken-{n}", mapping={"data": "[]", "timeout": "never", "created_at": "never"})
        store.client.rpush("rq:queue:stopline", f"broken-{n}")
    post_once(fleet, receiver)
    assert fleet.log.count("job.unknown") == 8
    until(lambda: not store.client.keys("rq:job:*"), "the jobs to be deleted")

    store.client.zadd("stopline:due", {"nonsense": 0})
    fleet.await_status("/readyz", 503)
    store.client.zrem("stopline:due", "nonsense")
    fleet.await_status("/readyz", 200)


def test_leases_are_renewed_again_after_a_fault():
    class Faulty:
        mended = threading.Event()

        def renew(self, leases):
            return ["running"] * len(leases) if self.mended.is_set() else 1 / 0

    keeper, lease = Keeper(Faulty(), vitals := Vitals()), Lease("run_1", "work")
    keeper.keep(lease)
    until(lambda: not vitals.sound)
    Faulty.mended.set()
    until(lambda: lease.renewed_at and vitals.sound)
    keeper.drop(lease)


@pytest.mark.parametrize("stopped", [["monotonic"], ["monotonic", "time"]], ids=["a laptop", "a virtual machine"])
def test_a_clock_that_stood_still_for_two_hours_dates_nothing(store, monkeypatch, stopped):
    service = opened(store)
    with monkeypatch.context() as before:  # its last word from the store came two hours ago
        told, steady, wall = service.read.now(), time.monotonic(), time.time()
        before.setattr(service.connection, "_told", (told - 7200, steady, wall - 7200 * ("time" not in stopped)))
        if "time" not in stopped:
            assert service.read.now() >= told
        service.change(partial(controls.pause, controls.Hold(), "admin", None))
    assert service.read.controls().pauses[0].at >= told


def test_the_audit_keeps_the_events_of_a_run_for_as_long_as_the_run(new_fleet, store, receiver):
    fleet = new_fleet(REDIS_URL=store.url, STOPLINE_RETENTION="1s")
    fleet.both()
    waiting = fleet.effect(url=receiver.inlet().url)
    fleet.post("/v1/pause", tool="example.com")
    post_once(fleet, receiver)

    def exported():
        return [json.loads(line)["id"] for line in fleet.get("/v1/audit").text.splitlines()]

    until(lambda: store.client.xlen("stopline:audit") == 1, exported)
    assert exported() == [event["id"] for event in fleet.events(waiting)]


def test_serve_comes_up_on_a_store_that_is_full(new_fleet, store):
    store.client.set("stopline:format", FORMAT)
    store.client.config_set("maxmemory", 1)
    (fleet := new_fleet(REDIS_URL=store.url)).serve()
    assert fleet.get("/readyz").json()["code"] == "store_full"
    until(lambda: store.client.info("commandstats").get("cmdstat_blmove", {}).get("rejected_calls"), "a refusal")
    store.client.delete(keys.WORKER_ALIVE)
    until(lambda: store.client.exists(keys.WORKER_ALIVE), "the worker to count as alive")
