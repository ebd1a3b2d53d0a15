"""Effects and repairs that meet a late answer, a change of settings or a request that cannot be met."""

from dataclasses import replace
from functools import partial

import pytest

from connectors.common.problem import Problem
from connectors.http.exchange import Reply
from jobs.model import Limits, Subscription
from jobs.rules import budgets, controls
from jobs.rules.effects import gate, outcomes, verdicts
from jobs.rules.effects.decide import locate
from jobs.rules.messages import outbox
from jobs.rules.reports import approval_view
from jobs.rules.runs import review, start
from jobs.store import backup, keys, upgrade
from tests.engine.scene import ASKER, BROKEN, OK, REFUSED, setup_of

POST, KEYED = ("post", {"order": "A"}), {"dedupe_key": "{{order}}"}
ANA, BEN = "ana@example.com", "ben@example.com"


def refusal(action, *arguments, **fields):
    with pytest.raises(Problem) as raised:
        action(*arguments, **fields)
    return raised.value.code


def lose_worker(scene):
    """Gives the request that it had out, whose answer may still come."""
    (waiting,), scene.waiting = scene.waiting, []
    scene.end_lease(waiting.lane)
    scene.go()
    return waiting


def test_a_cancelled_lookup_whose_tool_has_become_a_write_is_in_doubt(new_scene):
    run = (scene := new_scene(post={"read_only": True})).effects(POST)
    scene.go(BROKEN, within=0)
    scene.restart(setup_of(post={}))
    scene.review(run, review.cancel, ASKER)
    assert (scene.states(run), "Nothing was sent" in scene.described(run).summary) == (["unknown"], False)


@pytest.mark.parametrize(
    "after",
    [{"url": "https://other.example/post"}, {"verify": None}, {"verify": {"url": "https://shop.example/{{absent}}"}}],
    ids=str,
)
def test_no_probe_is_made_of_a_changed_tool_or_without_its_values(new_scene, after):
    tool = {"verify": {"url": "https://shop.example/probe"}}
    run = (scene := new_scene(post=tool)).effects(POST)
    scene.go()
    scene.restart(setup_of(post=tool | after))
    scene.go(BROKEN)
    assert (scene.described(run).stop_reason, scene.sent()) == ("outcome_unknown", ["post"])


def test_a_probes_own_conditions_decide(new_scene):
    probe = {"url": "https://shop.example/probe", "applied_when": [{"field": "state", "value": "paid"}]}
    run = (scene := new_scene(post={"verify": probe})).effects(POST)
    scene.go(BROKEN, OK, Reply(True, 200, text='{"state": "paid", "disputed": false}'))
    assert (scene.states(run), scene.sent()) == (["applied"], ["post", "probe", "probe"])


@pytest.mark.parametrize(
    ("before", "after"), [("never", "always"), ({"approvers": [ANA]}, {"approvers": [BEN]})], ids=["asks", "others"]
)
def test_a_resend_that_would_need_a_new_yes_is_left_in_doubt(new_scene, before, after):
    run = (scene := new_scene(post={"approval": before, "receiver_dedupes": True})).effects(POST)
    if before != "never":
        scene.approve(run, ANA)
    scene.go(BROKEN, within=0)
    scene.restart(setup_of(post={"approval": after, "receiver_dedupes": True}))
    scene.go()
    assert (scene.states(run), scene.sent()) == (["unknown"], ["post"])


def test_an_effect_waits_for_a_business_key_that_its_tool_has_only_now(new_scene):
    scene = new_scene(post={})
    first, second = scene.effects(POST), scene.effects(POST)
    scene.restart(setup_of(post=KEYED))
    scene.go()
    assert (scene.states(first), scene.states(second)) == (["sending"], ["planned"])
    scene.go(OK)
    assert (scene.states(second), scene.sent()) == (["duplicate"], ["post"])


@pytest.mark.parametrize("second_went", [False, True])
def test_a_late_success_takes_its_business_key_back_unless_another_has_used_it(new_scene, second_went):
    first = (scene := new_scene(post=KEYED)).effects(POST)
    scene.go()
    late = lose_worker(scene)
    scene.review(first, review.reconcile, scene.run(first).effects[0].id, False, None, ASKER)
    scene.review(first, review.cancel, ASKER)
    second = scene.effects(POST)
    if second_went:
        scene.go(OK)
    late.answer(OK)
    scene.go()
    holder = scene.run(second if second_went else first).effects[0].id
    assert scene.states(first) + scene.states(second) == ["applied", "applied" if second_went else "not_sent"]
    assert scene.run(scene.effects(POST)).effects[0].duplicate_of == holder


def test_an_outcome_counts_once_and_the_gate_takes_no_effect_out_of_turn(new_scene):
    run_id = (scene := new_scene(post={})).effects(POST)
    scene.go(REFUSED)

    def again(world):
        run = world.find(run_id)
        outcomes.record(run, run.effects[0], 1, verdicts.Result("applied"), None, world)
        with pytest.raises(ValueError, match="out of turn"):
            gate.open_for(run, run.effects[0], world)

    scene.store.change(again)
    assert scene.states(run_id) == ["failed"]


