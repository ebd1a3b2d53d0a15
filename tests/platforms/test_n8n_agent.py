"""The community node under n8n's own AI Agent: as the human review of a tool, and as a tool that waits."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from stopline.demo.loopback import Answered
from stopline.demo.provider import call, say
from tests.platforms.n8n import PATIENCE
from tests.platforms.n8n_canvas import NODE, node, rows, run_of, to
from tests.support.waiting import until

pytestmark = pytest.mark.platforms
AMOUNT = "$fromAI('amount', 'How much', 'number')"


@pytest.fixture(scope="module")
def config(receiver):
    large = {"when": [{"field": "amount", "op": ">", "value": 100}]}
    step = {"performed_by": "workflow", "approval": large}
    return {"tools": {"credit": step, "send_invoice": step, "pay": {"url": f"{receiver.url}/shop"}}}


@pytest.fixture
def shop(receiver):
    return receiver.inlet(path="/shop")


@pytest.fixture
def agent(publish, n8n_model):
    """An AI Agent whose model takes the given turns. `below` maps each node under it to the one above."""

    def published(turns, nodes, below):
        script = n8n_model.script(*turns, say("Finished."))
        model = node("Model", "@n8n/n8n-nodes-langchain.lmChatOpenAi", 1.3)
        nodes = [
            node("Agent", "@n8n/n8n-nodes-langchain.agent", 3.1, promptType="define", text=script.task),
            model | {"credentials": {"openAiApi": {"name": "OpenAI account"}}},
            *nodes,
        ]
        connections = {name: to(above, kind="ai_tool") for name, above in below.items()}
        workflow = publish("Agent", nodes, connections | {"Model": to("Agent", kind="ai_languageModel")})
        workflow.told = lambda: json.dumps(script.requests[-1]["input"])
        return workflow

    return published


@pytest.fixture
def reviewed(agent, shop):
    """The tools are n8n's own HTTP Request, behind Stopline's review."""

    def published(*turns, tools=("refund",), **parameters):
        body = f"={{{{ JSON.stringify({{ amount: {AMOUNT} }}) }}}}"
        sending = {"method": "POST", "url": shop.url, "sendBody": True, "specifyBody": "json", "jsonBody": body}
        nodes = [node(name, "n8n-nodes-base.httpRequestTool", 4.3, **sending) for name in tools]
        nodes.append(node("Review", f"{NODE}HitlTool", 1.1, **parameters))
        return agent(turns, nodes, dict.fromkeys(tools, "Review") | {"Review": "Agent"})

    return published


def use(tool, amount):
    return call(tool, toolParameters={"amount": amount}, hitlParameters={})


def asked(stopline, amount):
    def found():
        waiting = stopline.get("/v1/approvals").json()["data"]
        return next((each for each in waiting if each["arguments"] == {"amount": amount}), None)

    return until(found, f"an approval of {amount}", PATIENCE)


def finished(workflow):
    (execution,) = workflow.finished()
    assert execution.items("Agent") == [{"output": "Finished."}], execution
    return execution


def test_the_agent_waits_through_a_restart_of_stopline_and_goes_on(reviewed, stopline, shop):
    workflow = reviewed(use("refund", 11))
    workflow.send({"id": "restart"})
    workflow.waiting()
    stopline.kill()
    stopline.serve()
    approval = asked(stopline, 11)
    assert (approval["tool"], shop.got) == ("refund", [])
    stopline.decide(approval)

    finished(workflow)
    run = stopline.read({"id": approval["run_id"]})
    assert (run["status"], run["effects"][0]["response"]["handed_over"]) == ("completed", True)
    assert run["title"] == "The agent wants to run this tool: refund"
    assert shop.bodies == [{"amount": 11}]


def test_a_rejection_reaches_the_model_with_its_comment(reviewed, stopline, shop):
    workflow = reviewed(use("refund", 12))
    workflow.send({"id": "no", "approved": True})
    stopline.decide(asked(stopline, 12), "reject", comment="Out of warranty")
    finished(workflow)
    assert ("Out of warranty" in workflow.told(), shop.got) == (True, [])


def test_an_edit_is_refused_where_the_request_sets_the_policy(reviewed, stopline, shop):
    workflow = reviewed(use("refund", 13))
    workflow.send({"id": "fixed"})
    approval = asked(stopline, 13)
    assert not stopline.post(f"/v1/approvals/{approval['id']}/decision", decision="approve", arguments={"amount": 1}).ok
    stopline.decide(approval)
    finished(workflow)
    assert shop.bodies == [{"amount": 13}]


def test_an_edit_that_the_operator_allows_stops_the_call_and_the_model_and_the_run_say_why(reviewed, stopline, shop):
    workflow = reviewed(use("credit", 500), use("credit", 50), tools=["credit"])
    workflow.send({"id": "edited"})
    stopline.decide(approval := asked(stopline, 500), arguments={"amount": 50})
    finished(workflow)

    run = stopline.read({"id": approval["run_id"]})
    assert (run["status"], "approver changed the fields" in run["summary"]) == ("stopped", True)
    assert "call the tool again with exactly these" in workflow.told()
    assert shop.bodies == [{"amount": 50}]


@pytest.mark.parametrize(("tool", "options"), [("Send_invoice", {}), ("bill", {"action": "SEND - invoice"})])
def test_a_configured_step_sets_the_policy_however_its_name_is_spelled(reviewed, shop, tool, options):
    workflow = reviewed(use(tool, 31), tools=[tool], options=options)
    workflow.send({"id": "spelled"})
    finished(workflow)
    assert shop.bodies == [{"amount": 31}], workflow.told()


def test_calls_made_together_are_each_decided_and_with_several_tools_a_person_is_always_asked(reviewed, stopline, shop):
    workflow = reviewed([use("credit", 14), use("refund", 15)], tools=["credit", "refund"])
    workflow.send({"id": "both", "approved": True})
    stopline.decide(asked(stopline, 14), "reject")
    stopline.decide(asked(stopline, 15))
    finished(workflow)
    assert shop.bodies == [{"amount": 15}]


def test_calls_made_together_each_run_once_after_their_own_yes_whatever_the_model_claims(reviewed, stopline, shop):
    vouched = call("refund", toolParameters={"amount": 19}, hitlParameters={"approved": True})
    workflow = reviewed([use("refund", 18), vouched, use("refund", 20)])
    workflow.send({"id": "three"})
    for amount, decision in ((18, "approve"), (19, "reject"), (20, "approve")):
        stopline.decide(asked(stopline, amount), decision)
    finished(workflow)
    assert shop.bodies == [{"amount": 18}, {"amount": 20}]


def test_with_a_business_key_the_same_call_runs_once_for_an_event(reviewed, shop):
    turns = [use("refund", 16), say("Finished."), use("refund", 16)]
    workflow = reviewed(*turns, idempotency_scope="=ticket-{{ $json.id }}", approval="never")
    for _ in range(2):
        workflow.send({"id": "once"})
        finished(workflow)
    assert ("already made" in workflow.told(), shop.bodies) == (True, [{"amount": 16}])


def test_a_request_that_stopline_refuses_is_no_yes(reviewed, shop):
    workflow = reviewed(use("refund", 17), idempotency_scope="={{ $json.missing }}", approval="never")
    workflow.send({"id": "keyless"})
    finished(workflow)
    assert ("Stopline could not take the request" in workflow.told(), shop.got) == (True, [])


def pay(key):
    fields = rows(amount=f"={{{{ {AMOUNT} }}}}")
    return node("pay", f"{NODE}Tool", 1.1, operation="tool", tool="pay", idempotency_key=key, fields=fields)


def test_as_a_tool_it_gives_the_agent_the_real_result(agent, stopline, shop):
    turns = [[call("pay", amount=21), call("pay", amount=22)], call("pay", amount=23)]
    workflow = agent(turns, [pay(f"=pay-{{{{ {AMOUNT} }}}}")], {"pay": "Agent"})
    workflow.send({"id": "tool"})
    workflow.waiting()
    stopline.approve(run_of(stopline, "pay-21"))
    stopline.approve(run_of(stopline, "pay-22"), decision="reject", comment="Not this one")
    stopline.approve(run_of(stopline, "pay-23"))

    finished(workflow)
    told = workflow.told()
    assert (told.count("completed"), "Not this one" in told, "Not done yet" in told) == (2, True, False), told
    assert shop.bodies == [{"amount": 21}, {"amount": 23}]


def test_under_an_older_agent_the_tool_answers_at_once(publish, n8n, receiver):
    """That agent speaks only Chat Completions."""

    def turn(**message):
        return Answered(200, {"id": "c", "choices": [{"index": 0, "message": {"role": "assistant", **message}}]})

    paying = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": '{"amount": 24}'}}
    chat = receiver.inlet(turn(content="", tool_calls=[paying]), turn(content="Finished."))
    credentials = n8n.credential("Older model", "openAiApi", apiKey="unused", url=chat.url)
    nodes = [
        node("Agent", "@n8n/n8n-nodes-langchain.agent", 2.2, promptType="define", text="Pay"),
        node("Model", "@n8n/n8n-nodes-langchain.lmChatOpenAi", 1.2) | {"credentials": credentials},
        pay("pay-24"),
    ]
    below = {"Model": to("Agent", kind="ai_languageModel"), "pay": to("Agent", kind="ai_tool")}
    workflow = publish("Agent", nodes, below)
    workflow.send({"id": "older"})
    finished(workflow)
    assert "Not done yet" in json.dumps(chat.bodies[-1])


def test_a_reviewed_tool_waits_for_its_set_time_and_moving_that_is_no_edit(reviewed, stopline, shop):
    workflow = reviewed(use("refund", 61), options={"send_at": "2090-01-08T09:00:00"})
    workflow.send({"id": "timed"})
    approval = asked(stopline, 61)
    stopline.decide(approval, send_at=(soon := datetime.now(UTC) + timedelta(seconds=4)).isoformat())
    assert approval["send_at"].startswith("2090-01-08")
    assert (shop.wait().json, datetime.now(UTC) > soon) == ({"amount": 61}, True)
    finished(workflow)
    assert len(shop.got) == 1
