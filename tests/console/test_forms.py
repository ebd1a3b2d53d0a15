"""The console's forms act once and only on what they showed, and its pages say what really happened."""

import html
import json
import re
import subprocess

import pytest
import requests
from playwright.sync_api import expect

from stopline.demo.loopback import Answered
from stopline.demo.provider import Turn, call, error, say
from tests.approvals.people import hidden_in, words
from tests.support.service import ADMIN_KEY
from tests.support.waiting import until

SECRETS = {"admin": ADMIN_KEY, "ben": "the-secret-key-of-ben", "n8n": "the-secret-key-of-n8n"}
OK, BROKEN = Answered(200, {"id": "re_9"}), Answered(500)


@pytest.fixture(scope="module")
def config(receiver, provider):
    undo = {"method": "DELETE", "url": receiver.url + "/reversals/{{response.refund.id}}"}
    return {
        "provider": provider.settings,
        "providers": {"second": provider.settings | {"model": "the-seconds-model"}},
        "timezone": "Asia/Tokyo",
        "keys": {"ben": {"secret": SECRETS["ben"], "scopes": ["admin"]}, "n8n": {"secret": SECRETS["n8n"]}},
        "tools": {"refund": {"url": f"{receiver.url}/refunds", "approval": "never", "undo": undo}},
    }


class Operator:
    def __init__(self, stopline, name):
        self.base, self.session = f"{stopline.url}/console", requests.Session()
        self.form("/login")(key=SECRETS[name])

    def read(self, path):
        return words(self.session.get(self.base + path, timeout=60))

    def choices(self, path):
        return re.findall(r'<option value="(.*?)"', self.session.get(self.base + path, timeout=60).text)

    def form(self, path, to=None):
        """Open a page. The function that this gives sends its last form, or the first one that leads `to`."""
        forms = self.session.get(self.base + path, timeout=60).text.split("<form")
        hidden = hidden_in(next(form for form in forms if f'{to}"' in form) if to else forms[-1])
        return lambda **typed: self.session.post(self.base + (to or path), hidden | typed, timeout=60)


@pytest.fixture
def ana(stopline):
    return Operator(stopline, "admin")


@pytest.fixture
def ben(stopline):
    return Operator(stopline, "ben")


def reconcile_path(run):
    return f"/runs/{run['id']}/effects/{run['effects'][0]['id']}/reconcile"


def test_a_reconcile_form_left_open_settles_no_later_attempt(stopline, receiver, ana, ben):
    refunds = receiver.inlet(BROKEN, path="/refunds")
    run = stopline.settled(stopline.effect(tool="refund"))
    left_open, own = ana.form(reconcile_path(run)), ben.form(reconcile_path(run))
    assert [own(outcome="not_applied").status_code for _ in range(2)] == [200, 200]
    assert "cannot tell" not in stopline.read(run)["summary"]
    resume = ben.form(f"/runs/{run['id']}/resume")
    assert [resume().status_code for _ in range(2)] == [200, 200]
    stopline.when(run, lambda now: now["status"] == "needs_review" and now["effects"][0]["attempts"] == 2)

    stale = left_open(outcome="not_applied", note="Looked at nine")
    assert stale.status_code == 409 and "Looked at nine" in words(stale)
    assert "ben found that it did not happen" in words(stale) and "Resumed by ben" in words(stale)
    assert (stopline.read(run)["unknown_count"], len(refunds.got)) == (1, 2)
    story = ana.read(f"/runs/{run['id']}")
    assert story.index("Stopline cannot tell", story.index("Timeline")) < story.index("ben found that")
    assert story.rindex("It may or may not have happened") > story.index("Resumed by ben") and " JST" in story


