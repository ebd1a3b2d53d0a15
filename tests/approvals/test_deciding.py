"""Only the request that the right people saw and approved is sent."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from stopline.demo.provider import call, say
from tests.approvals.people import REFUND, Form, order, read, sent, someone, words
from tests.support.waiting import until

WORKFLOW_KEY, DESK_KEY = "workflow-key-for-the-tests", "desk-key-for-the-tests"
OVER_50 = [{"field": "amount", "op": ">", "value": 50}]


@pytest.fixture(scope="module")
def shop(receiver):
    return receiver.inlet()


@pytest.fixture(scope="module")
def config(shop, provider, mailbox):
    def tool(**more):
        return {"url": shop.url, "parameters": REFUND, **more}

    return {
        "provider": provider.settings,
        "email": mailbox.settings,
        "keys": {
            "n8n": {"secret": WORKFLOW_KEY, "approvers": ["*@client.example"], "inline": True},
            "desk": {"secret": DESK_KEY, "scopes": ["approve"]},
        },
        "tools": {
            "refund": tool(),
            "keyed": tool(dedupe_key="refund:{{order_id}}"),
            "amount_only": tool(approval={"editable": ["amount"]}),
            "large": tool(approval={"when": OVER_50, "quorum": 2}),
            "loose": {"url": shop.url, "approval": {"when": OVER_50}},
            "owned": tool(approval={"approvers": ["owner@example.com"]}),
            "moving": tool(),
        },
    }


@pytest.fixture
def ask(stopline, mailbox):
    """Start an effect, and give its run and each approver's link."""

    def start(tool, arguments, people=1, **fields):
        approvers = [someone() for _ in range(people)]
        run = stopline.effect(tool=tool, arguments=arguments, approvers=approvers, **fields)
        return run, *(mailbox.wait(approver).link for approver in approvers)

    return start


def events(stopline, run, kind):
    return [event for event in stopline.events(run) if event["type"] == kind]


def test_a_scanner_that_opens_links_and_presses_buttons_decides_nothing(stopline, ask, shop):
    run, link = ask("refund", arguments := order())
    for method in ("HEAD", "GET"):
        query = {"decision": "approve", "confirm": "yes"}
        opened = requests.request(method, link, params=query, headers={"User-Agent": "Mozilla/5.0"}, timeout=60)
        assert (opened.status_code, opened.headers["Cache-Control"]) == (200, "no-store")
    assert "<script" not in opened.text
    for decision in ("approve", "reject"):
        unticked = Form(link).send(decision, confirm="")
        assert unticked.status_code == 400 and "Tick the box" in words(unticked)
    assert Form(link).send("").status_code == 400
    assert stopline.read(run)["status"] == "awaiting_approval"
    assert sent(shop, arguments) == events(stopline, run, "approval.vote") == []

    Form(link).send()
    stopline.reach(run, "completed")
    assert sent(shop, arguments) == [arguments]
    assert "It has been sent." in read(link)


def test_a_damaged_link_opens_nothing_and_no_answer_or_log_holds_a_link(stopline, ask):
    run, link = ask("refund", order())
    for damaged in (link[:-5], link + "A", link + "é", link.replace("/a/", "/inbox/")):
        answer = requests.post(damaged, {"confirm": "yes", "decision": "approve"}, timeout=60)
        assert answer.status_code == 404 and "This link does not work" in words(answer)
    assert stopline.read(run)["status"] == "awaiting_approval"
    assert link.rpartition("/")[2] not in f"{stopline.read(run)} {stopline.events(run)} {stopline.log}"


def test_twenty_racing_clicks_give_one_decision_and_the_losers_see_it(stopline, ask, shop):
    run, *links = ask("refund", arguments := order(), people=2)
    forms = [Form(link) for link in links]
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda n: forms[n % 2].send(("approve", "reject")[n % 2]), range(20)))
    # The form that won is told so each time.
    assert {tuple({answer.status_code for answer in answers[n::2]}) for n in (0, 1)} == {(200,), (409,)}
    [vote] = events(stopline, run, "approval.vote")
    approved = vote["decision"] == "approve"
    assert stopline.settled(run)["status"] == ("completed" if approved else "stopped")
    assert sent(shop, arguments) == [arguments] * approved
    assert all(f"{'Approved' if approved else 'Rejected'} by {vote['by']}" in words(answer) for answer in answers)
    assert sum("your answer changed nothing" in words(answer) for answer in answers) == 10


