"""Mail and webhook approvers: what arrives, what happens when it does not, and bursts."""

import html
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import requests
import trustme
from aiosmtpd.smtp import AuthResult
from standardwebhooks.webhooks import Webhook

from connectors.channels import mail
from connectors.channels.settings import EmailSettings
from connectors.http.client import tls_context
from stopline.demo.loopback import Answered
from stopline.demo.provider import call, say
from tests.approvals.people import REFUND, Form, order, read, sent, someone, words
from tests.support.mailbox import Mailbox
from tests.support.waiting import until

SIGNING_SECRET = "whsec_" + "c3RvcGxpbmUtdGVzdHMt" * 2
LOGIN = "robot%40example.com:p%2Fss"
REVIEWER = "reviewer@example.com"

# aiosmtpd warns about its own use of a deprecated attribute, and cannot tell that implicit TLS is TLS.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH while not requiring TLS")


def check_password(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"robot@example.com", b"p/ss"), handled=False)


def certified(authority, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def shop(receiver):
    return receiver.inlet()


@pytest.fixture(scope="module")
def config(shop, receiver, provider, mailbox):
    return {
        "provider": provider.settings,
        "email": mailbox.settings,
        "signing_secret": SIGNING_SECRET,
        "digest_after": "3s",
        "approvers": [REVIEWER, "webhook:pager"],
        "webhook_approvers": {name: f"{receiver.url}/{name}" for name in ("teams", "pager")},
        "tools": {"refund": {"url": shop.url, "parameters": REFUND}},
    }


@pytest.fixture(scope="module", autouse=True)
def pager(receiver):
    return receiver.inlet(path="/pager")


def ask(stopline, approver, arguments=None, **fields):
    return stopline.effect(tool="refund", arguments=arguments or order(), approvers=[approver], **fields)


def delivery(stopline, run, state):
    return stopline.when(run, lambda now: now["deliveries"][0]["state"] == state)["deliveries"][0]


def tickets(link):
    return re.findall(r'name="approval" value="([^"]+)"', requests.get(link, timeout=60).text)


def test_both_parts_of_the_mail_say_who_wants_what_where_and_why(stopline, provider, mailbox, shop):
    script = provider.script(call("refund", order_id="A-17", amount=80, note="<b>Sorry</b> & bye", notify=True))
    stopline.agent(script, tools=["refund"], approvers=[person := someone()])
    letter = mailbox.wait(person)
    assert letter.subject.startswith("Approval needed: Refund (Order ID: A-17 · Amount: 80")
    assert "<b>Sorry" not in letter.html and f'href="{letter.link}"' in letter.html
    for part in (letter.text, html.unescape(letter.html.partition("<body")[2])):
        said = ["An AI agent (admin) wants to use “Refund”", f"POST {shop.url}", script.task, "<b>Sorry</b> & bye"]
        assert all(phrase in part for phrase in said) and "{" not in part
    assert letter.message["Auto-Submitted"] == "auto-generated" and letter.message["Date"]


def test_a_mail_that_cannot_hold_everything_says_so_and_the_page_holds_it_all(stopline, mailbox):
    details = {f"part_{number}": "word " * 1000 + f"end{number}" for number in range(45)}
    stopline.start("/v1/approvals", title="Long", details=details, approvers=[person := someone()])
    letter = mailbox.wait(person)
    assert "too long for a mail" in letter.text and "too long for a mail" in letter.html
    assert len(letter.html) < 50_000
    page = read(letter.link)
    assert all(text in page for text in details.values())


@pytest.mark.parametrize(
    "title",
    ["Hi\r\nBcc: thief@example.com", "=?utf-8?q?Hi=0ABcc:_thief@example.com?=", "Hé\u2028Bcc: thief@example.com\n"],
)
def test_a_title_cannot_add_a_header(stopline, mailbox, title):
    ask(stopline, person := someone(), title=title)
    letter = mailbox.wait(person)
    assert (letter.to, letter.message["Bcc"]) == ([person], None)
    assert "thief@example.com" in letter.subject and letter.subject.isprintable()


def test_a_passing_refusal_is_shown_on_the_run_and_retried_until_one_mail_arrives(stopline, mailbox):
    mailbox.refusals[person := someone()] = ["451 Greylisted"] * 100
    run = ask(stopline, person)
    troubled = stopline.when(run, lambda now: now["warnings"])
    assert f"The message to {person} has not arrived yet" in troubled["summary"]
    assert "451 Greylisted" in troubled["deliveries"][0]["error"]
    mailbox.refusals[person].clear()
    assert delivery(stopline, run, "delivered")["attempts"] > 1
    assert (len(mailbox.to(person)), stopline.read(run)["warnings"]) == (1, [])


def test_a_final_refusal_is_shown_without_the_link_and_the_approval_is_not_lost(stopline, mailbox, shop):
    mailbox.refusals[unknown := someone()] = ["550 No such user"]
    mailbox.filters[filtered := someone()] = lambda letter: f"554 Spam: {letter.link}"
    for person, error in [(unknown, "(550 No such user)"), (filtered, f"554 Spam: {stopline.url}/a/•••")]:
        run = ask(stopline, person, arguments := order())
        failure = delivery(stopline, run, "undelivered")
        assert failure["attempts"] == 1 and failure["error"].endswith(error)
        assert "could not be delivered" in stopline.read(run)["summary"]
        stopline.approve(run)
        stopline.reach(run, "completed")
        assert (sent(shop, arguments), mailbox.to(person)) == ([arguments], [])


def test_a_daily_limit_is_waited_out_and_then_one_mail_arrives(stopline, mailbox):
    mailbox.filters[person := someone()] = lambda _: "550 5.4.5 Daily user sending limit exceeded."
    run = ask(stopline, person)
    assert (
        "not arrived yet: the mail server said 550 5.4.5" in stopline.when(run, lambda now: now["warnings"])["summary"]
    )
    del mailbox.filters[person]
    assert delivery(stopline, run, "delivered")["attempts"] > 1
    assert (len(mailbox.to(person)), stopline.read(run)["warnings"]) == (1, [])


def test_lines_stay_apart_and_markup_stays_text_with_or_without_styles(stopline, provider, mailbox, page):
    note = "Dear Ana,\r\n\r\n<br><b>Sorry</b> &amp; bye\nBob"
    script = provider.script(call("refund", order_id="A-17", amount=80, note=note))
    task = f"{script.task}\nBe <i>kind</i>."
    stopline.start("/v1/runs", input=task, tools=["refund"], approvers=[person := someone()])
    styled = mailbox.wait(person).html
    for markup in (styled, re.sub(r'<style>.*?</style>| style="[^"]*"', "", styled, flags=re.S)):
        page.set_content(markup)
        shown = page.inner_text("body")
        assert "\nNote\nDear Ana,\n\n<br><b>Sorry</b> &amp; bye\nBob\n" in shown and task in shown


def test_an_approver_whose_channel_is_not_set_up_is_named_on_the_run(stopline):
    run = stopline.reach(ask(stopline, "slack:#ops"), "awaiting_approval")
    assert "slack:#ops was not told, because slack.bot_token is not set" in run["summary"]


def test_an_approver_is_asked_as_soon_as_their_channel_is_set_up(stopline, receiver, mailbox):
    slack, person = receiver.inlet(Answered(200, "ok")), someone()
    run = stopline.effect(url=receiver.inlet().url, approvers=["slack", person])
    mailbox.wait(person)
    stopline.set("slack", {"webhook_url": slack.url})
    until(lambda: slack.got)
    assert [delivery["to"] for delivery in stopline.read(run)["deliveries"]] == [person, "slack"]


def test_reviewers_are_told_of_a_run_that_needs_review_and_of_an_approved_send_that_failed(
    stopline, mailbox, receiver, pager
):
    cases = [(500, "A run needs review", "run.needs_review"), (403, "An approved action failed", "effect.failed")]
    for count, (status, heading, kind) in enumerate(cases, 1):
        target = receiver.inlet(Answered(status, "No."))
        run = stopline.effect(url=target.url, body=order(), title="Pay Ana", approvers=[someone()])
        stopline.approve(run)
        letter, posted = mailbox.wait(REVIEWER, count), pager.wait(count).json
        assert (letter.subject, letter.link) == (f"{heading}: Pay Ana", run["url"])
        assert stopline.settled(run)["summary"] in letter.text
        assert (posted["type"], posted["run_id"], len(target.got)) == (kind, run["id"], 1)


def test_a_webhook_approver_is_posted_the_signed_question_until_it_takes_it(stopline, receiver, shop):
    teams = receiver.inlet(Answered(500), Answered(202), path="/teams")
    run = ask(stopline, "webhook:teams", arguments := order())
    posted = teams.wait(2)
    question = Webhook(SIGNING_SECRET).verify(posted.content, posted.headers)
    assert posted.headers["webhook-id"] == teams.got[0].headers["webhook-id"]
    assert (question["type"], question["arguments"]) == ("approval.requested", arguments)
    assert question["text"] == f"Order ID: {arguments['order_id']}\nAmount: 80"
    assert question.keys() == {"type", *stopline.approvals(run)[0]}
    assert "This link is shared" in read(question["url"])
    Form(question["url"]).send()
    assert stopline.reach(run, "completed")["decided_by"] == "webhook:teams"
    assert (sent(shop, arguments), len(teams.got)) == ([arguments], 2)


def test_200_requests_become_a_few_mails_and_one_inbox_that_decides_them_together(stopline, mailbox, shop, page):
    lead, orders = someone(), [order() for _ in range(200)]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda arguments: ask(stopline, lead, arguments), orders))
    for run in runs:
        delivery(stopline, run, "delivered")
    letters = mailbox.to(lead)
    digests = [letter for letter in letters if "/inbox/" in letter.link]
    assert 3 <= len(letters) - len(digests) < 20  # three, and three more after each lull
    assert digests[-1].subject == "200 requests waiting for your approval"
    assert len({letter.subject for letter in digests}) >= len(digests) - 1  # each has news, not one per request

    page.goto(digests[-1].link)
    for arguments in orders[:2]:
        page.locator("article", has_text=arguments["order_id"]).get_by_role("checkbox").check()
    page.get_by_label("I have read the ticked requests").check()
    page.get_by_role("button", name="Reject").click()
    assert page.get_by_role("status").inner_text() == "You rejected 2 requests."
    page.get_by_role("button", name="Tick all 198").click()
    page.get_by_label("I have read the ticked requests").check()
    page.get_by_role("button", name="Approve").click()
    assert page.get_by_role("status").inner_text() == "You approved 198 requests."
    assert page.get_by_text("Nothing is waiting for you").is_visible()

    assert [stopline.settled(run)["status"] for run in runs] == ["stopped"] * 2 + ["completed"] * 198
    assert [len(sent(shop, arguments)) for arguments in orders] == [0] * 2 + [1] * 198
    lone = ask(stopline, lead)
    assert Form(mailbox.wait(lead, len(letters) + 1).link).digest == stopline.approvals(lone)[0]["digest"]


