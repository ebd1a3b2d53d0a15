"""The console in Chromium: what it shows of a run, and what its buttons do at the receiver."""

import json
import re
import secrets

import pytest
from playwright.sync_api import expect

from connectors import packs
from stopline.demo.loopback import Answered
from stopline.demo.provider import call, failed, say
from tests.support.service import ADMIN_KEY

expect.set_options(timeout=40_000)
KEYS = {"runner": ["run"], "reviewer": ["review"], "approver": ["approve"]}
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}'


def secret_of(name):
    return ADMIN_KEY if name == "admin" else f"the-secret-key-of-{name}"


@pytest.fixture(scope="module")
def config(receiver, provider):
    url = receiver.url
    undo = {"method": "DELETE", "url": url + "/reversals/{{response.id}}"}
    tools = {
        "lookup": {"url": f"{url}/orders", "read_only": True},
        "refund": {"url": f"{url}/refunds", "approval": "never", "undo": undo},
        "send_email": {"url": f"{url}/emails", "approval": "never"},
        "publish": {"url": f"{url}/posts"},
    }
    keys = {name: {"secret": secret_of(name), "scopes": scopes} for name, scopes in KEYS.items()}
    return {"provider": provider.settings, "tools": tools, "keys": keys}


@pytest.fixture
def visit(stopline, page):
    """visit(path or run, key) opens it, logging in on the way. No page may break its own policy or ask another host."""
    faults = []
    page.set_default_timeout(40_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(stopline.url) or faults.append(request.url))

    def open_page(target, key="admin"):
        page.goto("about:blank")
        page.context.clear_cookies()
        page.goto(target["url"] if isinstance(target, dict) else stopline.url + target)
        page.get_by_label("API key").fill(secret_of(key))
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("button", name="Log out")).to_be_visible()

    yield open_page
    assert faults == []


@pytest.fixture
def refunds(receiver):
    return receiver.inlet(Answered(201, {"id": "re_9"}), path="/refunds")


@pytest.fixture
def safety_stopped(stopline, provider, receiver, refunds):
    receiver.inlet(path="/emails")
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "A private thought"}]}
    script = provider.script(
        [thought, say("Refunding now."), call("refund", order_id="A-17", amount=80)],
        call("send_email", to="maria@example.com"),
        failed("misalignment_policy_violation", "Flagged by the monitor."),
        say("All done."),
    )
    return stopline.settled(stopline.agent(script, tools=["refund", "send_email"])) | {"script": script}


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def offered(page):
    return page.get_by_role("group", name="What you can do").get_by_role("link")


def press(page, link, button=None):
    offered(page).filter(has_text=link).click()
    if button:
        page.get_by_role("button", name=button).click()


def unique(text):
    return f"{text} {secrets.token_hex(3)}"


def test_a_first_test_is_sent_from_connect_approved_from_the_inbox_and_posted_once(stopline, receiver, page, visit):
    inlet = receiver.inlet()
    visit("/")
    page.get_by_role("link", name="Connect").click()
    expect(page.get_by_label("Post it to")).to_have_value(f"{stopline.url}/hooks/test")
    page.get_by_label("Post it to").fill(inlet.url)
    page.get_by_label("Message").fill(message := unique("Hello"))
    page.get_by_role("button", name="Send the test").click()
    expect(offered(page)).to_have_text(["Read and decide", "Cancel the run"])
    run_url = page.url

    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("listitem").filter(has_text=message).get_by_role("link", name="Read and decide").click()
    assert inlet.got == []
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved by key:admin")

    page.goto(run_url)
    expect(region(page, "Summary")).to_contain_text("Done. 1 action was done")
    expect(region(page, "Timeline")).to_contain_text("Approved by key:admin")
    assert inlet.bodies == [{"text": message}]


def test_a_refused_test_says_why_and_keeps_what_was_typed(page, visit):
    visit("/console/connect")
    page.get_by_label("Message").fill("Keep me")
    page.get_by_label("Idempotency key").fill("order-undefined")
    page.get_by_role("button", name="Send the test").click()
    expect(page.get_by_role("alert")).to_contain_text("looks like a mapping that found no value")
    expect(page.get_by_label("Message")).to_have_value("Keep me")