def test_fixed_steps_stop_at_the_cap_on_a_runs_size(new_scene, monkeypatch):
    monkeypatch.setattr(budgets, "MAX_RECEIVED_BYTES", 10)
    run = (scene := new_scene(post={})).effects(*[("post", {"n": n}) for n in range(3)])
    scene.go(OK, OK)
    assert (scene.described(run).stop_reason, scene.described(run).next_actions) == ("step_budget", ["retry", "cancel"])


def test_a_lane_keeps_its_place_at_a_busy_host_whatever_else_happens_to_its_run(new_scene):
    scene = new_scene(post={})
    scene.runner.host_limits._slots, scene.runner.host_limits.serve = 1, lambda lines: None
    runs = [scene.effects(("post", {"n": n})) for n in range(3)]
    scene.go()
    (line,) = scene.client.zrange(keys.LINES, 0, -1)
    waiter = outbox.new_waiter("https://n8n.example/hook", [], None, scene.store.setup)
    scene.review(runs[1], review.deliver_again, waiter)
    assert scene.client.zrange(keys.line(line.decode()), 0, -1) == [f"{run} work".encode() for run in runs[1:]]
    assert scene.due() == []
    scene.review(runs[1], review.cancel, ASKER)
    assert scene.client.zcard(keys.line(line.decode())) == 1


def test_a_quorum_that_is_out_of_reach_is_a_warning(new_scene):
    scene = new_scene(approvers=[ANA, BEN], post={"approval": {"quorum": 2}})
    run = scene.effects(POST)
    scene.restart(setup_of(approvers=[ANA], post={"approval": {"quorum": 2}}))
    upgrade.follow_settings(scene.store, lambda: False)
    assert "a quorum of 2 needs at least 2 approvers" in scene.described(run).warnings[-1]


def test_a_vote_that_cannot_be_taken_says_why_and_changes_nothing(new_scene):
    run = (scene := new_scene(post={"approval": "always", **KEYED})).effects(POST)
    assert refusal(locate, "apr_none_1", scene.run) == "approval_not_found"
    assert refusal(scene.approve, run, comment="x" * 2001) == "invalid_field"
    assert refusal(scene.approve, run, arguments={"order": " "}) == "invalid_edit"
    assert scene.run(run).effects[0].approval.votes == []


def test_a_repair_that_does_not_fit_the_run_says_why(new_scene):
    run = (scene := new_scene(post={})).effects(POST, ("post", {"order": "B"}))
    scene.go(OK, BROKEN)
    done, doubt = (effect.id for effect in scene.run(run).effects)
    assert refusal(scene.review, run, review.reconcile, "eff_none", True, None, ASKER) == "effect_not_found"
    assert refusal(scene.review, run, review.reconcile, done, True, None, ASKER) == "cannot_reconcile"
    scene.review(run, review.reconcile, doubt, False, None, ASKER)
    assert refusal(scene.review, run, review.resume, ASKER, Limits(max_steps=9)) == "invalid_field"
    assert refusal(scene.review, run, review.retry, ASKER, "Be brief.", None) == "invalid_field"


def test_a_second_retry_waits_on_the_first_and_its_undo_reaches_every_copy(new_scene):
    scene = new_scene(post={"undo": {"url": "https://shop.example/undo"}}, note={})
    run = scene.effects(("note", {}), POST, ("post", {"order": "B"}))
    scene.go(OK, OK, REFUSED)
    child = scene.review(run, review.retry, ASKER, None, None)
    waiter = outbox.new_waiter("https://n8n.example/hook", [], None, scene.store.setup)
    assert scene.review(run, review.retry, replace(ASKER, waiter=waiter), None, None) == child
    scene.go(REFUSED, OK)
    scene.review(child, review.undo, ASKER)
    scene.go(OK)
    assert scene.sent()[-2:] == ["hook", "undo"]
    assert [effect.state for effect in scene.run(child).earlier] == scene.states(run)[:2] == ["applied", "undone"]


def test_waiters_and_subscriptions_have_a_limit(new_scene, monkeypatch):
    monkeypatch.setattr(start, "MAX_WAITERS", 1)
    monkeypatch.setattr(controls, "MAX_SUBSCRIPTIONS", 1)
    run = (scene := new_scene(post={"approval": "always"})).effects(POST)
    first, second = (outbox.new_waiter(f"https://n8n.example/{n}", [], None, scene.store.setup) for n in (1, 2))
    scene.review(run, review.deliver_again, first)
    assert refusal(scene.review, run, review.deliver_again, second) == "too_many_waiters"
    subscribe = [partial(controls.subscribe, Subscription(waiter=waiter, key_name="k")) for waiter in (first, second)]
    scene.store.change(subscribe[0])
    assert refusal(scene.store.change, subscribe[1]) == "too_many_subscriptions"