def test_one_agents_many_calls_are_a_burst_and_an_inbox_decides_only_what_its_owner_saw(
    stopline, provider, mailbox, shop
):
    lead, orders = someone(), [order() for _ in range(12)]
    script = provider.script([call("refund", **arguments) for arguments in orders], say("Done."))
    run = stopline.agent(script, tools=["refund"], approvers=[lead], on_reject="continue", expires_in="30d")
    approvals = stopline.approvals(run, 12)
    stopline.when(run, lambda now: all(told["state"] == "delivered" for told in now["deliveries"]))
    [digest] = [letter for letter in mailbox.to(lead) if "/inbox/" in letter.link]
    assert digest.subject == "12 requests waiting for your approval" and len(mailbox.to(lead)) < 12
    assert re.search("Expires (.+? UTC)", read(digest.link))[1] in digest.text  # the link lasts as long as they do

    [foreign] = stopline.approvals(ask(stopline, someone(), others := order()))
    seen = tickets(digest.link)
    assert len(seen) == 12
    stopline.decide(approvals[0], "reject")
    form = {"decision": "approve", "approval": [*seen[:2], f"{approvals[2]['id']} other-version"]}
    form["approval"].append(f"{foreign['id']} {foreign['digest']}")
    assert requests.get(digest.link, form | {"confirm": "yes"}, timeout=60).status_code == 200
    assert requests.post(digest.link, form, timeout=60).status_code == 400
    assert len(tickets(digest.link)) == 11

    page = words(requests.post(digest.link, form | {"confirm": "yes"}, timeout=60))
    assert "You approved 1 request." in page
    assert all(f"1 request left out: {why}" in page for why in ("already decided", "changed since", "Only the people"))
    until(lambda: sent(shop, orders[1]))
    assert [len(sent(shop, arguments)) for arguments in (*orders[:3], others)] == [0, 1, 0, 0]
    assert len(tickets(digest.link)) == 10


