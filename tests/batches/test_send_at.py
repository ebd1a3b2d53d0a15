"""Sending at a set time."""

import secrets
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from approval import send_time
from stopline.demo.provider import call, say
from tests.approvals.people import Form, read, someone, words
from tests.batches.rows import numbers, refund, rows
from tests.support.waiting import until

FAR, BERLIN = "2099-01-06 09:00", ZoneInfo("Europe/Berlin")


@pytest.fixture(scope="module")
def config(mailbox, provider):
    return {"email": mailbox.settings, "provider": provider.settings, "timezone": "Europe/Berlin"}


def soon(seconds=2):
    moment = time.time() + seconds
    return moment, datetime.fromtimestamp(moment, UTC).isoformat()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2027-01-05 09:00", "2027-01-05T08:00:00"),
        ("2027-07-05T9:00", "2027-07-05T07:00:00"),
        (" 2027-01-05t09:00:30z ", "2027-01-05T09:00:30"),
        ("2027-01-05T09:00:00.000-05:00", "2027-01-05T14:00:00"),
        ("2027-01-05 09:00 +0530", "2027-01-05T03:30:00"),
        ("2027-10-31T02:30:00+01:00", "2027-10-31T01:30:00"),
    ],
)
def test_a_time_is_read_in_its_offset_or_else_in_the_zone(text, meant):
    assert send_time.read(text, BERLIN) == datetime.fromisoformat(meant).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("05/01/2027 09:00", "ambiguous"),
        ("5.1.27 9:00", "ambiguous"),
        ("2027-01-05", "only a day"),
        ("2027-13-05 09:00", "no such day"),
        ("2027-01-05 9am", "24-hour clock"),
        ("2027-01-05 09:00 EST", "24-hour clock"),
        ("2027-01-05T09:00:00 01:00", "%2B"),
        ("0227-01-05 09:00", "check the year"),
        ("1798790400", "write a date"),
        ("2027-03-28 02:30", "the clocks go forward"),
        ("2027-10-31 02:30", r"comes twice .* 2027-10-31T02:30:00\+02:00 for the first"),
    ],
)
def test_a_time_that_could_be_misread_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        send_time.read(text, BERLIN)


def test_a_local_time_is_in_the_requests_zone_or_the_workspaces_or_the_servers(stopline, receiver):
    stopline.set("workspaces/tokyo", {"timezone": "Asia/Tokyo"})
    start = {"action": "Post", "send_at": FAR, "approval": "never"}
    runs = stopline.effect(**start), stopline.effect(**start, timezone="America/New_York")
    runs += (stopline.new_key("n8n", "tokyo").effect(**start),)
    assert [run["send_at"][11:16] for run in runs] == ["08:00", "14:00", "00:00"]
    answer = stopline.post("/v1/effects", **start | {"send_at": "2099-03-29 02:30", "idempotency_key": "skipped"})
    assert (answer.json()["field"], "clocks go forward" in answer.json()["detail"]) == ("send_at", True)


def test_a_repeat_must_name_the_same_moment(stopline):
    def start(send_at):
        return stopline.post("/v1/effects", action="Post", idempotency_key="post-1", send_at=send_at).status_code

    assert [start(f"2099-01-06T{at}") for at in ("09:00:00+01:00", "08:00:00Z", "09:00:00Z")] == [202, 200, 422]


def test_the_approver_is_asked_at_once_and_it_then_waits_and_can_be_cancelled(stopline, receiver, mailbox):
    shop, person = receiver.inlet(), someone()
    run = stopline.effect(url=shop.url, body={"text": "Hi"}, send_at=FAR, approvers=[person])
    mail = mailbox.wait(person)
    assert "Send at: Tue 6 Jan 2099, 09:00 CET" in mail.text
    assert "It is scheduled for Tue 6 Jan 2099, 09:00 CET" in words(Form(mail.link).send())
    run = stopline.read(run)
    assert (run["status"], run["next_actions"], "scheduled for Tue 6 Jan" in run["summary"]) == (
        "scheduled",
        ["cancel"],
        True,
    )
    assert run["id"] in [each["id"] for each in stopline.get("/v1/runs", status="scheduled").json()["data"]]
    assert (stopline.act(run, "cancel")["stop_reason"], shop.got) == ("cancelled", [])


def test_effects_batches_steps_and_posts_go_at_their_time_and_not_before(stopline, receiver, provider):
    inlets, (moment, send_at) = [receiver.inlet() for _ in range(5)], soon(4)
    single, batch, steps, post, lookup = ({"url": inlet.url, "approval": "never"} for inlet in inlets)
    script = provider.script(call("look"), say("Hello"))
    runs = [
        stopline.effect(**single, send_at=send_at),
        stopline.effect(**batch, items=rows(3), send_at=send_at),
        stopline.effect(steps=[steps | {"body": {"n": n}} for n in range(2)], send_at=send_at),
        stopline.agent(script, tools=[lookup | {"name": "look"}], post_to=post, send_at=send_at),
    ]
    assert [stopline.settled(run)["status"] for run in runs] == ["completed"] * 4
    assert ([len(inlet.got) for inlet in inlets], numbers(inlets[1])) == ([1, 3, 2, 1, 1], [1, 2, 3])
    assert min(got.at for inlet in inlets[:4] for got in inlet.got) >= moment - 0.05


def test_an_agents_wait_for_its_time_spends_none_of_its_limit(stopline, receiver, provider):
    post = {"url": receiver.inlet().url, "approval": "never"}
    run = stopline.reach(stopline.agent(provider.script(say("Hello")), post_to=post, send_at=FAR), "scheduled")
    a_second_on = time.time() + 1
    until(lambda: time.time() > a_second_on)
    assert stopline.act(run, "cancel")["usage"] == run["usage"]
    answer = stopline.post("/v1/runs", input="Hello", send_at=FAR, idempotency_key="no-post")
    assert (answer.json()["field"], "post_to" in answer.json()["detail"]) == ("send_at", True)


