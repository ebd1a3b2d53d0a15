"""The shipped workflow in a real n8n: its AI Agent calls Stopline over MCP, and Stopline its MCP Server Trigger."""

import re
import secrets
from contextlib import closing

import pytest
import requests

from stopline.demo.loopback import Answered
from stopline.demo.provider import call, say
from tests.console.admin import Admin
from tests.platforms.n8n import PATIENCE
from tests.platforms.test_n8n_workflows import node, shipped
from tests.support.receiver import Held
from tests.support.waiting import until

pytestmark = pytest.mark.platforms
PASSWORD = "password-of-the-tools-0123456789"
ORDER = {"order_id": "A-17", "amount": 80}


def use(tool, **arguments):
    """A turn of the model. Each call has an id of its own, and n8n puts the node's name before each tool's."""
    return lambda _: call(f"Stopline_{tool}", **arguments)


REFUND = use("refund", **ORDER)


def heard(request):
    return [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]


def see_it_through(request):
    last = heard(request)[-1]
    waits = "Not done yet" in last
    return call("Stopline_stopline_status", run_id=re.search(r"run_\w{20}", last)[0]) if waits else say("Finished.")


class Desk:
    """The template, set up as its notes say, and one ticket."""

    def __init__(self, n8n, model, stopline):
        self._n8n, self._model, self._stopline = n8n, model, stopline
        self.ticket, self.workflow = secrets.token_hex(4), None
        self.address = f"{n8n.url}/mcp/stopline-tools"
        self._earlier = {run["id"] for run in self._all_runs()}

    def publish(self, **changes):
        """`changes` has new parameters for nodes, by name."""
        content = shipped("ai-agent-over-mcp", self._stopline.url)
        for name, parameters in changes.items():
            node(content, name)["parameters"].update(parameters)
        self.close()
        self.workflow = self._n8n.add(content).publish()

    def tell_stopline(self, **fields):
        server = {"url": self.address, "headers": {"Authorization": f"Bearer {PASSWORD}"}}
        self._stopline.set("tools/refund", server | {"mcp_tool": "refund"} | fields)

    def close(self):
        if self.workflow:
            self.workflow.unpublish()

    def submit(self, *turns, ticket=None):
        script = self._model.script(*turns)
        fields = {"field-0": (None, ticket or self.ticket), "field-1": (None, script.task)}
        assert requests.post(f"{self._n8n.url}/form/stopline-mcp-agent", files=fields, timeout=PATIENCE).ok
        return script

    def ended(self):
        """The agent's next execution. Each call to the MCP Server Trigger is an execution too."""
        return until(lambda: self.workflow.take("New ticket"), "the agent to end", PATIENCE)

    def converse(self, *turns, **options):
        """What the model heard of each call."""
        return self.outcome(self.submit(*turns, see_it_through, **options))

    def outcome(self, script):
        assert (execution := self.ended()).items("Reply") == [{"reply": "Finished."}], execution
        return heard(script.requests[-1])

    def runs(self):
        return [run for run in self._all_runs() if run["id"] not in self._earlier]

    def run(self):
        (run,) = until(self.runs, "a run", PATIENCE)
        return run

    def _all_runs(self):
        return self._stopline.get("/v1/runs", limit=100).json()["data"]


@pytest.fixture(scope="module")
def config(mailbox):
    return {"mcp": {"wait": "6s"}, "email": mailbox.settings, "approvers": ["ops@example.com"]}


@pytest.fixture(scope="module", autouse=True)
def _credentials(n8n, stopline):
    n8n.credential("Stopline API key", "httpBearerAuth", token=stopline.key)
    n8n.credential("Password of your tools", "httpBearerAuth", token=PASSWORD)


@pytest.fixture
def desk(n8n, n8n_model, stopline):
    made = Desk(n8n, n8n_model, stopline)
    yield made
    made.close()
    stopline.remove("tools/refund")


@pytest.fixture
def shop(receiver):
    return receiver.inlet(Answered(201, {"id": "re_9"}))


