import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from stopline.demo.loopback import Answered
from tests.mcp.agent import META, MODERN, Agent, run_of, text_of
from tests.support.receiver import Held
from tests.support.waiting import until

REFUND = {"type": "object", "properties": {"order": {"type": "string"}, "amount": {"type": "number"}}}
REFUND["required"] = ["order", "amount"]


@pytest.fixture(scope="module")
def config(mailbox):
    return {"mcp": {"wait": "0.3s", "repeat_window": "1h"}, "email": mailbox.settings}


@pytest.fixture
def tool(stopline, receiver):
    def add(*answers, **fields):
        name, inlet = f"tool_{secrets.token_hex(3)}", receiver.inlet(*answers)
        stopline.set(f"tools/{name}", {"url": inlet.url} | fields)
        return name, inlet

    return add


def ended(stopline, agent, result):
    stopline.settled(run_of(result))
    return agent.status(result)


@pytest.mark.parametrize("modern", [False, True])
def test_a_call_waits_for_its_yes_and_is_sent_once_however_often_it_comes(stopline, tool, mailbox, modern):
    approver = f"ops-{modern}@example.com".lower()
    name, inlet = tool(Answered(200, {"refund": 7}), parameters=REFUND, approval={"approvers": [approver]})
    agent = Agent(stopline, modern=modern)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda amount: agent.call(name, amount=amount, order="A-1"), [80, "80", 80.0] * 2))
    first = results[0]
    assert {run_of(result)["id"] for result in results} == {run_of(first)["id"]}
    assert [result["structuredContent"]["replayed"] for result in results].count(False) == 1
    assert not first["isError"] and text_of(first).startswith("Not done yet. Do not send this again.")
    assert run_of(first)["id"] in text_of(first) and "http" not in str(first)
    assert list(first["structuredContent"]) == ["run_id", "status", "stop_reason", "summary", "result", "replayed"]

    stopline.approve(run_of(first), arguments={"amount": 60}, comment="Only the shoes")
    done = ended(stopline, agent, first)
    assert (done["content"][0]["text"], done["structuredContent"]["result"]) == ('{"refund":7}', {"refund": 7})
    assert '"amount":60' in text_of(done) and "Only the shoes" in done["structuredContent"]["summary"]
    again = agent.call(name, order="A-1", amount=80)
    assert again["structuredContent"]["replayed"] and "made before" in text_of(again)
    assert inlet.bodies == [{"order": "A-1", "amount": 60}]


def test_a_rejection_is_an_error_with_its_comment_and_is_not_asked_again(stopline, tool):
    (name, inlet), agent = tool(), Agent(stopline)
    run = run_of(agent.call(name, text="hello"))
    stopline.decide(stopline.approvals(run)[0], "reject", comment="Wrong customer")
    again = agent.call(name, text="hello")
    assert again["isError"] and again["content"][0]["text"].count("Wrong customer") == 1
    assert (run_of(again), again["structuredContent"]["stop_reason"], inlet.got) == (run, "approval_rejected", [])


@pytest.mark.parametrize(("answer", "reason"), [(Answered(400, "no"), "effect_failed"), (None, "outcome_unknown")])
def test_a_failure_or_a_doubt_is_an_error_that_a_repeat_only_joins(stopline, tool, answer, reason):
    (name, inlet), agent = tool(answer, approval="never"), Agent(stopline)
    stopline.settled(run_of(agent.call(name, n=1)))
    again = agent.call(name, n=1)
    assert (again["isError"], again["structuredContent"]["stop_reason"], len(inlet.got)) == (True, reason, 1)
    assert "Do not make this call again" in text_of(again)


def test_status_and_repeats_follow_a_persons_retry(stopline, tool):
    name, _ = tool(Answered(400, "no"), Answered(200, "done"), approval="never")
    first = (agent := Agent(stopline)).call(name, n=1)
    stopline.settled(stopline.act(stopline.settled(run_of(first)), "retry"))
    assert text_of(agent.status(first)) == "done"
    assert agent.call(name, n=1)["structuredContent"]["result"] == "done"


def test_lookups_are_fresh_and_a_repeatable_tool_joins_only_while_unsettled(stopline, tool):
    agent, held = Agent(stopline, scope="ticket-1"), Held()
    lookup, looked_up = tool(read_only=True)
    assert len({stopline.settled(run_of(agent.call(lookup, q="x")))["id"] for _ in range(2)}) == len(looked_up.got) == 2
    name, inlet = tool(held, approval="never", repeatable=True)
    first = run_of(agent.call(name, n=1))
    assert run_of(agent.call(name, n=1)) == first
    held.release()
    stopline.settled(first)
    assert stopline.settled(run_of(agent.call(name, n=1)))["id"] != first["id"]
    assert len(inlet.got) == 2


