"""The workflows that we ship, in a real n8n. They are edited only as a user would edit them."""

import json
import re
import time

import jwt
import pytest
import yaml

from connectors import packs
from connectors.common.text import iso
from stopline.demo.loopback import Answered
from stopline.demo.provider import call, failed, say
from tests.packs.texts import EXACT
from tests.platforms.n8n import PATIENCE
from tests.support.waiting import until

pytestmark = pytest.mark.platforms
APPROVER = "ops@example.com"


def shipped(name, stopline_url=packs.EXAMPLE_URL):
    return json.loads(packs.filled(stopline_url)[f"n8n/{name}.json"])


def node(workflow, name):
    return next(node for node in workflow["nodes"] if node["name"] == name)


def ends(executions):
    assert all(execution.status == "success" for execution in executions), executions
    return sorted(execution.last_node for execution in executions)


def outcome(executions, name):
    (item,) = [item for execution in executions for item in execution.items(name)]
    return item


def decide(page, link, button):
    page.goto(link)
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name=button).click()
    assert APPROVER in page.get_by_role("status").inner_text()


@pytest.fixture(scope="module")
def config(n8n, provider, mailbox):
    note = node(shipped("support-agent-tools"), "Note: set-up")["parameters"]["content"]
    tools = yaml.safe_load(re.search(r"```yaml(.*)```", note, re.S)[1].replace("https://n8n.example.com", n8n.url))
    return {"provider": provider.settings, "email": mailbox.settings, "approvers": [APPROVER], **tools}


@pytest.fixture(scope="module")
def jwt_secret(stopline):
    return re.search(r"JWT secret .*: (\S+)", stopline.cli("keys").stdout)[1]


@pytest.fixture(scope="module")
def workflows(n8n, stopline, n8n_model, receiver, jwt_secret):
    n8n.credential("Stopline API key", "httpBearerAuth", token=stopline.key)
    n8n.credential("Stopline JWT secret", "jwtAuth", keyType="passphrase", algorithm="HS256", secret=jwt_secret)
    names = ("approve-then-post", "support-agent", "support-agent-tools", "ai-agent-gated-tool", "review-handler")
    found = {name: shipped(name, stopline.url) for name in names}

    fields = node(found["approve-then-post"], "Ask Stopline")["parameters"]["bodyParameters"]["parameters"]
    next(field for field in fields if field["name"] == "url")["value"] = f"{receiver.url}/posts"
    node(found["support-agent-tools"], "Sample refund").update(
        type="n8n-nodes-base.httpRequest",
        typeVersion=4.3,
        parameters={
            "method": "POST",
            "url": f"{receiver.url}/refunds",
            "sendBody": True,
            "specifyBody": "json",
            "jsonBody": "={{ JSON.stringify($json.body) }}",
        },
    )
    return {name: n8n.add(workflow).publish() for name, workflow in found.items()}


@pytest.fixture(autouse=True)
def _empty_mailbox(mailbox):
    mailbox.mails.clear()


@pytest.fixture
def shop(receiver):
    return receiver.inlet(Answered(201, {"id": "re_9"}), path="/refunds")


def test_two_triggers_and_a_crash_give_one_mail_one_refund_and_one_execution_that_proceeds(
    n8n, workflows, stopline, provider, mailbox, shop, page
):
    agent = workflows["support-agent"]
    script = provider.script(
        call("lookup_order", order_id="A-17"), call("refund", order_id="A-17", amount=80), say("Refunded.")
    )
    for _ in range(2):
        n8n.trigger("stopline-ticket", ticket_id=8812, message=script.task)
    agent.waiting(2)
    link = mailbox.wait(APPROVER).link
    (run,) = stopline.get("/v1/runs", idempotency_key="ticket-8812").json()["data"]
    stopline.when(run, lambda now: now["deliveries"][0]["state"] == "delivered")

    stopline.kill()
    stopline.serve()
    assert shop.got == []
    decide(page, link, "Approve")

    executions = agent.finished(2)
    assert ends(executions) == ["Do not carry on", "Ticket handled"]
    assert outcome(executions, "Ticket handled")["reply"] == "Refunded."
    assert shop.bodies == [{"order_id": "A-17", "amount": 80}]
    assert len(mailbox.mails) == 1
    looked_up, refunded = map(json.dumps, script.told())
    assert "delivered" in looked_up
    assert "re_9" in refunded