def test_a_second_retry_is_told_that_its_instructions_were_not_used(stopline, provider, ana, ben):
    script = provider.script(error(400, "invalid_value"), say("Done"))
    run = stopline.settled(stopline.using(SECRETS["n8n"]).agent(script, tools=["refund"]))
    first, second = (operator.form(f"/runs/{run['id']}/retry") for operator in (ben, ana))
    child, again = [first(instructions="Be brief", tools="refund") for _ in range(2)]
    assert child.url == again.url != run["url"] and "Started by ben" in words(child)
    late = words(second(instructions="Refund nothing"))
    assert "Retried by ben" in late and "Nothing was done" in late and "What you had typed Refund nothing" in late
    assert stopline.act(run, "retry", instructions="Be brief")["warnings"] == []
    warned = stopline.act(run, "retry", instructions="Refund nothing", tools=[])["warnings"]
    assert warned == ["ben had already retried the run, so your instructions and tools were not used."]


def test_a_runs_own_progress_does_not_make_a_cancel_stale(stopline, receiver, ana):
    inlet = receiver.inlet()
    run = stopline.effect(steps=[{"url": inlet.url, "body": {"n": n}} for n in (1, 2)])
    cancel = ana.form(f"/runs/{run['id']}/cancel")
    stopline.approve(run)
    stopline.when(run, lambda now: now["applied_count"])
    assert (cancel().status_code, stopline.settled(run)["stop_reason"]) == (200, "cancelled")


def test_send_again_sends_only_what_failed_and_only_once(stopline, receiver, ana, ben):
    gone, heard = receiver.inlet(Answered(410), OK), receiver.inlet()
    run = stopline.effect(url=receiver.inlet().url, approval="never", callback_url=gone.url, callback_on="completed")
    stopline.when(run, lambda now: now["warnings"])
    stopline.act(run, "callbacks", callback_url=heard.url)
    heard.wait()
    path = f"/runs/{run['id']}"
    click, other = ana.form(path, f"{path}/deliver"), ben.form(path, f"{path}/deliver")
    assert click().status_code == 200
    stopline.when(run, lambda now: not now["warnings"] and all(d["state"] == "delivered" for d in now["deliveries"]))
    assert click().status_code == 200 and "Sent again by admin" in words(other())
    assert [delivery["attempts"] for delivery in stopline.read(run)["deliveries"]] == [2, 1]


def test_each_pause_stands_until_it_is_lifted_itself(stopline, ana, ben):
    def notes():
        return [pause["note"] for pause in stopline.get("/v1/me").json()["pauses"]]

    first = ana.form("/pause")
    first(note="First")
    lift_first, lift_it_too = ana.form("/runs", "/unpause"), ben.form("/runs", "/unpause")
    ana.form("/pause")(note="Same key, another person")
    for _ in range(2):
        stopline.using(SECRETS["ben"]).post("/v1/pause", note="Ben's")
    first(note="First")
    assert notes() == ["First", "Same key, another person", "Ben's"]

    assert [lift_first().status_code for _ in range(2)] == [200, 200]
    assert "admin had already lifted that pause" in words(lift_it_too())
    first(note="First")
    for _ in range(2):
        stopline.using(SECRETS["ben"]).post("/v1/unpause")
    assert notes() == ["Same key, another person"]
    assert not stopline.using(SECRETS["ben"]).post("/v1/unpause", by="admin").json()["paused"]
    stopline.post("/v1/pause")
    assert not stopline.using(SECRETS["ben"]).post("/v1/unpause").json()["paused"]


def test_reconcile_asks_for_what_undo_needs_and_a_failed_undo_is_in_the_inbox(stopline, receiver, ana):
    receiver.inlet(BROKEN, path="/refunds")
    reversals = receiver.inlet(Answered(404, "No such refund"), OK, path="/reversals")
    run = stopline.settled(stopline.using(SECRETS["n8n"]).effect(tool="refund"))
    assert "If it happened: its Refund › ID" in ana.read(reconcile_path(run))
    ana.form(reconcile_path(run))(outcome="applied", **{"result.refund.id": " re_77 "})
    assert "Started by admin" in words(ana.form(f"/runs/{run['id']}/undo")())
    assert reversals.wait().path == "/reversals/re_77"

    now = stopline.when(run, lambda now: "failed" in now["summary"])
    assert "No such refund" in now["summary"] and "Undos that failed" in ana.read("")
    retry = stopline.act({"id": now["undone_by"]}, "retry")
    stopline.when(run, lambda now: f"It was undone by {retry['id']}" in now["summary"])
    assert "Undos that failed" not in ana.read("")


