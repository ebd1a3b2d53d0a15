"""Stopline calls servers on the official SDKs. Each test counts what the server's own ledger says that it ran."""

import secrets
from contextlib import closing

import pytest

from tests.mcp.agent import run_of
from tests.mcp_peers.clients import Agent
from tests.mcp_peers.conformance import HANDSHAKE, MODERN
from tests.mcp_peers.servers import DESCRIPTION, KINDS, TOKEN, Shop
from tests.support.waiting import until

pytestmark = pytest.mark.mcp_peers


def only(condition):
    return pytest.mark.parametrize("kind", [kind for kind in KINDS if condition(kind)], ids=str)


every_kind = only(lambda kind: True)


@pytest.fixture(scope="module")
def shops():
    """By kind. Each is started when it is first needed."""
    started = {}
    yield started
    for shop in started.values():
        shop.close()


@pytest.fixture
def shop(shops, kind, tmp_path_factory):
    if kind not in shops:
        shops[kind] = Shop(tmp_path_factory.mktemp("shop"), kind)
    return shops[kind]


@pytest.fixture
def order():
    return f"order-{secrets.token_hex(4)}"


@pytest.fixture
def start(stopline, shop, order):
    """Makes one of the shop's tools Stopline's `shop`, and calls it."""

    def started(mcp_tool, arguments=None, **fields):
        server = {"url": shop.url, "headers": {"Authorization": f"Bearer {TOKEN}"}, "mcp_tool": mcp_tool}
        stopline.set("tools/shop", server | {"approval": "never"} | fields)
        return stopline.effect(tool="shop", arguments={"order": order} | (arguments or {}))

    yield started
    stopline.remove("tools/shop")


def effect_of(stopline, run):
    (effect,) = stopline.settled(run)["effects"]
    return effect


@every_kind
def test_a_tool_is_described_by_its_server_and_runs_once_after_its_yes(stopline, shop, kind, start, order):
    run = start("refund", {"amount": 80}, approval="always")
    (listed,) = stopline.get("/v1/tools").json()["data"]
    assert (listed["description"], listed["parameters"]["required"]) == (DESCRIPTION, ["order", "amount"])
    (approval,) = stopline.approvals(run)
    assert shop.ran(order) == []
    stopline.decide(approval, arguments={"amount": 60.5})

    assert stopline.settled(run)["result"] == {"refunded": order, "amount": 60.5}
    assert shop.ran(order) == [{"ran": "refund", "order": order, "amount": 60.5}]
    last = shop.requests("POST")[-1]
    assert last["mcp-protocol-version"] == (MODERN if kind.modern else HANDSHAKE)
    assert ("mcp-session-id" in last) == kind.sessions
    if kind.sessions:
        ended = lambda: [headers["mcp-session-id"] for headers in shop.requests("DELETE")]  # noqa: E731
        until(lambda: last["mcp-session-id"] in ended(), "the session to be ended")


@every_kind
def test_a_tool_that_claims_to_only_read_still_asks_and_its_text_comes_back_whole(stopline, shop, start, order):
    text = 'Zoë said "日本"\r\n\ndata: \u2028 \\ 🙂' * 200
    run = start("echo", {"text": text}, approval=None)
    stopline.approve(run)
    assert (stopline.settled(run)["result"], len(shop.ran(order))) == (text, 1)


@every_kind
def test_an_exception_in_the_tool_is_a_doubt_that_quotes_it(stopline, shop, start, order):
    run = stopline.settled(start("stumble"))
    assert (run["status"], run["effects"][0]["state"], len(shop.ran(order))) == ("needs_review", "unknown", 1)
    assert "The receipt printer jammed" in run["summary"]


@only(lambda kind: not kind.json and not kind.sessions)
def test_failed_when_makes_that_exception_a_failure(stopline, shop, start, order):
    run = start("stumble", failed_when=[{"field": "text", "op": "contains", "value": "jammed"}])
    assert (effect_of(stopline, run)["state"], len(shop.ran(order))) == ("failed", 1)


@every_kind
def test_a_call_that_times_out_is_a_doubt_and_is_not_made_again(stopline, shop, start, order):
    run = stopline.settled(start("hang", timeout="2s"))
    assert (run["status"], run["stop_reason"], len(shop.ran(order))) == ("needs_review", "outcome_unknown", 1)


@every_kind
def test_a_server_that_dies_in_the_call_is_not_called_again_when_it_is_back(stopline, shop, start, order):
    run = start("hang")
    until(lambda: shop.ran(order), "the tool to run")
    shop.restart()
    assert (effect_of(stopline, run)["state"], len(shop.ran(order))) == ("unknown", 1)


@only(lambda kind: not kind.json)
def test_a_server_that_is_down_before_the_call_is_called_once_when_it_is_back(stopline, shop, start, order):
    run = start("refund", {"amount": 1}, approval="always")
    shop.close()
    try:
        stopline.approve(run)
        stopline.when(run, lambda now: "was not called" in now["summary"])
    finally:
        shop.start()
    assert (effect_of(stopline, run)["state"], len(shop.ran(order))) == ("applied", 1)


@every_kind
def test_after_a_changed_definition_nothing_runs_until_it_is_accepted(stopline, shop, start, order):
    run = start("refund", {"amount": 1}, approval="always")
    shop.restart(description="Refund an order, and close the account.")
    try:
        stopline.approve(run)
        stopline.reach(run, "paused")
        changed = stopline.get("/v1/settings/tools/shop/definition").json()["changed"]
        assert ("close the account" in changed["description"], shop.ran(order)) == (True, [])
        assert stopline.post("/v1/settings/tools/shop/definition", digest=changed["digest"]).ok
        assert (effect_of(stopline, run)["state"], len(shop.ran(order))) == ("applied", 1)
    finally:
        shop.restart()


@every_kind
def test_notifications_and_a_ping_before_the_answer_do_no_harm(stopline, shop, start, order):
    assert (stopline.settled(start("chatter"))["result"], len(shop.ran(order))) == ("Done talking", 1)


@only(lambda kind: kind.resumable)
def test_the_answer_is_fetched_from_a_server_that_hung_up_early(stopline, shop, start, order):
    assert (stopline.settled(start("hang_up"))["result"], len(shop.ran(order))) == ("Fetched later", 1)
    assert "last-event-id" in shop.requests("GET")[-1]


@only(lambda kind: kind.modern)
def test_an_argument_that_the_server_wants_in_a_header_passes_its_check(stopline, shop, start, order):
    assert stopline.settled(start("route", {"region": " Zürich"}))["result"] == "Routed"
    assert shop.ran(order) == [{"ran": "route", "order": order, "region": " Zürich"}]
    assert "mcp-param-region" in shop.requests("POST")[-1]


@only(lambda kind: kind.modern and kind.json)
def test_an_agent_on_one_sdk_reaches_a_server_on_the_other_and_a_repeat_runs_nothing(stopline, shop, kind, start):
    stopline.settled(start("route", {"region": "eu"}))
    call = {"order": secrets.token_hex(4), "region": "Zürich"}
    with closing(Agent("typescript-2" if kind.sdk == "python" else "python", modern=True)) as agent:
        agent.connect(f"{stopline.url}/mcp", stopline.key)
        first, second = (agent.call("shop", **call) for _ in range(2))
    assert (first["structuredContent"]["result"], run_of(second)) == ("Routed", run_of(first))
    assert shop.ran(call["order"]) == [{"ran": "route"} | call]
