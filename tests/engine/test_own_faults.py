"""Faults in Stopline's own code, put there on purpose, under the real runner."""

import pytest

from jobs.rules.effects import gate
from jobs.rules.reports import run_object
from jobs.store import keys
from tests.engine.scene import OK


def broken(*_):
    raise KeyError("a bug")


def test_a_success_is_recorded_although_the_next_intent_cannot_be(new_scene, monkeypatch):
    run = (scene := new_scene(post={})).effects(("post", {"n": 1}), ("post", {"n": 2}))
    scene.go()
    monkeypatch.setattr(gate, "open_for", broken)
    scene.go(OK)
    assert (scene.run(run).stop.reason, scene.states(run), scene.sent()) == (
        "internal_error",
        ["applied", "planned"],
        ["post"],
    )


def test_a_message_that_cannot_be_written_fails_alone_and_once(new_scene, monkeypatch):
    run_id = (scene := new_scene(post={})).effects(("post", {}), callback="https://n8n.example/hook")
    monkeypatch.setattr(run_object, "_effect", broken)
    scene.go(OK, within=100_000)
    run = scene.run(run_id)
    assert (run.status, [(m.state, m.attempts) for m in run.messages]) == ("completed", [("undelivered", 1)])
    assert "could not write it (KeyError)" in run.messages[0].error


@pytest.mark.parametrize("full", [False, True])
def test_an_outcome_whose_intent_a_failover_has_lost_is_not_recorded(new_scene, full):
    run_id = (scene := new_scene(post={})).effects(("post", {}))
    before = scene.client.dump(keys.run(run_id))
    scene.go()
    scene.client.restore(keys.run(run_id), 0, before, replace=True)
    scene.runner.draining.set()
    scene.client.config_set("maxmemory", int(full))
    try:
        scene.waiting.pop().answer(OK)
    finally:
        scene.client.config_set("maxmemory", 0)
    assert (scene.states(run_id), scene.run(run_id).faults) == (["ready"], 0)
