"""The Procfile's web process and workers on an external store, while things go wrong."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from stopline.demo.provider import Turn, say
from tests.operations.fleet import Fleet, post_once, status_of
from tests.support.processes import Server
from tests.support.receiver import Held, Receiver
from tests.support.waiting import until


@pytest.fixture(scope="module")
def shared(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("processes")
    server = Server(folder / "store")
    with closing(Fleet(folder, {"provider": provider.settings}, REDIS_URL=server.url)) as fleet:
        fleet.server, fleet.the_web, fleet.the_worker = server, None, None
        yield fleet
    server.kill()
    assert "Traceback" not in fleet.log, fleet.log


@pytest.fixture
def fleet(shared):
    """With whatever the last test stopped running again."""
    for name, start in (("the_web", shared.web), ("the_worker", shared.worker)):
        if getattr(shared, name) is None or getattr(shared, name).poll() is not None:
            setattr(shared, name, start())
    return shared


def stop(process):
    process.terminate()
    assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("command", "missing"),
    [("web", "REDIS_URL"), ("web", "STOPLINE_API_KEY"), ("worker", "STOPLINE_SECRET")],
)
def test_a_missing_variable_is_named(new_fleet, command, missing):
    refused = new_fleet(REDIS_URL="redis://127.0.0.1:9").run(f"stopline {command}", **{missing: None})
    assert refused.returncode == 1
    assert missing in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_store_that_is_down_gives_503_and_a_worker_rides_it_out(fleet, receiver):
    in_flight, refused, caller = receiver.inlet(held := Held()), receiver.inlet(), receiver.inlet()
    run = fleet.effect(url=in_flight.url, body={}, approval="never", callback_url=caller.url)
    request = {"idempotency_key": "during-the-outage", "url": refused.url, "body": {}, "approval": "never"}
    in_flight.wait()
    lease_ends = fleet.server.client.zscore("stopline:due", f"{run['id']} work")

    fleet.server.kill()
    held.release()
    answers = [fleet.post("/v1/effects", **request) for _ in range(6)]
    assert {(answer.status_code, answer.json()["code"]) for answer in answers} == {(503, "store_unavailable")}
    assert answers[0].headers["Retry-After"]
    assert (status_of(fleet, "/healthz"), status_of(fleet, "/readyz")) == (200, 503)
    fleet.server.start()

    assert fleet.server.client.time()[0] > lease_ends, "the outage must outlast the lease"
    assert (caller.wait().json["status"], len(in_flight.got)) == ("completed", 1)
    assert fleet.the_worker.poll() is None
    fleet.reach(fleet.start("/v1/effects", **request), "completed")
    assert len(refused.got) == 1


def test_processes_that_start_before_their_store_say_so_and_wait(new_fleet, store, receiver):
    store.kill()
    early = new_fleet(REDIS_URL=store.url)
    early.spawn("stopline worker")
    early.web()
    until(lambda: "store.away" in early.log and "REDIS_URL" in early.log, lambda: early.log)
    store.start()
    early.await_status("/readyz", 200)
    post_once(early, receiver)


def test_sigterm_lets_a_send_land_and_takes_nothing_new(fleet, receiver):
    first, second = receiver.inlet(held := Held()), receiver.inlet()
    run = fleet.effect(steps=[{"url": inlet.url, "body": {}, "approval": "never"} for inlet in (first, second)])
    first.wait()

    fleet.the_worker.terminate()
    fleet.await_status("/readyz", 503)
    assert fleet.the_worker.poll() is None
    held.release()
    assert fleet.the_worker.wait(60) == 0
    assert [effect["state"] for effect in fleet.read(run)["effects"]] == ["applied", "ready"]

    fleet.the_worker = fleet.worker()
    fleet.reach(run, "completed")
    assert (len(first.got), len(second.got)) == (1, 1)


def test_sigterm_lets_the_web_process_answer_a_caller_that_waits(fleet, receiver):
    target = receiver.inlet(held := Held())
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(fleet.effect, url=target.url, body={}, approval="never", wait=25)
        target.wait()
        fleet.the_web.terminate()
        fleet.await_status("/healthz", None)
        held.release()
        assert answer.result()["status"] == "completed"
    assert fleet.the_web.wait(60) == 0


def test_another_worker_takes_over_from_one_that_dies(fleet, receiver, provider):
    thought, blind, deduplicating = threading.Event(), receiver.inlet(held := Held()), receiver.inlet(held)
    script = provider.script(Turn([say("Done.")], ready=thought.is_set))
    agent = fleet.agent(script)
    doubtful = fleet.effect(url=blind.url, body={}, approval="never", timeout=120)
    resent = fleet.effect(url=deduplicating.url, body={}, approval="never", timeout=120, receiver_dedupes=True)
    until(lambda: blind.got and deduplicating.got and fleet.read(agent)["provider"]["response_id"])

    dying, fleet.the_worker = fleet.the_worker, fleet.worker()
    dying.kill()
    dying.wait()
    held.release()
    thought.set()

    assert (fleet.settled(agent)["output"], len(script.requests)) == ("Done.", 1)
    assert (fleet.settled(doubtful)["stop_reason"], len(blind.got)) == ("outcome_unknown", 1)
    assert fleet.settled(resent)["status"] == "completed"
    assert [request.headers["idempotency-key"] for request in deduplicating.got] == [resent["effects"][0]["id"]] * 2


def test_a_stock_rq_worker_completes_runs(fleet, receiver):
    stop(fleet.the_worker)
    stock = fleet.spawn(f"rq worker stopline --serializer json --url {fleet.server.url}")
    post_once(fleet, receiver)

    fleet.the_worker = fleet.worker()
    target = receiver.inlet()
    for run in [fleet.effect(url=target.url, body={"n": n}, approval="never") for n in range(6)]:
        fleet.reach(run, "completed")
    assert sorted(body["n"] for body in target.bodies) == list(range(6))
    os.killpg(stock.pid, signal.SIGKILL)  # its own shutdown can hang for a minute


def test_sends_stuck_on_one_host_hold_up_nothing_else(fleet, receiver, cleanup):
    slow = cleanup.enter_context(closing(Receiver())).inlet(held := Held())
    cleanup.callback(held.release)
    caller = receiver.inlet()
    stuck = [fleet.effect(url=slow.url, body={"n": n}, approval="never", timeout=300) for n in range(150)]
    last = fleet.effect(url=slow.url, body={"n": 150}, approval="never", callback_url=caller.url)
    slow.wait(16)

    post_once(fleet, receiver)
    assert fleet.act(last, "cancel")["status"] == "stopped"
    assert caller.wait().json["stop_reason"] == "cancelled"
    assert len(slow.got) == 16

    held.release()
    assert {fleet.settled(run)["status"] for run in stuck} == {"completed"}
    assert sorted(body["n"] for body in slow.bodies) == list(range(150))


@pytest.mark.parametrize("modules", ["stopline.cli, stopline.worker", "stopline.wsgi"])
def test_what_nobody_has_set_up_is_not_loaded(modules):
    optional = "alembic genai_prices jsonschema jwt markdown_it nh3 psycopg regex rich slack_sdk sqlalchemy"
    optional += " stopline.demo.screen stopline.demo.tour"
    check = f"import sys, {modules}; print(sorted(set({optional!r}.split()) & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "[]\n"