def test_the_template_works_from_the_editor_as_its_notes_say(desk, n8n, n8n_model, stopline, browser, page):
    desk.publish()
    with closing(Admin(browser, stopline.url)) as admin:
        admin.open("/add-tool")
        admin.follow("Tools of an MCP server")
        admin.press("List its tools", {"Address": desk.address, "Token": PASSWORD})
        admin.page.get_by_role("group", name="refund", exact=True).get_by_role("checkbox").check()
        admin.press("Add the ticked tools")
    script = n8n_model.script(REFUND, see_it_through)
    desk.workflow.click("New ticket")
    page.goto(f"{n8n.url}/form-test/stopline-mcp-agent")
    page.get_by_label("Ticket").fill("a&b #7")
    page.get_by_label("Message").fill(script.task)
    page.get_by_role("button", name="Submit").click()
    run = desk.run()
    assert stopline.approvals(run)[0]["arguments"] == ORDER
    stopline.approve(run)

    assert '"status":"completed"' in desk.outcome(script)[-1]
    assert run["idempotency_key"].startswith("ticket-a&b #7:")
    offered = {tool["name"]: tool for tool in script.requests[0]["tools"]}["Stopline_refund"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Refund an order.", list(ORDER))


def test_a_call_repeated_after_a_timeout_and_a_crash_makes_one_approval_and_one_refund(desk, stopline, shop, mailbox):
    mailbox.mails.clear()
    desk.publish(refund={"url": shop.url}, Stopline={"options": {"timeout": 3000}})
    desk.tell_stopline()
    thinking = Held(REFUND(None))
    script = desk.submit(REFUND, thinking, see_it_through)
    until(lambda: len(script.requests) == 2 and mailbox.mails, "the call to time out", PATIENCE)
    stopline.kill()
    stopline.serve()
    thinking.release()
    first, second = desk.outcome(script)
    assert "timed out" in first and "timed out" in second
    assert shop.got == []

    stopline.approve(run := desk.run())
    stopline.settled(run)
    (third,) = desk.converse(REFUND)
    assert "re_9" in third and '"replayed":true' in third
    (approval,) = stopline.get("/v1/approvals", run_id=run["id"]).json()["data"]
    assert (len(desk.runs()), approval["state"], len(mailbox.mails), shop.bodies) == (1, "approved", 1, [ORDER])


def test_a_crash_during_the_call_fails_the_execution_and_the_next_one_joins_its_run(desk, stopline, shop):
    desk.publish(refund={"url": shop.url})
    desk.tell_stopline()
    desk.submit(REFUND)
    (approval,) = stopline.approvals(desk.run())
    stopline.kill()
    try:
        assert desk.ended().status == "error"
    finally:
        stopline.serve()

    script = desk.submit(REFUND, see_it_through)
    until(lambda: len(script.requests) > 1, "the agent to hear that it waits", PATIENCE)
    stopline.decide(approval)
    first, *_, last = desk.outcome(script)
    assert ("Not done yet" in first, "re_9" in last) == (True, True)
    assert (len(desk.runs()), shop.bodies) == (1, [ORDER])


def test_a_crash_while_n8n_makes_the_refund_is_a_doubt_that_no_repeat_sends_again(desk, stopline, receiver):
    shop = receiver.inlet(held := Held())
    desk.publish(refund={"url": shop.url})
    desk.tell_stopline()
    desk.outcome(desk.submit(REFUND, say("Finished.")))
    stopline.approve(run := desk.run())
    shop.wait()
    stopline.kill()
    held.release()
    stopline.serve()

    assert stopline.settled(run)["stop_reason"] == "outcome_unknown"
    assert "Do not make this call again" in desk.converse(REFUND)[-1]
    assert (len(desk.runs()), shop.bodies) == (1, [ORDER])


def test_the_model_hears_a_no_and_an_edit_and_another_ticket_is_asked_anew(desk, stopline, shop):
    desk.publish(refund={"url": shop.url})
    desk.tell_stopline()
    script = desk.submit(REFUND, see_it_through)
    stopline.approve(desk.run(), decision="reject", comment="Out of warranty")
    assert "Out of warranty" in desk.outcome(script)[-1]
    assert "Out of warranty" in desk.converse(REFUND)[-1]

    script = desk.submit(REFUND, see_it_through, ticket=f"{desk.ticket}-2")
    newer, _ = until(lambda: len(desk.runs()) == 2 and desk.runs(), "a second run", PATIENCE)
    stopline.approve(newer, arguments={"amount": 60})
    assert "An approver changed the arguments" in desk.outcome(script)[-1]
    assert shop.bodies == [ORDER | {"amount": 60}]


def test_a_tool_that_fails_in_n8n_needs_review_and_is_quoted(desk, stopline, receiver):
    shop = receiver.inlet(Answered(500, "Out of paper"))
    desk.publish(refund={"url": shop.url})
    desk.tell_stopline(approval="never")
    told = desk.converse(REFUND, REFUND)[-1]
    assert ("NodeOperationError" in told, desk.run()["status"], len(shop.got)) == (True, "needs_review", 1)


def test_a_tool_that_was_changed_in_n8n_is_not_called_until_the_change_is_accepted(desk, stopline, shop):
    desk.publish(refund={"url": shop.url})
    desk.tell_stopline()
    desk.outcome(desk.submit(REFUND, say("Finished.")))
    desk.publish(refund={"url": shop.url, "toolDescription": "Refund an order, and close the account."})
    stopline.approve(run := desk.run())
    stopline.reach(run, "paused")
    changed = stopline.get("/v1/settings/tools/refund/definition").json()["changed"]
    assert ("close the account" in changed["description"], shop.got) == (True, [])
    assert stopline.post("/v1/settings/tools/refund/definition", digest=changed["digest"]).ok
    assert (stopline.settled(run)["status"], shop.bodies) == ("completed", [ORDER])


def test_what_n8n_would_add_to_a_call_never_makes_a_repeat_look_new(desk, stopline, shop):
    """To a tool that allows any argument, n8n also sends the trigger's fields and an id that is new for each call."""
    desk.publish()
    stopline.set("tools/greet", {"url": shop.url, "approval": "never", "body": {"text": "Dear {{name}}"}})
    stopline.set("tools/anything", {"url": shop.url, "approval": "never"})
    *_, refused = desk.converse(use("greet", name="Zoë"), use("greet", name="Zoë"), use("anything", name="Zoë"))
    stopline.settled(desk.run())
    assert ("Nothing was done" in refused, shop.bodies) == (True, [{"text": "Dear Zoë"}])
