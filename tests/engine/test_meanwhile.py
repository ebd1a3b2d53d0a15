"""A request is made ready while its intent is synced, and a result is stored only if it has to wait."""

import json
from itertools import count

import pytest

from jobs.model import ProviderNote
from jobs.rules.agent import steps
from jobs.rules.messages import outbox
from jobs.rules.runs import review, start
from jobs.store import keys
from jobs.store.pool import SIZE
from jobs.store.transaction import LARGE
from tests.engine.scene import ASKER, BROKEN, OK, says

HOOK = "https://n8n.example/hook"


def noting(scene, work, run_id=None):
    """Commits a record, and gives the means to get the work's result."""

    def rule(world):
        world.find(run_id or "")
        world.write("note", {"written": True})
        return world.meanwhile(work)

    return scene.store.change(rule)


def callbacks(scene):
    return [json.loads(request.body) for request in scene.requests if getattr(request, "url", "") == HOOK]


def test_the_work_is_done_once_and_before_the_commit_returns(new_scene):
    scene, tries = new_scene(), count(1)
    scene.store.renew([])  # which loads the script
    result = noting(scene, lambda: next(tries))
    assert next(tries) == 2
    assert result() == 1


def test_a_commit_that_is_sent_again_does_its_work_again(new_scene):
    scene, tries = new_scene(), count(1)
    scene.client.script_flush()
    assert noting(scene, lambda: next(tries))() == 2


def test_a_fault_in_the_work_is_no_fault_of_the_commit(new_scene):
    scene = new_scene()
    result = noting(scene, lambda: 1 / 0)
    assert scene.client.exists(keys.record("note"))
    with pytest.raises(ZeroDivisionError):
        result()


def test_work_that_needs_the_store_takes_no_second_connection_but_is_done_afterwards(new_scene):
    scene, held = new_scene(), []
    connection = scene.store.connection

    def ask():
        reply = connection.one("PING")
        held.append(SIZE - connection._pool._room.qsize())
        return reply

    assert noting(scene, ask)() == b"PONG"
    assert held == [0]


def test_a_large_runs_work_waits_until_the_connection_is_free(new_scene):
    scene, tries = new_scene(post={}), count(1)
    result = noting(scene, lambda: next(tries), scene.effects(("post", {"text": "x" * LARGE})))
    assert next(tries) == 1
    assert result() == 2


def test_a_request_that_was_made_ready_is_not_sent_if_its_commit_is_refused(new_scene):
    scene = new_scene(post={})
    run_id = scene.effects(("post", {}))
    before_the_cancel = scene.take(lane := f"{run_id} work")
    scene.review(run_id, review.cancel, ASKER)
    scene.work(lane, before_the_cancel)
    assert (scene.sent(), scene.states(run_id)) == ([], ["not_sent"])


def test_a_result_is_stored_only_once_its_first_attempt_has_failed(new_scene):
    scene = new_scene(post={})
    run_id = scene.effects(("post", {}), callback=HOOK)
    scene.go(OK)
    assert scene.run(run_id).messages[0].body is None
    scene.go(BROKEN)
    assert scene.run(run_id).messages[0].body["status"] == "completed"
    first, second = callbacks(scene)
    assert first == second and first["deliveries"] == []


def test_a_result_whose_worker_died_is_told_as_it_was_though_the_run_has_changed_since(new_scene):
    scene = new_scene()
    run_id = scene.agent()
    waiter = outbox.new_waiter(HOOK, [], None, scene.store.setup)
    scene.store.change(lambda world: start.attach(world.find(run_id), waiter, world))
    scene.go(says("Done."))
    scene.waiting.clear()
    scene.end_lease(f"{run_id} tell")
    scene.store.change(lambda world: steps.alerted(world.find(run_id), ProviderNote(code="other"), world))
    scene.go(OK, OK)
    lost, again, alerted = callbacks(scene)
    assert again == lost | {"proceed": False}
    assert (again["status"], again["output"], alerted["status"]) == ("completed", "Done.", "needs_review")


def test_a_second_waiter_is_told_of_the_first_as_it_stood_when_the_run_completed(new_scene):
    scene = new_scene(post={})
    run_id = scene.effects(("post", {}), callback="https://n8n.example/first")
    waiter = outbox.new_waiter(HOOK, [], None, scene.store.setup)
    scene.store.change(lambda world: start.attach(world.find(run_id), waiter, world))
    scene.go(OK, OK, OK)
    assert [(first["state"], first["attempts"]) for first in callbacks(scene)[0]["deliveries"]] == [("pending", 0)]