def test_the_window_ends_but_not_for_a_doubt_or_a_scope_and_a_backup_keeps_the_latest(launch, receiver, tmp_path):
    sure, unsure = receiver.inlet(), receiver.inlet(None)
    tools = {name: {"url": inlet.url, "approval": "never"} for name, inlet in [("sure", sure), ("unsure", unsure)]}
    stopline = launch({"mcp": {"repeat_window": "0.2s"}, "tools": tools})
    agent, scoped = Agent(stopline), Agent(stopline, scope="ticket-1")
    doubt, kept, first = agent.call("unsure"), scoped.call("sure", n=1), agent.call("sure", n=2)
    assert text_of(first) == '{"ok":true}'  # it waited for the reply
    second = until(lambda: run_of(again := agent.call("sure", n=2)) != run_of(first) and again)
    assert (run_of(agent.call("unsure")), run_of(scoped.call("sure", n=1))) == (run_of(doubt), run_of(kept))
    assert (sure.bodies, len(unsure.got)) == ([{"n": 1}, {"n": 2}, {"n": 2}], 1)

    assert stopline.cli("backup", str(tmp_path / "backup")).returncode == 0
    restored = launch({"tools": tools})
    assert restored.cli("restore", str(tmp_path / "backup")).returncode == 0
    assert run_of(Agent(restored).call("sure", n=2)) == run_of(second)


def test_only_the_address_and_the_key_tell_events_apart(stopline, tool):
    name, _ = tool()
    callers = [Agent(stopline), Agent(stopline, scope="t-1"), Agent(stopline, scope="t-2", subject="customer-7")]
    runs = [run_of(agent.call(name, n=1)) for agent in [*callers, Agent(stopline.new_key("other"))]]
    assert len({run["id"] for run in runs}) == 4
    forged = callers[1].ask("tools/call", name=name, arguments={"n": 1}, scope="t-9", _meta={"scope": "t-9"})
    assert run_of(forged) == runs[1]


@pytest.mark.parametrize(
    "query", [{"scope": ""}, {"scope": "ticket-undefined"}, {"scope": "{{ id }}"}, {"scoep": "t-1"}]
)
def test_a_broken_address_still_lists_tools_and_starts_nothing(stopline, tool, query):
    name, _ = tool()
    before, agent = stopline.get("/v1/runs").json()["data"][:1], Agent(stopline, **query)
    assert name in agent.tools()
    refused = agent.call(name, n=1)
    assert refused["isError"] and "mend the MCP address" in text_of(refused) and "scope" in text_of(refused)
    assert [run["id"] for run in stopline.get("/v1/runs").json()["data"][:1]] == [run["id"] for run in before]


def test_a_key_has_only_its_own_tools_and_runs(stopline, tool):
    (mine, _), (theirs, _) = tool(parameters=REFUND, description="Refund"), tool(body={"text": "Dear {{name}}"})
    stopline.set("tools/step", {"performed_by": "workflow"})
    everything = Agent(stopline).tools()
    assert "step" not in everything
    assert everything[theirs]["inputSchema"]["properties"] == {"name": {}}
    agent = Agent(stopline.new_key("narrow", tools=[mine]))
    assert list(listed := agent.tools()) == [mine, "stopline_status"] and listed[mine]["inputSchema"] == REFUND
    refused = agent.send("tools/call", name=theirs)
    assert (refused.status_code, refused.json()["error"]["code"]) == (200, -32602)
    assert agent.status(Agent(stopline).call(theirs, name="x"))["isError"]
    invalid = agent.call(mine, order="A-1")
    assert invalid["isError"] and "'amount' is a required property" in text_of(invalid)

    stopline.set("workspaces/acme", {})
    outsider = Agent(stopline.new_key("boss", "acme", scopes=["admin"]), tasks=True)
    assert list(outsider.tools()) == ["stopline_status"]
    run = run_of(agent.call(mine, order="A-1", amount=1))
    for method in ("tasks/get", "tasks/cancel"):
        assert outsider.send(method, taskId=run["id"]).json()["error"]["code"] == -32602
    assert stopline.read(run)["status"] == "awaiting_approval"
    assert Agent(stopline.new_key("reader", scopes=["review"])).send("ping").status_code == 403


