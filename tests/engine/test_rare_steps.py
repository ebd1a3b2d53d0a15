"""Agent runs that meet a late answer, an odd one, or a change of settings."""

from dataclasses import replace

import pytest

from connectors.http.exchange import Reply
from connectors.providers.base import Answer, Tokens
from jobs.model import Effect, Limits, ProviderNote, Target
from jobs.rules import budgets, controls
from jobs.rules.agent import steps, transcript
from jobs.rules.reports import approval_view, notices
from jobs.rules.runs import review, start
from jobs.store import backup, codec
from tests.engine.scene import ASKER, OK, REFUSED, calls, says, setup_of

POST, WORKING = ("post", {"order": "A"}), Answer("working", "resp_1")


def test_a_call_that_was_still_open_at_a_stop_is_told_in_words():
    told = transcript.result_of(Effect(id="eff_1_1", tool="post", state="awaiting_approval"))
    assert told["note"] == "This did not happen: the run stopped first."


def test_a_transcript_that_is_too_large_stops_the_run_for_good(new_scene, monkeypatch):
    monkeypatch.setattr(steps, "MAX_TRANSCRIPT_BYTES", 10)
    run = (scene := new_scene()).agent()
    scene.go()
    assert (scene.described(run).stop_reason, "resume" in scene.described(run).next_actions) == (
        "provider_error",
        False,
    )
    assert scene.requests == []


def test_duplicates_count_toward_the_cap_on_a_runs_size(new_scene, monkeypatch):
    monkeypatch.setattr(budgets, "MAX_RECEIVED_BYTES", 5000)
    run = (scene := new_scene(post={})).agent()
    scene.go(calls(*[POST] * 10), Reply(True, 200, text="x" * 1000))
    assert (scene.described(run).stop_reason, scene.states(run)[-1]) == ("step_budget", "planned")


def test_a_cancel_at_the_provider_is_tried_again_and_may_be_answered_twice(new_scene):
    run = (scene := new_scene()).agent()
    scene.go(WORKING, within=0)
    scene.review(run, review.cancel, ASKER)
    scene.go(Answer("passing"))
    (slow,), scene.waiting = scene.waiting, []
    scene.end_lease(slow.lane)
    scene.go(Answer("unrecognised", "resp_1", tokens=Tokens(output=5)))
    slow.answer(Answer("unrecognised", "resp_1", tokens=Tokens(output=5)))
    assert (scene.requests[1:], scene.run(run).abandoned, scene.run(run).usage.output_tokens) == (["resp_1"] * 3, [], 5)


def test_a_poll_that_lands_after_a_stop_has_its_response_cancelled_once(new_scene):
    run = (scene := new_scene()).agent()
    scene.go(WORKING)
    scene.review(run, review.cancel, ASKER)
    scene.go(WORKING)
    assert ([waiting.kind for waiting in scene.waiting], len(scene.run(run).abandoned)) == (["cancel"], 1)


def test_an_alert_reaches_a_retry_that_was_started_without_knowing_of_it(new_scene):
    run = (scene := new_scene()).agent()
    scene.go(Answer("permanent"))
    child = scene.review(run, review.retry, ASKER, "Be brief.", None)
    scene.store.change(lambda world: steps.alerted(world.find(run), ProviderNote(code="other"), world))
    assert (scene.described(child).stop_reason, scene.run(child).agent.instructions) == (
        "provider_safety_stop",
        "Be brief.",
    )


def test_the_model_is_told_the_truth_about_each_odd_call(new_scene):
    (scene := new_scene(post={})).agent()
    made = calls(("post", {"n": 1}), ("post", {"n": 2}), ("post", {"n": 3}), ("post", {"n": 3}), ("post", [4]))
    scene.go(made, Reply(True, 200, text="Accepted"), Reply(True, 200, text="x", truncated=True), REFUSED)
    handed_over, cut, failed, twin, invalid = scene.told()
    assert "handed over" in handed_over["note"] and cut["truncated"] and "JSON object" in invalid["note"]
    assert (failed["state"], twin["state"], scene.sent()) == ("failed", "not_sent", ["post"] * 3)


def test_an_answer_that_is_not_json_misses_its_schema(new_scene):
    run = (scene := new_scene()).agent(output_schema={"type": "object"})
    scene.go(says("Certainly!"))
    assert "not the JSON that output_schema asks for" in scene.described(run).summary


