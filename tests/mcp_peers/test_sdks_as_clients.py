"""The official SDKs call Stopline's /mcp. Every result is also held against the published types."""

import secrets
from contextlib import closing

import pytest

from stopline.demo.loopback import Answered
from tests.mcp.agent import run_of, text_of
from tests.mcp_peers.clients import Agent, Raised
from tests.mcp_peers.conformance import HANDSHAKE, MODERN
from tests.mcp_peers.front import Front
from tests.support.waiting import until

pytestmark = pytest.mark.mcp_peers

CLIENTS = [("python", HANDSHAKE), ("python", MODERN), ("typescript-1", HANDSHAKE)]
CLIENTS += [("typescript-2", HANDSHAKE), ("typescript-2", MODERN)]
REFUND = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
    "required": ["order", "amount"],
}


@pytest.fixture(scope="module")
def config(receiver):
    url = f"{receiver.url}/shop"
    return {
        "mcp": {"wait": "2s"},
        "tools": {
            "refund": {"url": url, "description": "Refund an order.", "parameters": REFUND},
            "note": {"url": url, "approval": "never"},
            "lookup": {"url": url, "read_only": True},
        },
    }


@pytest.fixture(scope="module")
def front(stopline):
    with closing(Front(stopline)) as relay:
        yield relay


@pytest.fixture(scope="module", params=CLIENTS, ids="-".join)
def sdk(request):
    with closing(Agent(request.param[0], request.param[1] == MODERN)) as started:
        yield started


def connected(agent, front, stopline):
    """Under a scope of its own, so that no test joins another's run."""
    version = agent.connect(f"{front.url}/mcp?scope=ticket-{secrets.token_hex(4)}", stopline.key)
    assert version == (MODERN if agent.modern else HANDSHAKE)
    yield agent
    assert front.check()


@pytest.fixture
def agent(sdk, front, stopline):
    yield from connected(sdk, front, stopline)


@pytest.fixture
def with_tasks(front, stopline):
    """Only this SDK has the extension."""
    with closing(Agent("typescript-2", modern=True, tasks=True)) as started:
        yield from connected(started, front, stopline)


@pytest.fixture
def shop(receiver):
    return receiver.inlet(Answered(200, {"refund": 7}), path="/shop")


def ended(agent, stopline, result):
    return agent.call("stopline_status", run_id=stopline.settled(run_of(result))["id"])


def test_it_lists_the_tools_with_their_schemas(agent):
    assert agent.tools.keys() == {"refund", "note", "lookup", "stopline_status"}
    assert (agent.tools["refund"]["description"], agent.tools["refund"]["inputSchema"]) == ("Refund an order.", REFUND)
    assert agent.tools["lookup"]["annotations"]["readOnlyHint"]


def test_a_call_that_timed_out_and_is_made_again_is_asked_once_and_sent_once(agent, stopline, shop):
    order = secrets.token_hex(4)

    def asked():
        found = stopline.get("/v1/approvals", state="pending").json()["data"]
        return [approval for approval in found if approval["arguments"]["order"] == order]

    with pytest.raises(Raised, match=r"(?i)timed out"):
        agent.call("refund", 0.5, order=order, amount=80)
    until(asked)
    waiting = agent.call("refund", order=order, amount=80)
    assert (waiting["isError"], waiting["structuredContent"]["replayed"]) == (False, True)
    assert "Not done yet" in text_of(waiting)
    (approval,) = asked()
    assert shop.got == []

    stopline.decide(approval, arguments={"amount": 60})
    done = ended(agent, stopline, waiting)
    assert (done["isError"], done["structuredContent"]["result"]) == (False, {"refund": 7})
    assert '"amount":60' in text_of(done)
    assert run_of(agent.call("refund", amount=80, order=order)) == run_of(waiting)
    assert shop.bodies == [{"order": order, "amount": 60}]


def test_a_rejection_is_a_result_that_holds_the_comment(agent, stopline, shop):
    waiting = agent.call("refund", order="A-1", amount=1)
    stopline.approve(run_of(waiting), decision="reject", comment="Wrong customer")
    refused = ended(agent, stopline, waiting)
    assert (refused["isError"], "Wrong customer" in text_of(refused), shop.got) == (True, True, [])


def test_a_doubt_is_an_error_and_a_repeat_sends_nothing(agent, stopline, receiver):
    silent = receiver.inlet(None, path="/shop")
    stopline.settled(run_of(agent.call("note", text="Hello")))
    again = agent.call("note", text="Hello")
    assert (again["isError"], again["structuredContent"]["status"], len(silent.got)) == (True, "needs_review", 1)


def test_text_passes_unchanged_both_ways_and_a_lookup_is_always_fresh(agent, stopline, receiver):
    text = 'Zoë said "{{ 日本 }}"\n\\ 🙂'
    mirror = receiver.inlet(lambda request: Answered(200, request.json), path="/shop")
    for _ in range(2):
        assert ended(agent, stopline, agent.call("lookup", text=text))["structuredContent"]["result"] == {"text": text}
    assert mirror.bodies == [{"text": text}] * 2


def test_bad_arguments_are_a_result_and_an_unknown_tool_is_a_fault(agent, shop):
    refused = agent.call("refund", order="A-1")
    assert (refused["isError"], "'amount' is a required property" in text_of(refused)) == (True, True)
    with pytest.raises(Raised, match="no tool named 'refnd'") as raised:
        agent.call("refnd")
    assert (raised.value.code, shop.got) == (-32602, [])


def test_a_wrong_key_is_reported_as_that(sdk, stopline):
    with pytest.raises(Raised, match=r"That API key is not known|requires authorization"):
        sdk.connect(f"{stopline.url}/mcp", "wrong")


def test_a_client_carries_on_through_a_crash_of_stopline_without_connecting_again(sdk, stopline, shop):
    sdk.connect(f"{stopline.url}/mcp?scope=ticket-{secrets.token_hex(4)}", stopline.key)
    waiting = sdk.call("refund", order="A-2", amount=2)
    stopline.kill()
    stopline.serve()
    stopline.approve(run_of(waiting))
    stopline.settled(run_of(waiting))
    again = sdk.call("refund", order="A-2", amount=2)
    assert (run_of(again), again["structuredContent"]["status"], len(shop.got)) == (run_of(waiting), "completed", 1)


def test_tasks_are_followed_to_a_yes_a_no_and_a_cancel(with_tasks, stopline, shop):
    calls = [with_tasks.call("refund", order="A-3", amount=amount) for amount in (1, 2, 3, 1)]
    approved, rejected, cancelled, repeated = (call["task"]["taskId"] for call in calls)
    assert (repeated, with_tasks.do("get", task=approved)["status"]) == (approved, "working")
    stopline.approve({"id": approved})
    stopline.approve({"id": rejected}, decision="reject")
    with_tasks.do("cancel", task=cancelled)

    ends = [with_tasks.do("wait", task=task) for task in (approved, rejected, cancelled)]
    assert [end["status"] for end in ends] == ["completed", "completed", "cancelled"]
    assert (text_of(ends[0]["result"]), ends[1]["result"]["isError"]) == ('{"refund":7}', True)
    assert shop.bodies == [{"order": "A-3", "amount": 1}]