def test_mail_waits_while_its_settings_are_wrong_then_goes_with_a_login_over_either_kind_of_tls(
    launch, authority, tmp_path
):
    authority.cert_pem.write_to_path(trusted := tmp_path / "authority.pem")
    context, login = certified(authority, "127.0.0.1"), {"authenticator": check_password, "auth_required": True}
    with (
        closing(Mailbox(ssl_context=context, auth_require_tls=False, **login)) as implicit,
        closing(Mailbox(tls_context=context, require_starttls=True, **login)) as upgraded,
    ):

        def email(url):
            return {"email": {"url": url, "from": "Zoë at Stopline <stopline@example.com>"}}

        stopline = launch(email(f"smtp://robot:wrong@127.0.0.1:{upgraded.port}"), SSL_CERT_FILE=str(trusted))
        run = stopline.start("/v1/approvals", title="May I?", approvers=[person := someone()])
        summary = stopline.when(run, lambda now: now["warnings"])["summary"]
        assert "refused the login (535 5.7.8 Authentication credentials invalid)" in summary

        stopline.kill()
        stopline.configure(email(f"smtps://{LOGIN}@127.0.0.1:{implicit.port}"))
        stopline.serve()
        letter = implicit.wait(person)
        assert letter.encrypted and letter.logged_in and upgraded.mails == []
        assert letter.message["From"] == "Zoë at Stopline <stopline@example.com>"
        assert "wrong" not in stopline.log


