"""The node's operations that answer at once, and the options that only pass on a field of the API."""

from contextlib import closing

import pytest

from stopline.demo.loopback import Answered
from stopline.demo.provider import call, error, say
from tests.platforms.n8n_canvas import NODE, node, rows, run_of
from tests.support.provider import ScriptedProvider
from tests.support.waiting import until

pytestmark = pytest.mark.platforms


@pytest.fixture(scope="module")
def spare_provider():
    with closing(ScriptedProvider()) as server:
        yield server


@pytest.fixture(scope="module")
def config(receiver, provider, spare_provider):
    refund = {"url": f"{receiver.url}/refunds"}
    note = {"url": f"{receiver.url}/notes", "approval": "never", "undo": {"url": f"{receiver.url}/erase"}}
    providers = {"provider": provider.settings, "providers": {"spare": spare_provider.settings}}
    return providers | {"tools": {"refund": refund, "note": note}}


@pytest.fixture
def do(publish):
    """Runs the node once, and gives its items."""

    def done(operation, resource="run", **parameters):
        workflow = publish("Do", [node("Do", NODE, 1.1, resource=resource, operation=operation, **parameters)], {})
        workflow.send({"id": "one"})
        (execution,) = workflow.finished()
        assert execution.status == "success", execution
        return execution.items("Do")

    return done


def test_a_run_in_doubt_is_listed_settled_and_resumed(do, stopline, receiver):
    shop = receiver.inlet(Answered(500), Answered(200, {}))
    run = stopline.reach(stopline.effect(url=shop.url, body={"a": 1}, approval="never"), "needs_review")
    stopline.start("/v1/approvals", title="Another status")
    assert [found["id"] for found in do("runs", "review", filters={"status": "needs_review"})] == [run["id"]]

    effect = run["effects"][0]["id"]
    do("reconcile", "review", runId=run["id"], effectId=effect, happened="not_applied", note="Looked it up")
    do("resume", "review", runId=run["id"])
    stopline.reach(run, "completed")
    assert len(shop.got) == 2
    assert "Looked it up" in str(do("events", "review", runId=run["id"]))


def test_a_list_is_searched(do, stopline):
    run = stopline.effect(tool="refund", arguments={"customer": "Müller"}, subject="customer-7")
    stopline.effect(tool="refund", arguments={"customer": "Meier"}, subject="customer-7")
    until(lambda: len(stopline.get("/v1/runs", subject="customer-7").json()["data"]) == 2, "the history")
    filters = {"q": "müller", "subject": "customer-7", "tool": "refund", "since": "2020-01-01", "until": "2090-01-01"}
    assert [found["id"] for found in do("runs", "review", filters=filters)] == [run["id"]]


def test_a_settling_that_nobody_finished_setting_up_cannot_be_published(do):
    with pytest.raises(AssertionError, match="required parameters: happened"):
        do("reconcile", "review", runId="run_1", effectId="effect_1")


def test_a_refused_run_is_retried_and_its_retry_undone(do, stopline, receiver):
    notes, erased = receiver.inlet(Answered(400), Answered(200, {}), path="/notes"), receiver.inlet(path="/erase")
    run = stopline.settled(stopline.effect(tool="note", arguments={"text": "Hi"}))
    (retry,) = do("retry", "review", runId=run["id"])
    stopline.reach(retry, "completed")
    stopline.reach(*do("undo", "review", runId=retry["id"]), "completed")
    assert (len(notes.got), len(erased.got)) == (2, 1)


def test_a_pause_holds_a_tool_until_it_is_lifted(do, stopline, receiver):
    notes = receiver.inlet(path="/notes")
    do("pause", "pause", scope={"tool": "note"})
    stopline.reach(stopline.effect(tool="note", arguments={"text": "Held"}), "paused")
    assert notes.got == []
    do("unpause", "pause", scope={"tool": "note"})
    assert notes.wait().json == {"text": "Held"}


def test_a_list_is_read_past_its_first_page_and_holds_only_what_waits(do, stopline):
    stopline.approve(decided := stopline.start("/v1/approvals", title="Decided"))
    waiting = {stopline.start("/v1/approvals", title="Waits")["id"] for _ in range(201)}
    listed = {approval["run_id"] for approval in do("approvals", "review", limit=500)}
    assert (waiting <= listed, decided["id"] in listed) == (True, False)
    assert len(do("approvals", "review", limit=3)) == 3


def test_a_decision_carries_an_edit(do, stopline, receiver):
    shop = receiver.inlet(path="/refunds")
    [asked] = stopline.approvals(stopline.effect(tool="refund", arguments={"order": "A-1", "reason": "Late"}))
    do("decide", approvalId=asked["id"], decision="approve", edits=rows(reason="Broken"))
    assert shop.wait().json == {"order": "A-1", "reason": "Broken"}