def test_every_template_downloads_made_out_to_this_server(stopline, page, visit):
    visit("/console/connect")
    links = page.get_by_role("link", name="Download").all()
    files = [page.request.get(stopline.url + link.get_attribute("href")).body() for link in links]
    assert sorted(files) == sorted(packs.downloads(stopline.url).values())
    with page.expect_download() as started:
        links[0].click()
    assert started.value.suggested_filename.endswith(".json")
    assert json.loads(started.value.path().read_text())
    assert page.request.get(f"{stopline.url}/console/connect/n8n/templates.py").status == 404


def test_the_n8n_node_downloads_under_the_name_that_its_command_uses(page, visit):
    visit("/console/connect")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download the n8n node").click()
    assert started.value.path().read_bytes() == packs.node_package()
    page.get_by_text("If n8n runs with Docker").click()
    expect(page.locator("details[open] pre")).to_contain_text(f"< {started.value.suggested_filename}")


def test_a_safety_stop_is_explained_in_words_and_retried_only_with_a_note(page, visit, safety_stopped, refunds):
    visit("/console")
    region(page, "Needs review").get_by_role("link", name=safety_stopped["script"].task).click()
    expect(region(page, "Summary")).to_contain_text(safety_stopped["summary"])
    expect(region(page, "Summary")).to_contain_text("Flagged by the monitor.")
    expect(offered(page)).to_have_text(["Undo", "Retry", "Close the review"])
    told = ["Started by admin", "Step 1", "Refund Done", "Step 2", "Send email Done", "Step 3", "Safety stop"]
    expect(region(page, "Timeline").get_by_role("heading", level=3)).to_contain_text(told)
    expect(region(page, "Timeline")).to_contain_text(re.compile(r"Refunding now\..*Order ID\s*A-17", re.S))
    expect(region(page, "Usage")).to_contain_text("2 of 20")
    assert not re.search(r"[{}]|A private thought", page.locator("main").text_content())

    press(page, "Retry")
    page.get_by_label("What did you check").fill("  ")
    page.get_by_label("Further instructions").fill("Write to nobody.")
    page.get_by_label("Send email").uncheck()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("Write down what you checked")
    page.get_by_label("What did you check").fill("The refund was right.")
    page.get_by_role("button", name="Retry").click()

    expect(region(page, "Summary")).to_contain_text("Completed")
    request = safety_stopped["script"].requests[-1]
    assert [tool["name"] for tool in request["tools"]] == ["refund"]
    assert "Write to nobody." in request["instructions"]
    assert len(refunds.got) == 1
    page.get_by_role("link", name=safety_stopped["id"]).click()
    expect(region(page, "Timeline")).to_contain_text("The refund was right.")
    expect(offered(page)).to_have_count(0)


def test_undo_says_what_it_cannot_take_back_and_takes_back_the_rest(receiver, page, visit, safety_stopped):
    reversals = receiver.inlet(path="/reversals")
    visit(safety_stopped)
    press(page, "Undo")
    expect(region(page, "Will be undone").get_by_role("listitem")).to_contain_text(["Refund"])
    expect(region(page, "Cannot be undone").get_by_role("listitem")).to_contain_text(["Send email"])
    assert reversals.got == []
    page.get_by_role("button", name="Undo 1 action").click()
    expect(region(page, "Summary")).to_contain_text("1 action was undone (refund)")
    assert [(request.method, request.path) for request in reversals.got] == [("DELETE", "/reversals/re_9")]
    page.get_by_role("link", name=safety_stopped["id"]).click()
    expect(region(page, "Timeline")).to_contain_text("Refund Undone")


