"""The history under real processes: when its database or its copier dies, when there is none, and in a backup."""

import json
import signal
from collections import Counter

import psycopg
import pytest

from tests.operations.fleet import post_once
from tests.support.service import ADMIN_KEY
from tests.support.visitor import Visitor
from tests.support.waiting import until

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'stopline' AND wait_event_type = 'Lock'"


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query).fetchall()


def found(fleet, **query):
    return [run["id"] for run in fleet.get("/v1/runs", **query).json().get("data", [])]


def metric(fleet, name):
    return float(fleet.get("/metrics").text.partition(f"\nstopline_history_{name} ")[2].split()[0])


def doctor(fleet):
    return "\n".join(
        line for line in fleet.run("stopline doctor").stdout.splitlines() if line[9:].startswith("history")
    )


@pytest.fixture
def url(postgres):
    return postgres.new_database()


def test_nothing_is_lost_or_doubled_when_the_copier_or_postgresql_dies_in_a_copy(
    new_fleet, store, postgres, url, receiver
):
    fleet, shop = new_fleet(REDIS_URL=store.url, STOPLINE_HISTORY_URL=url), receiver.inlet()
    _, worker = fleet.both()
    sent = []

    def work():
        runs = [fleet.effect(url=shop.url, body={"order": len(sent) + n}, approval="never") for n in range(5)]
        sent.extend(fleet.reach(run, "completed")["id"] for run in runs)

    def hold_up_a_copy():
        """It has moved its cursor and written the runs, and waits to write their events."""
        until(lambda: len(found(fleet, since="2020-01-01", status="completed", limit=100)) == len(sent))
        holder = psycopg.connect(url)
        holder.execute("LOCK stopline_events IN SHARE MODE")
        work()
        until(lambda: ask(url, WAITING)[0][0])
        return holder

    work()
    with hold_up_a_copy():
        worker.kill()
        worker.wait()
    fleet.worker()
    fleet.worker()  # two copy from here on

    holder = hold_up_a_copy()
    postgres.kill()
    holder.close()
    try:
        work()
        fleet.act(fleet.effect(url=shop.url, body={}), "cancel")
        until(lambda: metric(fleet, "failing") == 1 and metric(fleet, "lag_seconds") > 0)
        refusal = fleet.get("/v1/runs", q="3")
        assert (refusal.status_code, refusal.json()["code"]) == (503, "history_unavailable")
        assert found(fleet, status="completed", limit=100) == sent[::-1]
        assert fleet.get("/readyz").status_code == 200
        assert "cannot reach its history" in Visitor(fleet, ADMIN_KEY).send("GET", "/console/runs?q=3").text
        assert "The worker cannot copy to it" in (findings := doctor(fleet))
    finally:
        postgres.start()

    until(lambda: (metric(fleet, "failing"), metric(fleet, "lag_seconds")) == (0, 0))
    audited = Counter(event["id"] for event in fleet.audit())
    until(lambda: Counter(name for (name,) in ask(url, "SELECT id FROM stopline_events")) == audited)
    applied = ask(url, "SELECT run_id FROM stopline_effects WHERE state = 'applied'")
    assert sorted(run_id for (run_id,) in applied) == sent
    assert sorted(body["order"] for body in shop.bodies) == list(range(20))
    assert found(fleet, q="17") == [sent[17]]
    assert doctor(fleet).startswith("ok")
    assert postgres.password not in fleet.log + findings + refusal.text
    assert "Traceback" not in fleet.log


def test_a_database_that_hangs_holds_up_no_send_no_stop_and_no_shutdown(new_fleet, store, postgres, url, receiver):
    fleet = new_fleet(REDIS_URL=store.url, STOPLINE_HISTORY_URL=url)
    _, worker = fleet.both()
    first = post_once(fleet, receiver)
    until(lambda: found(fleet, q="hello"))
    postgres.signal(signal.SIGSTOP)
    try:
        second = post_once(fleet, receiver)
        assert fleet.act(fleet.effect(url=receiver.inlet().url, body={}), "cancel")["status"] == "stopped"
        assert fleet.get("/v1/runs", q="hello").status_code == 503
        worker.terminate()
        assert worker.wait(30) == 0
    finally:
        postgres.signal(signal.SIGCONT)
    fleet.worker()
    until(lambda: found(fleet, q="hello") == [second["id"], first["id"]])


def test_without_a_history_all_else_works_and_one_that_is_added_takes_in_the_stored_runs(
    new_fleet, store, url, receiver
):
    fleet = new_fleet(REDIS_URL=store.url)
    processes = fleet.both()
    run = post_once(fleet, receiver)
    assert found(fleet) == found(fleet, key="admin") == found(fleet, q=run["url"]) == [run["id"]]
    refusal = fleet.get("/v1/runs", q="hello")
    assert (refusal.status_code, "set history.url" in refusal.json()["detail"]) == (409, True)
    page = Visitor(fleet, ADMIN_KEY).send("GET", "/console/runs").text
    assert ("set history.url" in page, run["id"] in page) == (True, True)
    assert "stopline_history" not in fleet.get("/metrics").text
    assert doctor(fleet).startswith("off")
    assert not list(fleet.folder.rglob("history.sqlite"))

    for process in processes:
        process.terminate()
        process.wait(60)
    fleet.variables["STOPLINE_HISTORY_URL"] = url
    fleet.both()
    until(lambda: found(fleet, q="hello") == [run["id"]])


def test_doctor_names_a_keep_in_minutes_and_a_user_who_may_not_make_tables(new_fleet, store, postgres, url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            f"CREATE USER guest PASSWORD '{postgres.password}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC"
        )
    as_guest = url.replace("//stopline:", "//guest:")
    findings = doctor(new_fleet({"history": {"keep": "12m"}}, REDIS_URL=store.url, STOPLINE_HISTORY_URL=as_guest))
    assert ("only 12 minutes" in findings, "ALTER DATABASE" in findings) == (True, True)


def test_a_backup_moves_the_older_runs_from_sqlite_to_postgresql(new_fleet, url, receiver):
    config = {"retention": 1, "history": {"keep": "1h"}}
    original = new_fleet(config)
    original.serve()
    old = post_once(original, receiver)
    waiting = original.effect(url=receiver.inlet().url, body={"text": "Hello again"})
    before, events = original.when(old, lambda now: now["warnings"]), original.events(old)
    assert "Wrote 1 run, and 1 that only the history has," in original.run("stopline backup all.jsonl").stdout
    file = original.folder / "all.jsonl"

    moved = new_fleet(config, STOPLINE_HISTORY_URL=url)
    lines = file.read_text().splitlines(keepends=True)
    (moved.folder / "cut.jsonl").write_text("".join(line for line in lines if "kept" not in list(json.loads(line))[:1]))
    assert "not a whole Stopline backup" in moved.run("stopline restore cut.jsonl").stderr
    assert "Added 1 older run to the history" in moved.run(f"stopline restore {file}").stdout
    moved.serve()
    assert (moved.read(old) | {"url": None}, moved.events(old)) == (before | {"url": None}, events)
    until(lambda: found(moved, q="hello") == [waiting["id"], old["id"]])
    assert "Added 0 runs to the history in PostgreSQL" in moved.run(f"stopline restore --history-only {file}").stdout