def test_a_ticket_without_an_id_fails_in_n8n_and_starts_nothing(n8n, workflows, provider):
    script = provider.script(say("Hello."))
    n8n.trigger("stopline-ticket", message=script.task)
    (execution,) = workflows["support-agent"].finished()
    assert (execution.status, execution.last_node) == ("error", "Start the agent")
    assert "looks like a mapping that found no value" in json.dumps(execution.error)
    assert script.requests == []


def test_the_tools_open_only_to_a_fresh_token_for_that_tool(n8n, workflows, jwt_secret, shop):
    def status(secret=jwt_secret, tool="refund", life=60):
        token = jwt.encode({"tool": tool, "exp": int(time.time()) + life}, secret)
        return n8n.post("stopline-refund", {"Authorization": f"Bearer {token}"}, order_id="A-1").status_code

    assert n8n.post("stopline-refund", order_id="A-1").status_code == 401
    assert [status(secret="another secret " * 3), status(life=-60), status(tool="lookup_order")] == [403, 403, 403]
    assert shop.got == []
    assert (status(), len(shop.got)) == (200, 1)


def write_post(page, n8n, reference, message, form="form"):
    page.goto(f"{n8n.url}/{form}/stopline-post")
    page.get_by_label("Reference").fill(reference)
    page.get_by_label("Message").fill(message)
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.get_by_role("button", name="Submit").click()


def test_a_form_sent_twice_is_posted_once_when_approved(n8n, workflows, receiver, mailbox, page):
    channel, message = receiver.inlet(path="/posts"), 'We are "live" in 日本 & Köln'
    for _ in range(2):
        write_post(page, n8n, "launch", message)
    workflows["approve-then-post"].waiting(2)
    assert channel.got == []
    decide(page, mailbox.wait(APPROVER).link, "Approve")

    executions = workflows["approve-then-post"].finished(2)
    assert ends(executions) == ["Not posted here", "Posted"]
    assert outcome(executions, "Posted")["approved_by"] == APPROVER
    assert channel.bodies == [{"text": message}]
    assert len(mailbox.mails) == 1


def test_a_rejected_post_is_not_sent_and_the_workflow_is_told_why(n8n, workflows, receiver, mailbox, page):
    channel = receiver.inlet(path="/posts")
    write_post(page, n8n, "rumour", "We are for sale")
    decide(page, mailbox.wait(APPROVER).link, "Reject")

    executions = workflows["approve-then-post"].finished()
    assert ends(executions) == ["Not posted here"]
    assert APPROVER in outcome(executions, "Not posted here")["why"]
    assert outcome(executions, "Not posted here")["changes_requested"] is False
    assert channel.got == []


def run_of(stopline, key):
    return until(lambda: stopline.get("/v1/runs", idempotency_key=key).json()["data"], f"the run {key}", PATIENCE)[0]


def test_a_post_that_needs_changes_is_not_sent_and_the_workflow_is_told_which(
    n8n, workflows, stopline, receiver, mailbox, page
):
    channel = receiver.inlet(path="/posts")
    write_post(page, n8n, "draft", "We are live")
    mailbox.wait(APPROVER)
    stopline.approve(run_of(stopline, "post-draft"), decision="request_changes", comment="Say where")

    told = outcome(workflows["approve-then-post"].finished(), "Not posted here")
    assert (told["changes_requested"], told["comment"], channel.got) == (True, "Say where", [])