def test_a_failed_undo_can_be_taken_off_the_inbox(stopline, receiver, ana):
    receiver.inlet(Answered(200, {"refund": {"id": 1}}), path="/refunds")
    receiver.inlet(Answered(404), path="/reversals")
    undo = stopline.settled(stopline.act(stopline.settled(stopline.effect(tool="refund")), "undo"))
    assert "Undos that failed" in ana.read("")
    inbox = ana.form(f"/runs/{undo['id']}", f"/runs/{undo['id']}/dismiss")()
    assert "Undos that failed" not in inbox.text and stopline.read(undo)["next_actions"] == ["retry"]


def test_a_limit_may_be_typed_as_it_is_shown_and_a_fault_names_its_box(stopline, provider, receiver, ana):
    receiver.inlet(path="/refunds")
    run = stopline.settled(stopline.agent(provider.script(call("refund"), say("Done")), tools="refund", max_tokens=50))
    resume = ana.form(f"/runs/{run['id']}/resume")
    refused = words(resume(max_tokens="many"))
    assert "Tokens: write a whole number" in refused and "max_tokens:" not in refused
    resume(max_tokens="5,000")
    assert stopline.reach(run, "completed")["limits"]["max_tokens"] == 5000


@pytest.fixture
def out_of_steps(stopline, provider, receiver):
    """An agent that has made one call, and its script."""
    receiver.inlet(path="/refunds")
    script = provider.script(call("refund"), say("Done"))
    return stopline.reach(stopline.agent(script, tools="refund", max_steps=1), "needs_review"), script


@pytest.mark.parametrize(
    ("action", "boxes", "model", "carried"),
    [
        ("retry", {}, "stand-in", False),
        ("retry", {"provider": "second"}, "the-seconds-model", True),
        ("resume", {"max_steps": "5"}, "stand-in", True),
        ("resume", {"max_steps": "5", "provider": "second", "model": " larger "}, "larger", True),
    ],
)
def test_an_agent_moves_only_if_a_provider_or_a_model_is_named(
    stopline, ana, out_of_steps, action, boxes, model, carried
):
    run, script = out_of_steps
    path = f"/runs/{run['id']}/{action}"
    assert ana.choices(path) == ["", "default", "second"]
    page = ana.form(path)(**{"provider": "", "model": ""} | boxes)
    assert f"Provider {boxes.get('provider', 'default')} Model {model}" in words(page)
    until(lambda: script.requests[1:])
    assert (script.requests[1]["model"], bool(script.told(1))) == (model, carried)


def test_only_the_providers_of_the_runs_key_are_offered_and_a_refused_one_stays_chosen(stopline, provider, ana):
    limited = stopline.new_key("limited", providers=["second"])
    run = stopline.settled(limited.agent(provider.script(error(400, "invalid_value"))))
    path = f"/runs/{run['id']}/retry"
    assert ana.choices(path) == ["", "second"]
    refused = ana.form(path)(provider="default")
    assert "has no provider named" in words(refused) and '"default" selected' in refused.text


def test_a_safety_stop_shows_its_category(stopline, provider, ana):
    fault = {"code": "misalignment_policy_violation", "message": "No.", "misalignment": {"error_type": "<deceit>"}}
    run = stopline.settled(stopline.agent(provider.script(Turn(status="failed", extra={"error": fault}))))
    assert "Safety category: <deceit>" in ana.read(f"/runs/{run['id']}")


@pytest.mark.parametrize("command", [("resume", "--max-steps", "5"), ("retry",)])
def test_the_command_line_moves_an_agent_too(stopline, out_of_steps, command):
    done = stopline.cli("runs", *command, out_of_steps[0]["id"], "--provider", "second", "--model", "larger", "--json")
    engine = stopline.settled(json.loads(done.stdout))["provider"]
    assert (engine["name"], engine["model"]) == ("second", "larger")