def test_several_tools_are_called_in_order(do, stopline, receiver):
    notes = receiver.inlet(path="/notes")
    steps = '[{"tool": "note", "arguments": {"text": "1"}}, {"tool": "note", "arguments": {"text": "2"}}]'
    stopline.reach(*do("steps", idempotency_key="steps-1", steps=steps, waitForOutcome=False), "completed")
    assert notes.bodies == [{"text": "1"}, {"text": "2"}]


def test_steps_that_are_asked_about_together_wait_for_one_yes(do, stopline, receiver):
    notes, refunds = receiver.inlet(path="/notes"), receiver.inlet(path="/refunds")
    steps = '[{"tool": "note", "arguments": {"text": "1"}}, {"tool": "refund", "arguments": {"order": "A-2"}}]'
    (run,) = do("steps", idempotency_key="steps-2", steps=steps, options={"ask": "together"}, waitForOutcome=False)
    [asked] = stopline.approvals(run)
    assert ([step["tool"] for step in asked["effects"]], notes.got) == (["note", "refund"], [])
    stopline.decide(asked)
    stopline.reach(run, "completed")
    assert (notes.bodies, refunds.bodies) == ([{"text": "1"}], [{"order": "A-2"}])


@pytest.mark.parametrize("written", ["{0}, {1}", "={{{{ ['{0}', '{1}'] }}}}"], ids=["commas", "list"])
def test_a_decision_drops_rows_and_several_rows_are_settled_at_once(do, stopline, receiver, written):
    shop = receiver.inlet(Answered(500))
    run = stopline.effect(url=shop.url, items=[{"n": n} for n in range(4)])
    ids = [effect["id"] for effect in run["effects"]]
    drop = {"drop": written.format(*ids[:2])}
    do("decide", approvalId=stopline.approvals(run)[0]["id"], decision="={{ 'approve' }}", decideOptions=drop)
    stopline.reach(run, "needs_review")
    (run,) = do("reconcile", "review", runId=run["id"], effectId=written.format(*ids[2:]), happened="applied")
    assert [effect["state"] for effect in run["effects"]] == ["not_sent", "not_sent", "applied", "applied"]
    assert shop.bodies == [{"n": 2}, {"n": 3}]


def test_rows_to_drop_that_found_no_value_approve_nothing(publish, stopline, receiver):
    run = stopline.effect(url=receiver.inlet().url, items=[{"n": 1}, {"n": 2}])
    decision = {"approvalId": stopline.approvals(run)[0]["id"], "decision": "approve"}
    deciding = node("Do", NODE, 1.1, operation="decide", decideOptions={"drop": "={{ $json.typo }}"}, **decision)
    workflow = publish("Do", [deciding], {})
    workflow.send({"id": "one"})
    assert "Rows to Drop found no value" in workflow.finished()[0].error["message"]
    assert stopline.read(run)["status"] == "awaiting_approval"


def test_a_decision_moves_the_time_and_the_scheduled_run_is_heard_and_listed(do, n8n, credentials, stopline, receiver):
    trigger = node("Trigger", f"{NODE}Trigger", events=["scheduled"]) | {"credentials": credentials}
    hearing = n8n.add({"name": "scheduled", "nodes": [trigger], "connections": {}}).publish()
    shop = receiver.inlet()
    later, sooner = (stopline.effect(url=shop.url, body={"n": n}, send_at="2090-01-08 09:00") for n in range(2))
    for run, when in ((later, "2090-02-01T10:00:00"), (sooner, "={{ 'now' }}")):
        moved = {"send_at": when, "timezone": "Asia/Tokyo"}
        do("decide", approvalId=stopline.approvals(run)[0]["id"], decision="approve", decideOptions=moved)

    (heard,) = hearing.finished()[0].items("Trigger")
    hearing.unpublish()
    assert (heard["id"], heard["send_at"]) == (later["id"], "2090-02-01T01:00:00Z")
    assert [run["id"] for run in do("runs", "review", filters={"status": "scheduled"})] == [later["id"]]
    assert shop.wait().json == {"n": 1}


def test_with_on_reject_an_agent_goes_on_after_a_no(do, stopline, provider, receiver):
    shop, script = receiver.inlet(path="/refunds"), provider.script(call("refund", amount=5), say("No refund."))
    start = {"idempotency_key": "reject-1", "input": script.task, "tools": ["refund"], "waitForOutcome": False}
    do("agent", agentOptions={"on_reject": "continue"}, **start)
    stopline.approve(run := run_of(stopline, "reject-1"), decision="reject")
    assert (stopline.settled(run)["output"], shop.got) == ("No refund.", [])