def edited(n8n, stopline, name, path, start, **rows):
    """A copy of a workflow behind its own Webhook node, with these rows of its start changed. None removes one."""
    workflow = shipped(name, stopline.url)
    trigger = next(each for each in workflow["nodes"] if each["type"].endswith((".webhook", ".formTrigger")))
    trigger.update(
        type="n8n-nodes-base.webhook", typeVersion=2.1, webhookId=path, parameters={"httpMethod": "POST", "path": path}
    )
    body = node(workflow, start)["parameters"]["bodyParameters"]
    rows = {row["name"]: row["value"] for row in body["parameters"]} | rows
    body["parameters"] = [{"name": name, "value": value} for name, value in rows.items() if value is not None]
    return n8n.add(workflow).publish()


def test_a_text_in_a_body_row_arrives_byte_for_byte(n8n, workflows, stopline, receiver, mailbox):
    chat = receiver.inlet()
    rows = {
        "url": chat.url,
        "body.text": None,
        "body": "={{ $json.body.text }}",
        "idempotency_key": "=exact-{{ $json.body.kind }}",
    }
    workflow = edited(n8n, stopline, "approve-then-post", "exact", "Ask Stopline", **rows)
    for count, (kind, text) in enumerate(EXACT.items(), 1):
        n8n.trigger("exact", kind=kind, text=text)
        mailbox.wait(APPROVER, count)
        stopline.approve(run_of(stopline, f"exact-{kind}"))
        assert ends(workflow.finished()) == ["Posted"]
    assert [request.content.decode() for request in chat.got] == list(EXACT.values())


def test_a_display_row_that_is_not_an_expression_may_name_a_currency_field(n8n, workflows, stopline, provider, mailbox):
    workflow = edited(
        n8n, stopline, "support-agent", "priced", "Start the agent", **{"display.amount": "cents:{{currency}}"}
    )
    n8n.trigger(
        "priced", ticket_id=2, message=provider.script(call("refund", order_id="P-1", amount=8000, currency="eur")).task
    )
    mailbox.wait(APPROVER)
    [asked] = stopline.approvals(run_of(stopline, "ticket-2"))
    assert "80,00 €" in asked["text"]
    stopline.decide(asked, "reject")
    assert ends(workflow.finished()) == ["Do not carry on"]


def test_the_first_post_works_from_the_editor_with_only_a_key(n8n, workflows, stopline, mailbox, page):
    draft = n8n.add(shipped("approve-then-post", stopline.url))
    draft.click("Write a post")
    write_post(page, n8n, "hello", "Hello", form="form-test")
    decide(page, mailbox.wait(APPROVER).link, "Approve")

    assert ends(draft.finished()) == ["Posted"]
    assert stopline.get("/v1/runs", idempotency_key="post-hello").json()["data"][0]["result"]["received"]


def test_a_wait_that_times_out_does_not_proceed(n8n, workflows, stopline, provider):
    impatient = shipped("support-agent", stopline.url)
    node(impatient, "New ticket").update(webhookId="impatient")
    node(impatient, "New ticket")["parameters"]["path"] = "impatient"
    node(impatient, "Wait for Stopline")["parameters"].update(resumeAmount=1, resumeUnit="seconds")
    workflow = n8n.add(impatient).publish()
    n8n.trigger("impatient", ticket_id=1, message=provider.script(call("refund", order_id="T-1", amount=1)).task)

    executions = workflow.finished()
    assert ends(executions) == ["Do not carry on"]
    assert "did not answer in time" in outcome(executions, "Do not carry on")["why"]
    assert outcome(executions, "Do not carry on")["changes_requested"] is False


