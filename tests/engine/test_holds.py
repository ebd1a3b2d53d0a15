"""A hold keeps workers from a run for as long as a change needs, and not for long after its holder has died."""

from jobs.rules.runs import review
from jobs.store import keys
from jobs.store.holds import Holds
from tests.engine.scene import ASKER, OK
from tests.support.waiting import until


def test_a_run_goes_on_once_a_dead_holders_time_is_up(new_scene):
    scene = new_scene(post={})
    run_id = scene.effects(("post", {}))
    Holds(scene.store.connection).take([run_id], from_others=False)
    assert scene.client.pttl(keys.hold(run_id)) <= 2000
    scene.go(OK)
    assert scene.states(run_id) == ["applied"]


def test_a_cancel_that_outlasts_its_hold_takes_a_longer_one(new_scene):
    scene = new_scene(post={})
    run_id, lives = scene.effects(("post", {"n": 1}), ("post", {"n": 2})), []

    def slow_cancel(world):
        lives.append(scene.client.pttl(keys.hold(run_id)))
        run = world.find(run_id)
        if len(lives) == 1:
            until(lambda: not scene.client.exists(keys.hold(run_id)), "the hold to run out")
            scene.go()
        review.cancel(run, ASKER, world)

    scene.store.change(slow_cancel, first=run_id)
    scene.go(OK)
    assert lives[0] <= 2000 < lives[1]
    assert scene.states(run_id) == ["applied", "not_sent"]