def test_an_action_cannot_be_claimed_before_its_time(stopline, receiver):
    early = stopline.effect(action="Post", approval="never", send_at=FAR)
    assert (early["status"], stopline.act(early, "claim")["proceed"]) == ("scheduled", False)
    waiter, (moment, send_at) = receiver.inlet(), soon()
    run = stopline.effect(action="Post", approval="never", send_at=send_at, callback_url=waiter.url)
    assert (waiter.wait().json["status"], waiter.got[0].at >= moment - 0.05) == ("awaiting_claim", True)
    assert stopline.act(run, "claim")["proceed"]


def test_a_yes_after_the_time_sends_at_once_and_the_page_says_so_beforehand(stopline, receiver):
    shop = receiver.inlet()
    run, waiting = (stopline.effect(url=shop.url, send_at=at) for at in ("2020-01-06 09:00", FAR))
    assert "A yes after that time sends it at once" in read(stopline.approvals(waiting)[0]["url"])
    link = stopline.approvals(run)[0]["url"]
    assert "That time has passed, so a yes sends it at once" in read(link)
    Form(link).send()
    assert (stopline.settled(run)["status"], len(shop.got)) == ("completed", 1)


@pytest.mark.parametrize("batch", [False, True])
def test_the_time_is_part_of_what_is_approved_and_can_be_edited(stopline, receiver, mailbox, batch):
    shop, ann, ben = receiver.inlet(), someone(), someone()
    content = {"items": rows(2)} if batch else {"body": '{"total": 12.50}'}
    run = stopline.effect(url=shop.url, **content, send_at=FAR, approval={"approvers": [ann, ben], "quorum": 2})
    Form(mailbox.wait(ann).link).send()
    form = Form(mailbox.wait(ben).link)
    for typed, reason in [("06.01.2099 10:00", "ambiguous"), ("2020-01-06 09:00", "has passed")]:
        assert reason in words(form.press(field_send_at=typed))
    assert "09:00 CET → Wed 7 Jan 2099, 10:30 CET" in words(form.press(field_send_at="2099-01-07 10:30"))
    form.send(field_send_at="2099-01-07 10:30")
    approval = stopline.approvals(run)[0]
    assert (approval["send_at"], approval["approved_by"], approval["digest"] == form.digest) == (
        "2099-01-07T09:30:00Z",
        [ben],
        False,
    )

    Form(mailbox.wait(ann, 2).link).send(field_send_at="")
    Form(mailbox.wait(ben, 2).link).send()
    assert stopline.settled(run)["status"] == "completed"
    assert len(shop.got) == 2 if batch else shop.got[0].content == b'{"total": 12.50}'


def test_the_api_can_change_just_the_zone_of_a_time(stopline, receiver):
    run = stopline.effect(url=receiver.inlet().url, send_at="2099-02-01 12:00")
    stopline.approve(run, send_at="2099-02-01 12:00", timezone="Asia/Tokyo")
    assert stopline.read(run)["send_at"] == "2099-02-01T03:00:00Z"


def test_the_api_edits_the_time_of_a_request_that_has_one(stopline, receiver):
    run, untimed = stopline.effect(url=receiver.inlet().url, send_at=FAR), stopline.effect(url=receiver.inlet().url)
    stopline.approve(run, send_at="2099-02-01 12:00", timezone="Asia/Tokyo")
    assert [stopline.read(run)[key] for key in ("status", "send_at", "edited")] == [
        "scheduled",
        "2099-02-01T03:00:00Z",
        True,
    ]
    answer = stopline.post(
        f"/v1/approvals/{stopline.approvals(untimed)[0]['id']}/decision", decision="approve", send_at=FAR
    )
    assert (answer.status_code, answer.json()["field"]) == (422, "send_at")


@pytest.mark.parametrize("content", [{"arguments": rows(1)[0]}, {"items": rows(2)}])
def test_a_tool_that_changes_meanwhile_is_asked_about_now_and_not_when_it_is_too_late(stopline, receiver, content):
    name, shop = f"t{secrets.token_hex(4)}", receiver.inlet()
    stopline.set(f"tools/{name}", refund(shop.url))
    stopline.approve(run := stopline.effect(tool=name, **content, send_at=FAR))
    stopline.set(f"tools/{name}", refund(shop.url, headers={"X-Account": "live"}))
    [again] = stopline.approvals(run)
    stopline.decide(again, digest=again["digest"])
    assert stopline.read(run)["status"] == "scheduled"


def test_a_pause_holds_what_falls_due(stopline, receiver):
    name, shop = f"t{secrets.token_hex(4)}", receiver.inlet()
    stopline.set(f"tools/{name}", {"url": shop.url, "approval": "never"})
    stopline.post("/v1/pause", tool=name)
    run = stopline.reach(stopline.effect(tool=name, send_at=soon(1)[1]), "paused")
    assert shop.got == []
    stopline.post("/v1/unpause", tool=name)
    stopline.reach(run, "completed")


def test_it_survives_a_crash(stopline, receiver):
    shop, (moment, send_at) = receiver.inlet(), soon(3)
    run = stopline.effect(url=shop.url, approval="never", send_at=send_at)
    stopline.kill()
    stopline.serve()
    assert (stopline.settled(run)["status"], len(shop.got), shop.got[0].at >= moment - 0.05) == ("completed", 1, True)