def test_a_task_can_be_followed_and_cancelled(stopline, tool):
    (name, inlet), agent = tool(Answered(200, "sent")), Agent(stopline, tasks=True)
    kept, dropped = agent.call(name, n=1), agent.call(name, n=2)
    assert (kept["resultType"], kept["status"]) == ("task", "working")
    assert agent.call(name, n=1)["taskId"] == kept["taskId"]
    stopline.approve(run_of(kept))
    stopline.settled(run_of(kept))
    for task in (kept, dropped, dropped):
        assert agent.ask("tasks/cancel", taskId=task["taskId"])["resultType"] == "complete"
    assert text_of(agent.ask("tasks/get", taskId=kept["taskId"])["result"]) == "sent"
    assert agent.ask("tasks/get", taskId=dropped["taskId"])["status"] == "cancelled"
    assert inlet.bodies == [{"n": 1}]
    undeclared = Agent(stopline, modern=True).send("tasks/get", taskId=kept["taskId"])
    assert (undeclared.status_code, undeclared.json()["error"]["code"]) == (400, -32021)


def test_a_client_that_gives_up_cancels_nothing(stopline, tool):
    name, _ = tool()
    call = {"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": {"name": name, "arguments": {"n": 1}}}
    gave_up = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}
    answers = stopline.request("POST", "/mcp", json=[call, gave_up, call | {"id": 6}]).json()
    assert [answer["id"] for answer in answers] == [5, 6]
    alone = stopline.request("POST", "/mcp", json=gave_up)
    assert (alone.status_code, alone.text) == (202, "")
    assert stopline.read(run_of(answers[0]["result"]))["status"] == "awaiting_approval"


@pytest.mark.parametrize(
    ("method", "headers", "params", "status", "code"),
    [
        ("tools/list", {}, {"_meta": {META + "protocolVersion": MODERN}}, 400, -32602),
        ("tools/list", {"Mcp-Method": None}, {}, 400, -32020),
        ("tools/list", {"MCP-Protocol-Version": "2025-11-25"}, {}, 400, -32020),
        ("tools/call", {"Mcp-Name": "other"}, {"name": "stopline_status"}, 400, -32020),
        ("tools/call", {"Mcp-Name": "=?base64?bm9uZQ==?="}, {"name": "none"}, 400, -32602),
        ("tools/call", {}, {"name": "stopline_status", "arguments": [1]}, 400, -32602),
        (
            "tools/list",
            {"MCP-Protocol-Version": "2030-01-01"},
            {"_meta": {META + "protocolVersion": "2030-01-01", META + "clientCapabilities": {}}},
            400,
            -32022,
        ),
        ("ping", {}, {}, 404, -32601),
        ("tools/list", {"Origin": "http://evil.example", "Host": "evil.example"}, {}, 403, -32600),
        ("tools/list", {"Authorization": "Bearer wrong"}, {}, 401, -32600),
    ],
)
def test_a_faulty_request_gets_its_code(stopline, method, headers, params, status, code):
    answer = Agent(stopline, modern=True).send(method, headers, **params)
    assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)


def test_both_eras_open_and_anything_else_is_told_what_this_is(stopline):
    agent = Agent(stopline)
    for theirs, ours in [("2025-06-18", "2025-06-18"), ("2024-11-05", "2025-11-25"), ([], "2025-11-25")]:
        assert agent.ask("initialize", protocolVersion=theirs)["protocolVersion"] == ours
    assert agent.send("ping", {"Origin": stopline.url}).json()["result"] == {}
    assert MODERN in Agent(stopline, modern=True).ask("server/discover")["supportedVersions"]
    assert (opened := stopline.get("/mcp")).status_code == 405 and "Streamable" in opened.text
    for body, code in [("{", -32700), ("[]", -32600), ('{"tool": "x"}', -32600), ("7", -32600)]:
        answer = stopline.request("POST", "/mcp", data=body)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, code)


def test_n8n_is_given_no_reason_to_add_its_own_fields_and_a_call_that_has_them_is_refused(stopline, tool):
    named, _ = tool(parameters=REFUND | {"additionalProperties": True})
    bare, inlet = tool(approval="never")
    agent = Agent(stopline)
    assert agent.tools()[named]["inputSchema"] == REFUND
    assert agent.tools()[bare]["inputSchema"]["additionalProperties"] is True
    refused = agent.call(bare, text="Hello", toolCallId="call_1")
    assert refused["isError"] and "must list its fields" in text_of(refused) and inlet.got == []