def test_an_emptied_older_page_does_not_say_that_nothing_waits(launch, receiver):
    stopline = launch()
    oldest = stopline.effect(url=receiver.url)
    page = Operator(stopline, "admin").read(f"?asking={oldest['id']}")
    assert "Nothing is waiting for you" not in page and "Newest" in page


def test_the_live_inbox_moves_no_row_under_the_pointer(stopline, receiver, page):
    stopline.effect(url=receiver.url, title="Aimed at")
    page.goto(f"{stopline.url}/console")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.get_by_role("button", name="Log in").click()
    row = page.locator("li", has_text="Aimed at")
    row.get_by_role("link", name="Read and decide").hover()
    place = row.bounding_box()
    stopline.effect(url=receiver.url, title="Newcomer")
    expect(page.get_by_role("button", name="This list has changed")).to_be_visible(timeout=40_000)
    assert (row.bounding_box(), page.get_by_text("Newcomer").count()) == (place, 0)
    page.mouse.move(1, 1)
    until(page.get_by_text("Newcomer").count)


def test_a_second_tap_does_not_lift_the_pause_that_moves_up(stopline, ana, ben, page):
    for operator in (ana, ben):
        operator.form("/pause")()
    page.goto(f"{stopline.url}/console")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Lift the pause").first.click()
    page.wait_for_url("**lifted=1")
    button = page.get_by_role("button", name="Lift the pause")
    # Started over, so that it does not matter how long the page took.
    at_first = "b => { b.style.animation = 'none'; b.offsetWidth; b.style.animation = ''; "
    assert button.evaluate(at_first + "return getComputedStyle(b).pointerEvents }") == "none"
    button.click()
    until(lambda: not stopline.get("/v1/me").json()["paused"])


def test_reloading_the_page_of_a_new_key_does_not_bring_back_a_secret_that_was_removed(stopline, ana):
    send = ana.form("/settings/add-key")

    def secret():
        return re.search(r"sl_\w{48}", send(**{"name": "leaked", "scope-run": "yes"}).text)[0]

    first = secret()
    assert secret() == first
    stopline.remove("keys/leaked")

    assert [stopline.using(key).get("/v1/me").status_code for key in (secret(), first)] == [200, 401]


def test_a_new_tool_is_called_as_connect_says_and_its_runs_are_shown_in_its_own_units(stopline, receiver, ana):
    fields = {"order": {"type": "string", "examples": ["A&B 1"]}, "amount": {"type": "integer", "examples": [15000]}}
    tool = {"url": receiver.url, "parameters": {"properties": fields}, "display": {"amount": "cents:USD"}}
    stopline.set("tools/pay", tool | {"approval": {"when": [{"field": "amount", "op": ">", "value": 10000}]}})
    page = html.unescape(ana.session.get(f"{ana.base}/connect").text)
    line = next(line for line in re.findall(r"<code>(curl .*?)</code>", page, re.S) if "tool=pay" in line)
    sample = json.loads(subprocess.check_output(line.replace("YOUR_KEY", SECRETS["n8n"]) + " -s", shell=True))
    arguments = sample["effects"][0]["arguments"]
    assert (sample["test"], arguments) == (True, {"order": "A&B 1", "amount": 15000})

    loose = stopline.post("/v1/effects", idempotency_key="pay-1", tool="pay", order="A-1").json()
    assert (loose["code"], loose["field"], "write arguments.order" in loose["detail"]) == (
        "unknown_field",
        "order",
        True,
    )
    run = stopline.effect(tool="pay", arguments=arguments)
    assert "Order: A&B 1 · Amount: $150.00" in ana.read("/runs")
    assert "because amount is above $100.00" in ana.read(f"/runs/{run['id']}")


def test_removing_a_tool_names_an_agent_that_is_yet_to_post_with_it(stopline, provider, receiver, ana):
    stopline.set("tools/outlet", {"url": receiver.url})
    run = stopline.agent(provider.script(Turn([say("Hi")], ready=lambda: False)), post_to="outlet")

    assert "1 run under way" in ana.read("/settings/remove/tools/outlet")
    stopline.act(run, "cancel")