def test_a_quorum_counts_each_listed_person_once_and_nobody_else(stopline, ask, shop):
    run, first, second = ask("large", arguments := order(), people=2)
    form = Form(first)
    form.send(comment="Fine by me.")
    assert "Your approval is recorded" in words(form.send())
    unlisted = stopline.using(DESK_KEY).approve(run)
    assert (unlisted["state"], len(unlisted["approved_by"])) == ("pending", 1)
    assert "does not count toward the 2" in read(unlisted["url"])
    assert sent(shop, arguments) == []

    assert "Fine by me." in read(second)
    Form(second).send()
    assert stopline.reach(run, "completed")["decided_by"] == ", ".join(unlisted["approvers"])
    assert sent(shop, arguments) == [arguments]
    votes = [(vote["via"], vote["verified"], vote["counted"]) for vote in events(stopline, run, "approval.vote")]
    assert votes == [("link", False, True), ("link", False, True), ("key", True, False), ("link", False, True)]


def test_a_listed_key_counts_and_one_no_rejects(stopline, mailbox, shop):
    run = stopline.effect(tool="large", arguments=(arguments := order()), approvers=["key:desk", person := someone()])
    assert stopline.using(DESK_KEY).approve(run)["approved_by"] == ["key:desk"]
    page = words(Form(mailbox.wait(person).link).send("reject", comment="Too much.\r\nAsk Ana."))
    assert f"Rejected by {person}" in page and "It was not sent." in page
    done = stopline.settled(run)
    assert (done["stop_reason"], done["comment"]) == ("approval_rejected", "Too much.\nAsk Ana.")
    assert sent(shop, arguments) == []


def test_a_quorum_that_cannot_be_reached_is_refused_at_once(stopline):
    answer = stopline.post(
        "/v1/effects", idempotency_key="q", tool="large", arguments=order(), approvers=[someone(), "slack"]
    )
    assert answer.status_code == 422 and "a quorum of 2" in answer.json()["detail"]


def test_an_edit_clears_votes_tells_those_who_voted_and_makes_open_pages_stale(stopline, ask, mailbox, shop):
    run, *links = ask("large", arguments := order(), people=3)
    first, second, third = (Form(link) for link in links)
    approval = stopline.approvals(run)[0]
    first.send()
    second.send(field_1="70")

    stale = third.send()
    assert stale.status_code == 409 and "changed since you saw it" in words(stale)
    for seen in ({"digest": approval["digest"]}, {}):
        refused = stopline.post(f"/v1/approvals/{approval['id']}/decision", decision="approve", **seen)
        assert refused.json()["code"] == "stale_digest"
    again = mailbox.wait(approval["approvers"][0], 2)
    assert "Amount: 70" in again.text and "changed this request" in again.text
    assert "70 Changed from: 80" in read(again.link)
    assert sent(shop, arguments) == []

    Form(again.link).send()
    assert stopline.reach(run, "completed")["edited"]
    assert sent(shop, arguments) == [arguments | {"amount": 70}]


def test_an_edit_to_below_the_threshold_needs_no_second_person(stopline, ask, shop):
    run, link, _ = ask("large", arguments := order(), people=2)
    Form(link).send(field_1="50")
    stopline.reach(run, "completed")
    assert sent(shop, arguments) == [arguments | {"amount": 50}]


def test_edits_in_a_browser_keep_their_types_and_line_breaks(stopline, ask, shop, page):
    run, link = ask("refund", arguments := order(note="One\nTwo", notify=True, fee=None))
    page.goto(link)
    page.get_by_text("Change something before approving").click()
    page.get_by_label("Amount").fill("12,50")
    page.get_by_label("Note").fill('Dear "Zoë",\n\nsorry & <bye>')
    page.get_by_label("Notify").select_option("No")
    page.get_by_label("Fee").fill("2")
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()
    assert "Amount must be a plain number" in page.get_by_role("alert").inner_text()

    page.get_by_label("Amount").fill("12.50")
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Confirm and approve").click()
    assert "Approved with changes" in page.get_by_role("status").inner_text()
    stopline.reach(run, "completed")
    changes = {"amount": 12.5, "note": 'Dear "Zoë",\n\nsorry & <bye>', "notify": False, "fee": 2}
    assert sent(shop, arguments) == [arguments | changes]


def test_boxes_left_alone_in_a_browser_change_nothing_and_hidden_text_is_shown(stopline, ask, shop, page):
    note = "\n a\r\nb\rc </textarea><b>x</b> \u202egnp.exe\x00 \n"
    run, link = ask("refund", arguments := order(1e-7, note=note, notify=False, fee=None))
    page.goto(link)
    assert "</textarea><b>x</b> [U+202E]gnp.exe[U+0000]" in page.locator(".fields").inner_text()
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()
    assert not stopline.reach(run, "completed")["edited"]
    assert sent(shop, arguments) == [arguments]