def test_resume_asks_for_a_larger_limit(stopline, provider, refunds, page, visit):
    script = provider.script(call("refund", order_id="B-1"), say("Refunded."))
    run = stopline.settled(stopline.agent(script, tools=["refund"], max_steps=1))
    visit(run, "reviewer")
    press(page, "Resume")
    page.get_by_label("New limit: steps").fill("1")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("alert")).to_contain_text("a larger limit for steps")
    page.get_by_label("New limit: steps").fill("5")
    page.get_by_role("button", name="Resume").click()
    expect(region(page, "Summary")).to_contain_text("Completed")
    expect(region(page, "Usage")).to_contain_text("2 of 5")
    assert len(refunds.got) == 1


@pytest.mark.parametrize(("finding", "sends"), [("It happened", 1), ("It did not happen", 2)])
def test_an_unknown_effect_is_reconciled_before_anything_else(stopline, receiver, page, visit, finding, sends):
    shop = receiver.inlet(Answered(500, {"error": "database gone"}), Answered(201, {"id": "re_2"}), path="/refunds")
    visit(stopline.settled(stopline.effect(tool="refund", arguments={"order_id": "C-3"})))
    expect(offered(page)).to_have_text(["Reconcile “Refund”"])
    expect(region(page, "Timeline")).to_contain_text("HTTP 500 (database gone)")
    press(page, "Reconcile")
    page.get_by_role("radio", name=finding).check()
    page.get_by_role("button", name="Record the finding").click()
    expect(region(page, "Timeline")).to_contain_text(f"admin found that {finding.lower()}")
    assert len(shop.got) == 1
    press(page, "Resume", "Resume")
    expect(region(page, "Summary")).to_contain_text("Completed")
    assert len(shop.got) == sends


def test_a_long_refusal_is_quoted_without_its_json(stopline, receiver, page, visit):
    receiver.inlet(Answered(402, {"error": {"code": "card_declined", "trace": ["frame"] * 60}}), path="/refunds")
    visit(stopline.settled(stopline.effect(tool="refund")))
    expect(region(page, "Summary")).to_contain_text("code: card_declined")
    assert not re.search(r'[{}"]', page.locator("main").text_content())


def test_a_loop_shows_its_evidence(stopline, provider, receiver, page, visit):
    receiver.inlet(Answered(200, {"state": "pending"}), path="/orders")
    script = provider.script(lambda _: call("lookup", order_id="D-4"))
    visit(stopline.settled(stopline.agent(script, tools=["lookup"])))
    expect(region(page, "Evidence")).to_contain_text(re.compile(r"3 times.*Lookup.*D-4.*State\s*pending", re.S))
    press(page, "Close the review", "Close the review")
    expect(region(page, "Summary")).to_contain_text("Stopped")


def test_a_form_that_was_overtaken_explains_itself(stopline, page, visit, safety_stopped):
    visit(safety_stopped)
    press(page, "Undo")
    child = stopline.act(safety_stopped, "retry", note="Checked.")
    page.get_by_role("button", name="Undo 1 action").click()
    expect(page.get_by_role("alert")).to_contain_text(f"it was retried as {child['id']}")
    assert stopline.read(safety_stopped)["undone_by"] is None


def test_a_result_that_was_not_delivered_is_sent_again_from_the_inbox(stopline, receiver, refunds, page, visit):
    waiter = receiver.inlet(Answered(503, "Down for repairs"))
    run = stopline.effect(tool="refund", title=(title := unique("Stuck")), callback_url=waiter.url)
    visit("/console")
    row = region(page, "Results that could not be delivered").get_by_role("listitem").filter(has_text=title)
    expect(row).to_contain_text("Down for repairs")
    # Its next try is now an hour away, so only the button can bring it about.
    waiter.answers = [Answered(503, "Back in an hour", {"Retry-After": "3600"})]
    expect(row).to_contain_text("Back in an hour")
    page.goto(run["url"])
    expect(page.get_by_role("button", name="Send again")).to_be_visible()
    page.go_back()
    waiter.answers = [Answered(200)]
    row.get_by_role("button", name="Send again").click()
    expect(region(page, "Messages")).to_contain_text("Delivered")
    expect(page.get_by_role("button", name="Send again")).to_have_count(0)


