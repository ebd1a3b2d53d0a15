"""A busy worker records the last messages of several runs in one commit."""

from functools import partial
from types import SimpleNamespace

import pytest

from jobs.rules.messages import outbox, retries
from jobs.rules.runs import retention, start
from jobs.store import keys
from jobs.worker import gathering
from tests.engine.scene import OK


@pytest.fixture
def scene(new_scene):
    """Three runs that have completed, each with its callback under way."""
    scene = new_scene(post={})
    scene.ids = [scene.effects(("post", {"n": n}), callback=f"https://n8n.example/hook{n}") for n in range(3)]
    scene.go()
    for waiting in [scene.waiting.pop(0) for _ in scene.ids]:
        waiting.answer(OK)
    return scene


def answer_together(scene, monkeypatch, meanwhile=lambda: None):
    """The second and the third are answered while the first waits for others. Gives the number of commits."""
    first, *others = [scene.waiting.pop(0) for _ in scene.ids]
    script, commits = scene.store.connection.script, []

    def counted(name, *arguments, **options):
        commits.extend([answer] if (answer := script(name, *arguments, **options)) == 1 and name == "commit" else [])
        return answer

    def while_waiting(_):
        monkeypatch.setattr(gathering, "time", SimpleNamespace(sleep=lambda _: None))
        for waiting in others:
            waiting.job.parent = first.job
            waiting.answer(OK)
        meanwhile()
        scene.store.connection.script = counted

    monkeypatch.setattr(gathering, "time", SimpleNamespace(sleep=while_waiting))
    monkeypatch.setattr(type(scene.runner._keeper), "__len__", lambda _: 3)
    first.answer(OK)
    return len(commits)


def deliveries(scene):
    return [[(message.state, message.attempts) for message in scene.run(run_id).messages] for run_id in scene.ids]


def test_they_take_one_commit_and_leave_nothing_behind(scene, monkeypatch):
    assert answer_together(scene, monkeypatch) == 1
    assert deliveries(scene) == [[("delivered", 1)]] * 3
    assert (scene.client.zcard(keys.DUE), scene.client.zcard(keys.CLOSED)) == (0, 3)


def test_a_caller_who_comes_to_one_meanwhile_is_called_back_and_nobody_twice(scene, monkeypatch):
    waiter = outbox.new_waiter("https://n8n.example/late", [], None, scene.store.setup)
    attach = partial(scene.store.change, lambda world: start.attach(world.find(scene.ids[1]), waiter, world))
    answer_together(scene, monkeypatch, attach)
    scene.go(OK)
    assert deliveries(scene) == [[("delivered", 1)], [("delivered", 1)] * 2, [("delivered", 1)]]
    assert scene.sent()[3:] == ["hook0", "hook1", "hook2", "late"]


def test_a_fault_in_one_is_no_others(scene, monkeypatch):
    record = retries.record

    def broken(run, *arguments):
        return record(run, *arguments) if run.id != scene.ids[0] else {}["a bug"]

    monkeypatch.setattr(retries, "record", broken)
    answer_together(scene, monkeypatch)
    assert deliveries(scene) == [[("pending", 1)], [("delivered", 1)], [("delivered", 1)]]
    assert [scene.run(run_id).faults for run_id in scene.ids] == [1, 0, 0]


def test_a_run_that_cannot_even_be_saved_holds_up_no_other(scene, monkeypatch):
    closed_at = retention.closed_at
    monkeypatch.setattr(retention, "closed_at", lambda run: closed_at(run) if run.id != scene.ids[1] else {}["a bug"])
    answer_together(scene, monkeypatch)
    assert deliveries(scene) == [[("delivered", 1)], [("pending", 1)], [("delivered", 1)]]
    assert [scene.run(run_id).faults for run_id in scene.ids] == [0, 0, 0]


def test_a_full_store_still_takes_them(scene, monkeypatch):
    try:
        answer_together(scene, monkeypatch, lambda: scene.client.config_set("maxmemory", 1))
    finally:
        scene.client.config_set("maxmemory", 0)
    assert deliveries(scene) == [[("delivered", 1)]] * 3