def test_an_edit_stays_within_editable_and_the_schema(stopline, ask, shop):
    run, link = ask("amount_only", arguments := order())
    assert 'name="field_0"' not in requests.get(link, timeout=60).text
    for boxes, why in [({"field_0": "B-1"}, "order_id cannot be changed"), ({"field_1": "1001"}, "Amount: 1001 is")]:
        answer = Form(link).send(**boxes)
        assert answer.status_code == 422 and why in words(answer)
    path = f"/v1/approvals/{stopline.approvals(run)[0]['id']}/decision"
    for change, code in [({"note": "new"}, "not_editable"), ({"amount": "lots"}, "invalid_edit")]:
        assert stopline.post(path, decision="approve", arguments=change).json()["code"] == code

    stopline.approve(run, arguments={"amount": "60"})
    stopline.reach(run, "completed")
    assert sent(shop, arguments) == [arguments | {"amount": 60}]


def test_with_nothing_editable_there_are_no_boxes(stopline, shop):
    run = stopline.effect(url=shop.url, body=order(), approval={"editable": []})
    link = stopline.approvals(run)[0]["url"]
    assert "Change something" not in read(link)
    assert "Approve or reject it as it is" in words(Form(link).send(field_1="1"))


def test_an_edit_is_checked_against_the_dedupe_key_that_it_leads_to_and_frees_the_old_one(stopline, ask, shop):
    first, link = ask("keyed", refunded := order())
    Form(link).send()
    stopline.reach(first, "completed")

    second, link = ask("keyed", other := order(70))
    Form(link).send(field_0=refunded["order_id"])
    assert stopline.settled(second)["stop_reason"] == "duplicate_conflict"
    assert "In the end it was not sent: " in read(link)

    third, link = ask("keyed", other)
    Form(link).send()
    stopline.reach(third, "completed")
    assert (sent(shop, refunded), sent(shop, other)) == ([refunded], [other])


def test_three_parallel_calls_decided_out_of_order_give_two_sends_and_three_truthful_results(stopline, provider, shop):
    calls = [order(10), order(20), order(30)]
    script = provider.script([call("refund", **arguments) for arguments in calls], say("Two of three."))
    run = stopline.agent(script, tools=["refund"], on_reject="continue")
    approvals = stopline.approvals(run, 3)

    stopline.decide(approvals[2], arguments={"amount": 25})
    until(lambda: sent(shop, calls[2]), "the third call, while the others wait")
    stopline.decide(approvals[0], "reject", comment="Already refunded.")
    stopline.decide(approvals[1])

    assert stopline.reach(run, "completed")["output"] == "Two of three."
    assert [sent(shop, arguments) for arguments in calls] == [[], [calls[1]], [calls[2] | {"amount": 25}]]
    rejected, plain, edited = script.told()
    assert (rejected["state"], rejected["approver_comment"]) == ("not_sent", "Already refunded.")
    assert plain["state"] == edited["state"] == "applied" and "edited_arguments" not in plain
    assert edited["edited_arguments"]["amount"] == 25


@pytest.mark.parametrize(
    ("amount", "because"),
    [
        (50, None),
        (50.01, "amount is above 50"),
        ("51", "amount is above 50"),
        ("1,000", "it could not be told whether amount is above 50"),
        (None, "it could not be told whether amount is above 50"),
    ],
)
def test_when_asks_if_it_holds_or_cannot_be_told(stopline, shop, amount, because):
    run = stopline.effect(tool="loose", arguments=(arguments := order(amount)))
    if because:
        assert stopline.approvals(run)[0]["because"] == because
        assert "No approver is set" in stopline.read(run)["summary"]
    else:
        stopline.reach(run, "completed")
    assert sent(shop, arguments) == ([] if because else [arguments])


def test_a_reminder_goes_once_and_only_to_those_who_have_not_answered(stopline, mailbox, shop):
    policy = {"approvers": [quick := someone(), slow := someone()], "quorum": 2, "remind_after": "4s"}
    run = stopline.effect(url=shop.url, body=order(), approval=policy)
    Form(mailbox.wait(quick).link).send()
    reminder = mailbox.wait(slow, 2)
    assert reminder.subject.startswith("Reminder: ")
    Form(reminder.link).send()
    deliveries = stopline.reach(run, "completed")["deliveries"]
    kinds = [event["type"] for event in stopline.events(run)]
    answered_first = kinds.index("approval.vote") < kinds.index("approval.reminded")
    assert [d["to"] for d in deliveries if d["kind"] == "remind" and (answered_first or d["to"] == slow)] == [slow]
    assert len(mailbox.to(slow)) == 2


