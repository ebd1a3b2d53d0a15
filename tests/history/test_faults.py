"""The copy off its straight path, and keeping. tests/operations/test_history.py repeats these on PostgreSQL."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from jobs.history import backup, writing
from jobs.history.copier import Copier
from jobs.history.history import History
from jobs.rules.runs import blanking
from jobs.store import backup as backups
from jobs.store import keys
from tests.engine.scene import OK
from tests.support.waiting import until


def copied(desk):
    return Counter(json.loads(row["data"])["id"] for row in desk.rows("events"))


def audited(desk):
    return Counter(event["id"] for event in desk.store.read.audit("0-0", 10_000)[0])


def test_a_first_copy_takes_in_what_was_stored_and_goes_on_after_each_death(desk, monkeypatch):
    monkeypatch.setattr("jobs.history.copier._COMMITS", 7)
    monkeypatch.setattr("jobs.history.copier._BYTES", 1500)
    made = [desk.send({"n": n}) for n in range(12)]
    desk.store.change(lambda world: world.audit({"type": "settings.changed", "workspace": "acme"}))
    more, deaths = True, 0
    while more:
        with monkeypatch.context() as dying:
            dying.setattr(writing, "save_loose_events", lambda *_: 1 / 0)  # the runs are written by then
            with pytest.raises(ZeroDivisionError):
                Copier(desk.store, desk.history).copy()
        more, deaths = Copier(desk.store, desk.history).copy() and copied(desk) != audited(desk), deaths + 1
    desk.copy()
    assert deaths > 4
    assert (desk.find(status="completed"), copied(desk)) == (made[::-1], audited(desk))
    assert [row["workspace"] for row in desk.rows("events") if row["run_id"] is None] == ["acme"]


def test_a_slow_copier_does_not_write_over_what_another_has_copied_since(desk, monkeypatch):
    run_id, load = desk.begin(), desk.store.trail.load

    def overtaken(run_ids):
        stale = list(load(run_ids))
        monkeypatch.undo()
        desk.go(OK)
        Copier(desk.store, desk.history).copy()
        return stale

    monkeypatch.setattr(desk.store.trail, "load", overtaken)
    assert desk.copier.copy()
    assert (desk.find(status="completed"), copied(desk)) == ([run_id], audited(desk))


def test_a_run_on_its_way_is_copied_when_it_ends_or_has_rested(desk):
    desk.copier = Copier(desk.store, desk.history, rest=3600)
    quick = desk.begin()
    desk.copy()
    assert (desk.find(), desk.copier.is_idle()) == ([], False)
    desk.go(OK)
    desk.copy()
    assert (desk.find(status="completed"), desk.copier.is_idle()) == ([quick], True)
    slow = desk.begin()
    assert not desk.copier.is_idle()
    desk.copy()
    desk.copier = Copier(desk.store, desk.history, rest=0.01)
    until(lambda: desk.copy() or desk.find(status="queued") == [slow])


def test_a_first_copy_takes_in_a_run_that_an_earlier_release_trimmed_from_the_audit(desk):
    desk.now -= 1000
    old = desk.begin(tool="pay")
    desk.client.xtrim(keys.AUDIT, maxlen=0, approximate=False)
    desk.now += 1000
    new = desk.over()
    desk.copy()
    assert desk.find() == [new, old]


def test_a_long_batch_rests_while_it_runs_and_is_copied_as_soon_as_it_ends(desk, monkeypatch):
    monkeypatch.setattr("jobs.history.copier._LARGE", 10)
    desk.batch("refund", [{"n": n} for n in range(3)])
    desk.go(OK)
    desk.copy()
    before = desk.rows("effects")
    desk.go(OK)
    other = desk.over()
    desk.copy()
    assert (desk.rows("effects")[:3], desk.find()[0]) == (before, other)
    desk.go(OK)
    desk.copy()
    assert ([row["state"] for row in desk.rows("effects")[:3]], copied(desk)) == (["applied"] * 3, audited(desk))


def test_a_restored_store_is_followed_and_the_events_that_it_lost_are_kept_until_an_erasure(desk):
    run_id = desk.begin({"n": 1}, tool="pay")
    desk.go()
    lines = list(backups.dump(desk.store))
    desk.approve(run_id, comment="after the backup")
    desk.go(OK)
    later = desk.send({"n": 2})
    desk.copy()
    desk.client.flushall()
    desk.now += 1
    backups.restore(desk.store, lambda: lines)
    desk.copy()

    assert (desk.find(status="needs_review"), desk.find(status="completed")) == ([run_id], [later])
    kinds = Counter(event["type"] for event in desk.history.ask(lambda view: view.events(run_id)))
    assert (kinds["run.created"], kinds["effect.applied"], kinds["effect.unknown"]) == (1, 1, 1)
    desk.store.change(lambda world: (setattr(run := world.find(run_id), "erased_at", 1e9), run.log("run.erased")))
    desk.copy()
    assert "after the backup" not in str(desk.rows("events") + desk.rows("votes") + desk.rows("decisions"))


def test_a_store_that_was_set_back_is_copied_anew(desk):
    run_id = desk.begin()
    desk.copy()
    before = {key: desk.client.dump(key) for key in desk.client.scan_iter()}
    desk.go(OK)
    desk.copy()
    desk.client.flushall()
    for key, value in before.items():
        desk.client.restore(key, 0, value)
    desk.copy()
    assert desk.find(status="queued") == [run_id]


def test_one_unreadable_run_holds_up_no_other(desk):
    broken, sound = desk.begin(), desk.begin()
    desk.client.hset(keys.run(broken), "head", "{")
    desk.copy()
    assert desk.find() == [sound]


def test_keep_removes_what_is_over_and_what_the_store_has_lost_but_nothing_that_waits(desk):
    desk.keep(100)
    waiting, lost = desk.begin({"t": "waits"}, tool="pay"), desk.begin({"t": "lost"}, tool="pay")
    desk.send({"t": "over"})
    desk.store.change(lambda world: world.audit({"type": "settings.changed"}))
    desk.copy()
    desk.client.delete(keys.run(lost))
    desk.now += 90
    desk.purge()
    assert len(desk.find()) == 3
    desk.now += 20
    desk.purge()
    assert desk.find() == [waiting]
    assert {row["run_id"] for name in ("effects", "decisions", "events") for row in desk.rows(name)} == {waiting}
    assert {row["place"] for row in desk.rows("terms")} == {desk.rows("runs")[0]["place"]}


def test_the_store_keeps_what_is_not_copied_yet_but_never_beyond_keep(desk):
    desk.keep(100, 1000)
    first = desk.send()
    desk.now += 200
    desk.store.purge(100)
    assert desk.store.read.has(first)
    desk.copy()

    desk.now += 1
    desk.store.change(lambda world: world.find(first).log("review.deliver", by="k"))
    desk.store.purge(100)
    assert desk.store.read.has(first)
    desk.now += 1
    desk.copy()
    desk.store.purge(100)
    assert not desk.store.read.has(first)
    assert desk.history.ask(lambda view: view.events(first))[-1]["type"] == "review.deliver"

    second = desk.send()
    desk.now += 1001
    desk.store.purge(100)
    assert not desk.store.read.has(second)


def test_with_the_usual_keep_the_store_does_not_wait_for_the_copy(desk):
    desk.keep(100)
    run_id = desk.send()
    desk.now += 101
    desk.store.purge(100)
    assert not desk.store.read.has(run_id)


def test_a_backup_moves_older_runs_to_another_history_and_brings_no_erased_words_back(desk, tmp_path):
    older, erased, stored = (desk.send({"price": 19.5, "name": name}) for name in ("Ada", "Bo", "Cy"))
    desk.store.change(lambda world: world.audit({"type": "settings.changed"}))
    desk.copy()
    entries, other = list(backup.dump(desk.history, {stored})), History(f"sqlite:///{tmp_path}/other.sqlite")
    assert [backup.restore(other, entries), backup.restore(other, entries)] == [2, 0]
    assert list(backup.dump(other, set())) == entries
    assert [entry["kept"]["id"] if "kept" in entry else None for entry in entries] == [older, erased, None]

    def erase(run, events):
        run.erased_at = time.time()
        return [blanking.event(event) for event in events]

    assert desk.history.rewrite([erased], erase) == [erased]
    assert (backup.restore(desk.history, entries), desk.find("Bo"), desk.find("Ada")) == (0, [], [older])
    other.database.close()


def test_a_file_that_is_deleted_is_made_again(desk):
    if not desk.history.file:
        pytest.skip("PostgreSQL has no such file")
    run_id = desk.send()
    desk.copy()
    for path in Path(desk.history.file).parent.glob("history.sqlite*"):
        path.unlink()
    desk.copy()
    fresh = History(desk.url)
    assert [run.id for run in fresh.ask(lambda view: view.runs([run_id]))] == [run_id]
    fresh.database.close()