@pytest.mark.parametrize(
    ("paused", "held"), [("xn--mnchen-3ya.example", True), ("MÜNCHEN.example.", True), ("a..example", False)]
)
def test_a_host_is_paused_however_it_is_spelt(new_scene, paused, held):
    scene = new_scene(post={"url": "https://münchen.example/post"})
    scene.store.change(partial(controls.pause, controls.Hold(paused), "admin", None))
    assert (scene.run(scene.effects(POST)).status == "paused") == held


def test_a_late_refusal_settles_the_doubt(new_scene):
    run = (scene := new_scene(post={})).effects(POST)
    scene.go()
    lose_worker(scene).answer(REFUSED)
    assert scene.states(run) == ["failed"]


def test_a_stable_tool_that_repeats_itself_stops_nothing(new_scene):
    run = (scene := new_scene(post={"read_only": True, "stable": True})).effects(POST, POST)
    scene.go(OK, OK)
    assert scene.described(run).status == "completed"


def test_a_key_of_format_1_whose_run_is_gone_still_stops_a_duplicate(new_scene):
    first = (scene := new_scene(post=KEYED)).effects(POST)
    scene.go(OK)
    name = scene.run(first).effects[0].business_key
    scene.store.change(lambda world: world.write(name, world.read(name) | {"tool": None}))
    scene.client.delete(keys.run(first))
    scene.client.zadd(keys.index("asking"), {first: 0})
    upgrade.follow_settings(scene.store, lambda: False)
    assert scene.states(scene.effects(POST)) == ["duplicate"]


def test_a_yes_that_is_still_enough_under_a_new_policy_stands(new_scene):
    run = (scene := new_scene(post={"approval": {"approvers": [ANA]}})).effects(POST)
    scene.approve(run, ANA)
    scene.restart(setup_of(post={"approval": {"approvers": [ANA, BEN]}}))
    scene.go(OK)
    assert (scene.described(run).status, scene.described(run).decided_by) == ("completed", ANA)


def test_a_restore_reopens_an_answered_question_and_says_why_it_withdrew_an_approval(new_scene):
    scene = new_scene(post={"approval": "always"})
    scene.store.change(partial(controls.pause, controls.Hold(), "admin", None))
    effect, answered, refused = scene.effects(POST), scene.question(), scene.question()
    scene.approve(answered)
    scene.approve(refused, decision="reject")
    lines = list(backup.dump(scene.store))
    scene.client.flushall()
    backup.restore(scene.store, lambda: lines)
    assert "restored from a backup" in scene.run(effect).effects[0].approval.outcome(scene.now)
    for run in (answered, scene.review(refused, review.retry, ASKER, None, None)):
        (asked,) = approval_view.pending(scene.run(run), scene.now, scene.store.setup)
        assert "may have been answered" in asked.change


def test_an_edit_that_makes_a_duplicate_frees_the_business_key_that_it_had(new_scene):
    scene, other = new_scene(post=KEYED | {"approval": "always"}), ("post", {"order": "B"})
    scene.approve(run := scene.effects(POST, other))
    scene.go(OK)
    scene.approve(run, arguments=POST[1])
    assert scene.states(run) == ["applied", "duplicate"]
    assert scene.states(scene.effects(other)) == ["awaiting_approval"]


def test_a_dropped_step_is_not_sent_as_its_twin_that_nobody_was_shown(new_scene):
    scene, tell = new_scene(post={"approval": "always"}, tell={}), ("tell", {"to": "Ana"})
    run = scene.effects(POST, tell, tell, together=True)
    scene.approve(run, drop=[scene.run(run).effects[1].id])
    scene.go(OK)
    assert (scene.sent(), scene.run(run).status) == (["post"], "completed")


def test_an_argument_may_be_named_effect(new_scene):
    body = {"light": "{{effect}}", "key": "{{effect.id}}"}
    scene = new_scene(post={"body": body}, get={"method": "GET", "url": "https://shop.example/{{effect.id}}"})
    run = scene.effects(("post", {"effect": "rainbow", "effect.id": "mine"}), ("get", {"effect": "fade"}))
    scene.go(OK, OK)
    first, second = (effect.id for effect in scene.run(run).effects)
    assert scene.requests[0].body == b'{"light":"rainbow","key":"%s"}' % first.encode()
    assert scene.sent()[1] == f"{second}?effect=fade"


def test_a_rate_limit_remembers_its_sends_for_longer_than_its_period(new_scene):
    scene = new_scene(post={"rate_limit": "5/90d"})
    scene.effects(("post", {}))
    scene.go(OK)
    assert scene.store.connection.one("TTL", keys.record("rate:post")) > 90 * 86400


def test_true_is_no_repeat_of_one(new_scene):
    scene = new_scene(post={}, refund={"dedupe_key": "{{order}}"})
    run_id = scene.effects(*[("post", {"v": [value]}) for value in (1, True, 1.0)])
    scene.go(OK, OK)
    assert scene.states(run_id) == ["applied", "applied", "duplicate"]

    scene.effects(("refund", {"order": "A", "full": 0}))
    scene.go(OK)
    stop = scene.run(scene.effects(("refund", {"order": "A", "full": False}))).stop
    assert stop.reason == "duplicate_conflict" and "full" in stop.detail