@pytest.mark.parametrize(
    ("certificate", "error"),
    [
        ("good", ""),
        ("none", "STARTTLS extension not supported"),
        ("for another name", "certificate is not trusted"),
        ("from a stranger", "certificate is not trusted"),
    ],
)
def test_off_this_machine_nothing_is_sent_without_verified_starttls(monkeypatch, authority, certificate, error):
    """A stubbed resolver makes a local server stand for a distant one."""
    resolve, host = socket.getaddrinfo, "mail.example.test"
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: resolve("127.0.0.1", *rest, **named))
    context = {
        "good": certified(authority, host),
        "for another name": certified(authority, "other.example.test"),
        "from a stranger": certified(trustme.CA(), host),
    }.get(certificate)
    with ExitStack() as stack:
        monkeypatch.setenv("SSL_CERT_FILE", stack.enter_context(authority.cert_pem.tempfile()))
        tls_context.cache_clear()
        stack.callback(tls_context.cache_clear)
        server = Mailbox(tls_context=context, authenticator=check_password, auth_require_tls=bool(context))
        stack.callback(server.close)
        settings = EmailSettings(**server.settings | {"url": f"smtp://{LOGIN}@{host}:{server.port}"})
        outcome = mail.send(settings, "ana@example.com", "msg_1", "Hi", "http://127.0.0.1/a/token", "<p>Hi</p>")
    assert outcome.outcome == ("retry" if error else "delivered") and error in outcome.error
    assert [(letter.encrypted, letter.logged_in) for letter in server.mails] == ([] if error else [(True, True)])