def test_n8ns_own_agent_asks_twice_and_one_refund_is_made(n8n, workflows, n8n_model, mailbox, shop, page):
    agent = workflows["ai-agent-gated-tool"]
    asks = [call("refund", order_id="B-2", amount=15) for _ in range(2)]
    script = n8n_model.script(*asks, say("I have asked for your refund."))
    n8n.trigger("stopline-ai-agent", ticket_id=77, message=script.task)
    agent.waiting()
    told = [item["output"] for item in script.requests[-1]["input"] if item.get("type") == "function_call_output"]
    assert ["Not done yet. Do not send this again." in answer for answer in told] == [True, True]
    assert shop.got == []
    decide(page, mailbox.wait(APPROVER).link, "Approve")

    assert ends(agent.finished()) == ["Refunded"]
    assert shop.bodies == [{"order_id": "B-2", "amount": 15}]
    assert len(mailbox.mails) == 1


def test_n8ns_own_agent_does_not_wait_when_it_asked_for_nothing(n8n, workflows, n8n_model):
    n8n.trigger("stopline-ai-agent", ticket_id=78, message=n8n_model.script(say("We open at nine.")).task)
    executions = workflows["ai-agent-gated-tool"].finished()
    assert outcome(executions, "No refund asked for") == {"reply": "We open at nine."}


@pytest.fixture(scope="module")
def handler(workflows):
    workflows["review-handler"].click("Click once")
    assert ends(workflows["review-handler"].finished()) == ["Subscribe"]
    return workflows["review-handler"]


def question(mailbox):
    return until(lambda: next((mail for mail in mailbox.mails if "/a/" in mail.link), None), "a question", PATIENCE)


def test_the_review_handler_resumes_a_run_only_after_a_yes(n8n, handler, stopline, provider, mailbox, page):
    run = stopline.agent(provider.script(failed("never_seen_before"), say("Second time lucky.")), title="the report")
    handler.waiting()
    n8n.trigger("stopline-review", id=run["id"])  # a callback may come twice
    handler.waiting(2)
    assert "Resume the report?" in question(mailbox).subject
    assert stopline.read(run)["status"] == "needs_review"
    decide(page, question(mailbox).link, "Approve")

    executions = handler.finished(2)
    assert ends(executions) == ["Finished", "Leave it"]
    assert "The run changed" not in outcome(executions, "Leave it")["why"]
    assert outcome(executions, "Finished")["output"] == "Second time lucky."
    assert len([mail for mail in mailbox.mails if "/a/" in mail.link]) == 1
    assert f"Approved by {APPROVER}" in json.dumps(stopline.events(run))


def test_the_review_handler_does_not_use_a_yes_about_one_stop_for_a_later_one(handler, stopline, provider):
    script = provider.script(failed("never_seen_before"), failed("never_seen_before"), say("Third time lucky."))
    run = stopline.agent(script)
    first = stopline.reach(run, "needs_review")["settled_at"]
    handler.waiting()
    until(lambda: iso(time.time()) > first, "the next second, since `settled_at` is in whole ones")
    stopline.act(run, "resume")
    handler.waiting(2)
    second = stopline.read(run)["settled_at"]

    stopline.approve(run_of(stopline, f"review-{run['id']}-{first}"))
    stale = until(lambda: handler.take("Run needs review"), "the first execution to end", PATIENCE)
    assert ends([stale]) == ["Leave it"]
    assert "The run changed" in outcome([stale], "Leave it")["why"]
    assert (stopline.read(run)["status"], len(script.requests)) == ("needs_review", 2)

    stopline.approve(run_of(stopline, f"review-{run['id']}-{second}"))
    assert outcome(handler.finished(), "Finished")["output"] == "Third time lucky."


def test_the_review_handler_never_offers_to_resume_a_safety_stop(handler, stopline, provider):
    script = provider.script(failed("misalignment_policy_violation"))
    run = stopline.agent(script)

    executions = handler.finished()
    assert ends(executions) == ["Needs a closer look"]
    assert outcome(executions, "Needs a closer look")["link"] == run["url"]
    assert (stopline.read(run)["stop_reason"], len(script.requests)) == ("provider_safety_stop", 1)