def test_a_post_that_fails_ends_the_run_and_its_approvers_saw_the_task(new_scene):
    task = [
        {"role": "system", "content": "Rules."},
        {"role": "user", "content": [{"text": "Write a post."}, "Be brief."]},
    ]
    run = (scene := new_scene(post={"approval": "always"})).agent(input=task, post_to=Target(tool="post"))
    scene.go(says("Hello"))
    (asked,) = approval_view.pending(scene.run(run), scene.now, scene.store.setup)
    assert (asked.lead, asked.why) == ("An AI agent (k) wants to post its answer.", "Write a post.\nBe brief.")
    scene.approve(run)
    scene.go(REFUSED)
    assert (scene.described(run).stop_reason, scene.described(run).output) == ("effect_failed", None)


def test_a_notice_of_a_failed_call_says_that_the_agent_carries_on(new_scene):
    run_id = (scene := new_scene(post={})).agent()
    scene.go(calls(POST), REFUSED)
    run = scene.run(run_id)
    assert notices.of_trouble(run, run.effects[0], scene.store.setup).summary.endswith("is carrying on.")


def test_a_send_that_is_turned_away_until_the_time_limit_has_failed(new_scene):
    run = (scene := new_scene(post={})).agent(Limits(max_seconds=10))
    scene.go(calls(POST), Reply(True, 429, {"retry-after": "60"}), within=20)
    assert (scene.described(run).stop_reason, scene.states(run)) == ("time_budget", ["failed"])


def test_a_tool_that_goes_while_the_model_thinks_is_named_in_the_end(new_scene):
    run = (scene := new_scene(post={})).agent()
    scene.go(WORKING, within=0)
    scene.restart(setup_of())
    for _ in range(40):
        scene.go(within=1)
        if scene.waiting:
            scene.waiting.pop().answer(replace(calls(POST), response_id="resp_1"))
    assert "The tool post is no longer" in scene.described(run).summary


def test_one_call_stands_in_a_rate_limits_line_for_all_of_its_run(new_scene):
    run = (scene := new_scene(post={"rate_limit": "1/minute"})).agent()
    scene.go(calls(*[("post", {"n": n}) for n in range(5)]), OK)
    assert [effect.throttled for effect in scene.run(run).effects] == [False, True, False, False, False]
    scene.go(*[OK] * 4, says("Done."), within=300)
    assert scene.described(run).applied_count == 5


@pytest.mark.parametrize("retried", [False, True])
def test_a_restored_agent_goes_on_once_an_earlier_failure_is_checked(new_scene, retried):
    run = (scene := new_scene(post={"dedupe_key": "{{order}}"})).agent(Limits(max_steps=2))
    scene.go(calls(POST), REFUSED, calls(("post", {"order": "B"})), OK)
    child = retried and scene.review(run, review.retry, ASKER, None, None)
    lines = list(backup.dump(scene.store))
    scene.client.flushall()
    backup.restore(scene.store, lambda: lines)
    if retried:
        assert (scene.states(run), scene.described(child).stop_reason) == (["failed", "applied"], "outcome_unknown")
        return
    scene.store.change(lambda world: controls.unpause(controls.Hold(), "admin", world))
    scene.review(run, review.reconcile, scene.run(run).effects[0].id, False, None, ASKER)
    scene.review(run, review.resume, ASKER, Limits(max_steps=9))
    scene.go(calls(POST), OK, says("Done."))
    assert (scene.described(run).status, scene.states(run)) == ("completed", ["failed", "applied", "applied"])


def test_a_long_run_is_not_loaded_again_for_a_poll_unless_it_has_changed(new_scene, monkeypatch):
    run = (scene := new_scene()).agent(input="x" * 50_000)
    scene.go(WORKING)
    loads, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda parts: loads.append(parts["version"]) or decode(parts))
    scene.go(WORKING, WORKING)
    assert loads == []
    scene.go(WORKING, within=0)
    scene.review(run, review.cancel, ASKER)
    scene.go()
    assert [waiting.kind for waiting in scene.waiting] == ["cancel"]


def test_a_run_whose_provider_is_gone_waits_for_other_workers_and_then_says_so(new_scene):
    run = (scene := new_scene()).agent(provider="claude")
    scene.go(within=20)
    assert not scene.run(run).settled
    scene.go(within=20)
    assert ("The provider claude is no longer" in scene.described(run).summary, scene.requests) == (True, [])


def test_a_repeated_request_does_not_widen_a_task_that_was_narrowed_after_a_safety_stop(new_scene):
    scene = new_scene(post={}, wire={})
    spec = scene.run(run := scene.agent()).spec
    scene.go(Answer("safety", "resp_1"))
    scene.review(run, review.retry, ASKER, "Never wire money.", ["post"])
    for attempt in ("resp_2", "resp_3"):
        scene.go(Answer("quota", attempt))
        again, _ = scene.store.change(lambda world: start.accept(start.Start(spec), world))
        assert again.status == "queued"
        assert (again.agent.instructions, again.agent.tools) == ("Never wire money.", [Target(tool="post")])