@pytest.mark.parametrize(("ending", "explanation"), [("expired", "Nobody decided by"), ("withdrawn", "was withdrawn")])
def test_an_expired_or_withdrawn_link_explains_itself_and_sends_nothing(stopline, shop, ending, explanation):
    run = stopline.effect(tool="refund", arguments=(arguments := order()), expires_in=1 if ending == "expired" else 600)
    [approval] = until(lambda: stopline.get("/v1/approvals", run_id=run["id"]).json()["data"])
    if ending == "withdrawn":
        stopline.act(run, "cancel")
    assert stopline.settled(run)["stop_reason"] == ("approval_expired" if ending == "expired" else "cancelled")
    late = requests.post(approval["url"], {"confirm": "yes", "decision": "approve"}, timeout=60)
    assert late.status_code == 409 and explanation in words(late) and "<form" not in late.text
    refused = stopline.post(f"/v1/approvals/{approval['id']}/decision", decision="approve")
    assert refused.json()["code"] == f"approval_{ending}"
    assert sent(shop, arguments) == []


def test_a_key_names_only_its_own_approvers_never_replaces_a_tools_and_cannot_decide(stopline, mailbox, shop):
    workflow, stranger = stopline.using(WORKFLOW_KEY), "ana@client.example.evil.example"
    for path, fields in [
        ("/v1/effects", {"tool": "refund", "arguments": order(), "approvers": [stranger]}),
        ("/v1/effects", {"url": shop.url, "approval": {"approvers": [stranger]}}),
        ("/v1/approvals", {"title": "May I?", "approvers": [stranger]}),
    ]:
        assert workflow.post(path, idempotency_key="named", **fields).json()["code"] == "approver_not_allowed"

    workflow.effect(tool="refund", arguments=order(), approvers=["Ana@Client.example"])
    mailbox.wait("ana@client.example")
    run = workflow.effect(tool="owned", arguments=order(), approvers=["bo@client.example"])
    mailbox.wait("owner@example.com")
    [approval] = stopline.approvals(run)
    assert approval["approvers"] == ["owner@example.com"]
    assert mailbox.to("bo@client.example") == mailbox.to(stranger) == []
    assert workflow.get("/v1/approvals").status_code == 403
    assert workflow.post(f"/v1/approvals/{approval['id']}/decision", decision="approve").status_code == 403


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_plain_question_calls_back_with_the_details_as_approved(stopline, mailbox, receiver, decision):
    waiter, person = receiver.inlet(), someone()
    details = {"postText": "Hello", "audience": {"size": 1200, "tags": ["news"]}}
    stopline.start("/v1/approvals", title="Publish?", details=details, approvers=[person], callback_url=waiter.url)
    mail = mailbox.wait(person)
    assert "Post text: Hello\nAudience › Size: 1200\nAudience › Tags › 1: news" in mail.text.replace("\r", "")
    Form(mail.link).send(decision, field_0="Hello, all")
    heard = waiter.wait().json
    yes = ("completed", True, details | {"postText": "Hello, all"})
    assert (heard["status"], heard["proceed"], heard["output_json"]) == (
        yes if decision == "approve" else ("stopped", False, None)
    )
    assert heard["decided_by"] == person


def test_a_tool_that_changed_is_asked_about_again_whether_approved_pending_or_edited(
    stopline, ask, config, mailbox, receiver, shop
):
    orders = [order(), order(), order()]
    (approved, link), (pending, second), (edited, third) = (ask("moving", arguments) for arguments in orders)
    assert stopline.post("/v1/pause", tool="moving").ok
    Form(link).send()
    stopline.reach(approved, "paused")
    pending_form, edited_form = Form(second), Form(third)

    elsewhere = receiver.inlet()
    stopline.kill()
    stopline.configure(config | {"tools": config["tools"] | {"moving": {"url": elsewhere.url, "parameters": REFUND}}})
    stopline.serve()
    assert stopline.post("/v1/unpause", tool="moving").ok
    pending_form.send()
    edited_form.send(field_1="5")

    mails = [mailbox.wait(stopline.approvals(run)[0]["approvers"][0], 2) for run in (approved, pending, edited)]
    assert all(elsewhere.url in mail.text and "changed after it was first shown" in mail.text for mail in mails)
    assert pending_form.send(comment="Once more").status_code == 409
    assert elsewhere.got == []
    for run, mail in zip((approved, pending, edited), mails, strict=True):
        Form(mail.link).send()
        stopline.reach(run, "completed")
    assert elsewhere.bodies == [orders[0], orders[1], orders[2] | {"amount": 5}]
    assert not any(sent(shop, arguments) for arguments in orders)