def test_the_options_of_an_approval_and_any_other_field_arrive(do, stopline, receiver):
    options = {"editable": "text", "remind_after": "1h", "context": "ticket 5", "more": '{"title": "From more"}'}
    start = {"url": receiver.url, "fields": rows(to="a", text="b"), "waitForOutcome": False}
    (run,) = do("send", idempotency_key="options-1", options=options, **start)
    assert (run["title"], run["context"], stopline.approvals(run)[0]["editable"]) == ("From more", "ticket 5", ["text"])


def test_an_agent_runs_on_the_provider_that_is_named(do, stopline, spare_provider):
    script = spare_provider.script(say("From the spare."))
    start = {"idempotency_key": "spare-1", "input": script.task, "waitForOutcome": False}
    (run,) = do("agent", agentOptions={"provider": "spare"}, **start)
    assert stopline.settled(run)["output"] == "From the spare."


def test_the_dropdown_lists_the_providers(n8n, credentials):
    options = n8n.rest(
        "POST",
        "/dynamic-node-parameters/options",
        nodeTypeAndVersion={"name": NODE, "version": 1.1},
        path="parameters.agentOptions.provider",
        methodName="getProviders",
        currentNodeParameters={"operation": "agent"},
        credentials=credentials,
    )
    assert options == [{"name": name, "value": name, "description": "stand-in"} for name in ("default", "spare")]


@pytest.mark.parametrize("operation", ["resume", "retry"])
def test_an_agent_carries_on_at_a_provider_that_is_mapped(do, stopline, provider, spare_provider, operation):
    script, spare = provider.script(error(429, "insufficient_quota")), spare_provider.script(say("From the spare."))
    spare.task = script.task
    run = stopline.settled(stopline.agent(script))
    options = {f"{operation}Options": {"provider": "={{ 'spare' }}", "model": "larger"}}
    (moved,) = do(operation, "review", runId=run["id"], **options)
    assert stopline.reach(moved, "completed")["output"] == "From the spare."
    assert [request["model"] for request in spare.requests] == ["larger"]


def test_what_was_done_is_settled_with_its_result_and_its_approval_is_still_listed(do, stopline, receiver):
    stopline.approve(run := stopline.effect(url=receiver.inlet(Answered(500)).url, body={"a": 1}))
    effect = stopline.reach(run, "needs_review")["effects"][0]["id"]
    do("reconcile", "review", runId=run["id"], effectId=effect, happened="applied", result='{"refund": "re_1"}')
    assert stopline.read(run)["result"] == {"refund": "re_1"}
    assert [found["run_id"] for found in do("approvals", "review", filters={"run_id": run["id"]})] == [run["id"]]


def test_a_step_can_be_reported_as_only_handed_over(do, stopline):
    stopline.act(run := stopline.effect(action="Queue it", approval="never"), "claim")
    (done,) = do("report", reportOptions={"runId": run["id"], "handed_over": True})
    assert (done["status"], done["effects"][0]["response"]["handed_over"]) == ("completed", True)


def test_a_workspace_narrows_the_trigger_a_list_and_a_pause(do, n8n, credentials, stopline):
    stopline.request("PUT", "/v1/settings/workspaces/acme", json={"title": "Acme"}).raise_for_status()
    made = stopline.request("PUT", "/v1/settings/keys/shop", json={"workspace": "acme", "scopes": ["run"]})
    acme, only = stopline.using(made.json()["secret"]), {"workspace": "acme"}
    trigger = node("Trigger", f"{NODE}Trigger", events=["awaiting_claim"], triggerOptions=only) | {
        "credentials": credentials
    }
    hearing = n8n.add({"name": "acme", "nodes": [trigger], "connections": {}}).publish()
    ours, theirs = (client.effect(action="Narrowed", approval="never") for client in (stopline, acme))
    assert [run["id"] for run in hearing.finished()[0].items("Trigger")] == [theirs["id"]]
    hearing.unpublish()
    assert (stopline.read(ours)["deliveries"], acme.effect(action="Later", approval="never")["deliveries"]) == ([], [])

    listed = {run["id"] for run in do("runs", "review", filters=only)}
    assert (theirs["id"] in listed, ours["id"] in listed) == (True, False)
    do("pause", "pause", scope=only)
    assert [stopline.act(run, "claim")["proceed"] for run in (ours, theirs)] == [True, False]
    do("unpause", "pause", scope=only)
    assert stopline.act(theirs, "claim")["proceed"]