@pytest.mark.parametrize("what", ["Everything", "The tool refund", "The key admin"])
def test_a_pause_holds_sends_and_shows_on_every_page_until_it_is_lifted(stopline, refunds, page, visit, what):
    visit("/console/pause")
    page.get_by_label("What to pause").select_option(label=what)
    page.get_by_label("Why").fill("Bank outage")
    page.get_by_role("button", name="Pause now").click()
    expect(page.get_by_role("status")).to_contain_text(f"{what} is paused")
    run = stopline.reach(stopline.effect(tool="refund"), "paused")
    for path in ("/runs", "/connect", "/runs/run_none", f"/runs/{run['id']}/cancel", f"/runs/{run['id']}"):
        page.goto(f"{stopline.url}/console{path}")
        expect(page.get_by_role("status")).to_contain_text("Bank outage")
    assert refunds.got == []
    page.get_by_role("button", name="Lift the pause").click()
    expect(page.get_by_role("status")).not_to_contain_text("paused")
    assert stopline.settled(run)["status"] == "completed"


def test_runs_are_paged_filtered_searched_and_counted(stopline, refunds, page, visit):
    own = stopline.using(secret_of("runner"))
    runs = [own.effect(tool="refund", title=f"Paged {n:02}", idempotency_key=f"paged-{n}") for n in range(27)]
    own.act(own.effect(tool="publish", title="Called off"), "cancel")
    for run in runs:
        own.settled(run)
    titles = page.get_by_role("table").get_by_role("link")

    visit("/console/runs", "runner")
    page.get_by_label("Status").select_option(label="Completed")
    page.get_by_role("button", name="Search").click()
    expect(titles).to_have_text([f"Paged {n:02}" for n in range(26, 1, -1)])
    page.get_by_role("link", name="Older").click()
    expect(titles).to_have_text(["Paged 01", "Paged 00"])
    expect(page.get_by_role("figure")).to_have_count(0)

    page.get_by_label("Why it stopped").select_option(label="Cancelled")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("heading", name="No runs match")).to_be_visible()
    page.get_by_label("Status").select_option(label="Any")
    page.get_by_role("button", name="Search").click()
    expect(titles.first).to_have_text("Called off")

    visit("/console/runs")
    completed = len(stopline.get("/v1/runs", status="completed", limit=200).json()["data"])
    expect(page.get_by_role("figure").get_by_role("definition").first).to_have_text(str(completed))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("searchbox").fill("paged-7")
    page.keyboard.press("Enter")
    expect(titles).to_have_text(["Paged 07"])
    page.get_by_role("searchbox").fill(runs[3]["id"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Paged 03")


def test_the_list_keeps_up_without_taking_typed_text_or_focus(stopline, page, visit):
    first = stopline.effect(tool="publish", title=unique("First"))
    visit("/console/runs")
    page.get_by_role("searchbox").press_sequentially("half a ke")
    second = stopline.effect(tool="publish", title=unique("Second"))
    expect(page.get_by_role("link", name=second["title"])).to_be_visible()
    page.keyboard.type("y")
    expect(page.get_by_role("searchbox")).to_have_value("half a key")

    page.get_by_role("link", name=first["title"]).focus()
    third = stopline.effect(tool="publish", title=unique("Third"))
    stopline.act(first, "cancel")
    expect(page.get_by_role("row", name=first["title"])).to_contain_text("Cancelled")
    expect(page.get_by_role("table").get_by_role("link").first).to_have_text(third["title"])
    expect(page.get_by_role("link", name=first["title"])).to_be_focused()


def test_a_report_left_open_shows_a_new_pause_without_being_worked_out_again(stopline, page, visit):
    visit("/console/reports")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    stopline.post("/v1/pause", tool="shop.example")
    expect(page.get_by_role("status")).to_contain_text("shop.example is paused")
    stopline.post("/v1/unpause", tool="shop.example")

    expect(page.get_by_role("link", name="Reports")).to_have_attribute("aria-current", "page")
    assert [url for url in asked if "/console/reports" in url] == []


def test_a_live_run_keeps_up_leaves_details_open_and_says_when_it_cannot(stopline, receiver, page, visit):
    receiver.inlet(Answered(200, {"post_id": "p-77"}), path="/posts")
    run = stopline.reach(stopline.effect(tool="publish", arguments={"text": "Hi"}), "awaiting_approval")
    visit(run)
    region(page, "Timeline").locator("summary").click()
    stopline.approve(run)
    expect(page.get_by_text("p-77")).to_be_visible()
    expect(region(page, "Summary")).to_contain_text("Completed")
    expect(region(page, "Timeline").locator("summary")).to_be_focused()
    expect(offered(page)).to_have_count(0)

    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("no longer up to date")


def test_each_key_is_offered_only_what_its_scopes_allow(stopline, provider, refunds, page, visit):
    own, menu = stopline.using(secret_of("runner")), page.get_by_role("navigation").get_by_role("link")
    asking = own.reach(own.effect(tool="publish", title=unique("Asking")), "awaiting_approval")
    review = own.settled(own.agent(provider.script(call("refund")), tools=["refund"], max_steps=1))
    foreign = stopline.effect(tool="publish", title=unique("Foreign"))

    visit(review, "runner")
    expect(offered(page)).to_have_text(["Close the review"])
    for url in (asking["url"], f"{stopline.url}/console", f"{stopline.url}/console/runs"):
        page.goto(url)
        expect(page.locator("main")).to_contain_text(asking["title"])
        assert "/a/" not in page.content()
        assert foreign["title"] not in page.content()
    assert page.goto(foreign["url"]).status == 404

    visit(review, "reviewer")
    expect(offered(page)).to_have_text(["Resume", "Undo", "Retry", "Close the review"])
    expect(menu).to_have_text([re.compile("Inbox"), "Runs", "Reports", "Connect"])
    page.goto(asking["url"])
    expect(offered(page)).to_have_text(["Cancel the run"])

    visit("/console", "approver")
    expect(menu).to_have_text([re.compile("Inbox"), "Connect"])
    expect(page.get_by_role("link", name=asking["title"])).to_have_attribute("href", re.compile("/console/approvals/"))
    expect(region(page, "Needs review")).to_have_count(0)
    assert page.goto(review["url"]).status == 403


def test_what_users_and_models_write_stays_text_and_fits_a_phone(stopline, provider, receiver, page, visit):
    text = MARKUP + "W" * 150
    receiver.inlet(Answered(500, {text: text}), path="/refunds")
    script = provider.script([say(text), call("refund", **{text: text}), call("publish", text=text)])
    request = {"title": text, "context": {text: text}, "idempotency_key": MARKUP.removesuffix("{{7*7}}")}
    run = stopline.settled(stopline.agent(script, tools=["refund", "publish"], **request))
    stopline.post("/v1/pause", tool="lookup", note=text)
    page.set_viewport_size({"width": 375, "height": 700})
    visit("/console")

    reconcile = f"/runs/{run['id']}/effects/{run['effects'][0]['id']}/reconcile"
    for path in ("", "/runs", f"/runs?idempotency_key={text}", f"/runs/{run['id']}", reconcile, "/connect", "/pause"):
        assert page.goto(f"{stopline.url}/console{path}").status == 200
        expect(page.get_by_role("status")).to_contain_text(MARKUP)
        if path in ("", "/runs", f"/runs/{run['id']}", reconcile):
            expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("body script, img[src=x]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path

    page.goto(f"{stopline.url}/console/runs")
    stopline.effect(tool="publish", title=(late := unique(MARKUP)))
    expect(page.get_by_role("link", name=late)).to_be_visible()
    assert page.locator("body script, img[src=x]").count() == 0
    stopline.post("/v1/unpause", tool="lookup")


def test_a_run_is_cancelled_by_keyboard_alone(stopline, page, visit):
    run = stopline.reach(stopline.effect(tool="publish"), "awaiting_approval")
    visit(run)
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):  # skip to the content, past "Read and decide"
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Cancel this run")).to_be_visible()
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("Wrong customer")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(region(page, "Timeline")).to_contain_text(re.compile("Cancelled by admin.*Wrong customer", re.S))
    assert stopline.read(run)["stop_reason"] == "cancelled"
