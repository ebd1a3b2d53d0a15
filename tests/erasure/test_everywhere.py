"""Puts a marker into everything that a user can write, erases, and looks for the markers wherever Stopline has any."""

import secrets
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis
import requests

from jobs.store import keys
from stopline.datadir import DataDir
from stopline.demo.loopback import Answered
from stopline.demo.provider import call, say
from tests.approvals.people import Form, someone, words
from tests.mcp.agent import Agent, run_of
from tests.support.visitor import Visitor
from tests.support.waiting import until


class Markers(dict):
    """said.title is a word that stands nowhere else. It is short, so that compression does not hide it."""

    def __getattr__(self, name):
        return self.setdefault(name, "".join(secrets.choice("bcdfghjkmnpqrstvwxz") for _ in range(9)))

    def found_in(self, text):
        return sorted(name for name, word in self.items() if word.encode() in text.lower())


@pytest.fixture(scope="module")
def shop(receiver):
    def echo(request):
        return Answered(200, {"id": "r1", "got": request.json})

    def refuse(request):
        return Answered(400, {"error": f"no such customer: {request.json['who']}"})

    return SimpleNamespace(refunds=receiver.inlet(echo), mails=receiver.inlet(refuse), hooks=receiver.inlet())


@pytest.fixture(scope="module")
def config(shop, mailbox, provider):
    total = {"total": "count", "by": ["who"], "within": "1d", "value": 100}
    refund = {"url": shop.refunds.url + "/{{who}}", "dedupe_key": "refund-{{who}}", "undo": {"url": shop.hooks.url}}
    return {
        "email": mailbox.settings,
        "provider": provider.settings,
        "tools": {
            "refund": refund,
            "note": {"url": shop.refunds.url, "approval": {"when": [total]}},
            "mail": {"url": shop.mails.url, "approval": "never"},
        },
        "workspaces": {"acme": {"private_hosts": True}},
    }


def delivered(stopline, run):
    def is_over(now):
        return now["settled_at"] and all(message["state"] != "pending" for message in now["deliveries"])

    return stopline.when(run, is_over)


def live_a_life(stopline, shop, mailbox, provider, receiver, said):
    """Runs of every kind about one person, the link that an approver got, and the request that is repeated later."""
    about, approver = {"subject": said.subject}, someone()
    first = about | {
        "tool": "refund",
        "arguments": {"who": said.business_key, said.field_name: said.argument, "text": said.before_edit},
        "idempotency_key": f"{said.request_key}@example.com",
        "title": said.title,
        "context": {"name": said.context},
        "display": {said.field_name: "markdown"},
        "callback_url": f"{shop.hooks.url}/{said.callback}?for={said.callback_query}",
        "approvers": [approver],
    }
    refund = stopline.start("/v1/effects", **first)
    link = mailbox.wait(approver).link
    stopline.approve(refund, arguments={"text": said.edit}, comment=said.comment)
    runs = [refund := delivered(stopline, refund)]

    # Other events with the same business key and no subject: one has a copy of the reply, and one quotes the arguments.
    runs += [stopline.settled(stopline.effect(tool="refund", arguments=refund["effects"][0]["arguments"]))]
    runs += [stopline.settled(stopline.effect(tool="refund", arguments={"who": said.business_key}))]
    assert runs[1]["result"] == refund["result"] and said.argument in runs[2]["summary"]

    other = stopline.effect(tool="refund", arguments={"who": said.undone}, **about)
    stopline.approve(other)
    runs += [stopline.settled(other), stopline.act(other, "undo", note=said.undo_note)]
    runs += [failed := stopline.settled(stopline.effect(tool="mail", arguments={"who": said.refused}, **about))]
    runs += [stopline.act(failed, "retry", note=said.retry_note)]

    runs += [question := stopline.start("/v1/approvals", title=said.question, details=said.details, **about)]
    assert Form(stopline.approvals(question)[0]["url"]).press("reject", comment=said.form_comment).ok

    runs += [step := stopline.effect(action="Send Gmail", arguments={"to": said.step}, approval="never", **about)]
    stopline.act(stopline.reach(step, "awaiting_claim"), "claim")
    stopline.act(step, "report", outcome="unknown", error=said.reported_error)
    reconcile = f"effects/{step['effects'][0]['id']}/reconcile"
    stopline.act(step, reconcile, outcome="applied", result=said.reconciled, note=said.reconcile_note)
    stopline.act(step, "cancel", note=said.cancel_note)

    gone = receiver.inlet(Answered(410, {"error": said.callback_error}))
    inline = {"url": f"{shop.refunds.url}/{said.address}", "headers": {"X-For": said.header}, "approval": "never"}
    runs += [stopline.effect(body=f'{{ "raw" : "{said.raw_body}" }}', callback_url=gone.url, **inline, **about)]
    runs += [batch := stopline.effect(tool="refund", items=[{"who": said.row}, {"who": said.dropped_row}], **about)]
    stopline.approve(batch, drop=[batch["effects"][1]["id"]])
    runs += [stopline.effect(tool="note", arguments={"who": said.dry_run}, dry_run=True, **about)]
    runs += [run_of(Agent(stopline, scope=said.scope, **about).call("note", who=said.group_of_a_total))]

    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": said.reasoning}]}
    script = provider.script(
        [thought, say(said.turn), call("note", who=said.call), call(said.invented_tool)], say(said.answer)
    )
    agent = {"input": f"{script.task} {said.task}", "instructions": said.instructions, "tools": ["note"]}
    runs += [stopline.start("/v1/runs", **agent, model_options={"include": [said.option]}, **about)]
    return [delivered(stopline, run) for run in runs], link, first


def in_the_store(stopline):
    url = stopline.variables.get("REDIS_URL") or f"unix://{DataDir(stopline.folder / '.stopline')._socket()}"
    reads = {
        b"string": ["GET"],
        b"hash": ["HGETALL"],
        b"list": ["LRANGE", 0, -1],
        b"set": ["SMEMBERS"],
        b"zset": ["ZRANGE", 0, -1],
        b"stream": ["XRANGE", "-", "+"],
        b"none": ["EXISTS"],
    }
    with closing(redis.Redis.from_url(url, protocol=2)) as client:
        found = [(key, reads[client.type(key)]) for key in client.scan_iter()]
        assert keys.AUDIT.encode() in dict(found)
        return repr([(key, client.execute_command(read[0], key, *read[1:])) for key, read in found]).encode()


def in_the_files(stopline):
    files = [stopline.folder / "serve.log", *(stopline.folder / ".stopline").rglob("*")]
    try:
        return b"".join(file.read_bytes() for file in files if file.is_file())
    except FileNotFoundError:  # the store has just replaced it
        return in_the_files(stopline)


def in_the_answers(stopline, runs, link):
    paths = ["/v1/runs", "/v1/audit", "/v1/decisions.csv", "/console", "/console/runs", "/console/reports"]
    for run in runs:
        paths += [f"/v1/runs/{run['id']}", f"/v1/runs/{run['id']}/events", f"/v1/approvals?run_id={run['id']}"]
        paths += [f"/console/runs/{run['id']}", f"/console/runs/{run['id']}/retry", f"/console/runs/{run['id']}/undo"]
    visitor = Visitor(stopline, stopline.key)
    answers = [stopline.get(path) if path.startswith("/v1") else visitor.send("GET", path) for path in paths]
    assert {answer.status_code for answer in answers} == {200}
    return b"".join(answer.content for answer in [*answers, requests.get(link, timeout=60)])


def test_nothing_that_was_said_is_left_anywhere_and_a_repeat_is_still_not_sent(
    stopline, shop, mailbox, provider, receiver
):
    said = Markers()
    runs, link, first = live_a_life(stopline, shop, mailbox, provider, receiver, said)
    bystander = stopline.settled(stopline.effect(tool="note", arguments={"who": "someone else"}, subject="other"))
    until(lambda: stopline.get("/v1/runs", q="someone else").json()["data"], "the history to follow")
    # What is sealed cannot be seen in the store even before, and is covered by test_only_what_is_named_is_kept.
    assert set(said) - set(said.found_in(in_the_store(stopline))) <= {"header", "callback_error"}
    assert len(said.found_in(in_the_files(stopline))) > 20 < len(said.found_in(in_the_answers(stopline, runs, link)))

    look = stopline.post("/v1/erase", subject=said.subject, dry_run=True).json()
    assert (look["done"], sorted(look["erased"])) == (False, sorted(run["id"] for run in runs))
    assert stopline.read(runs[0]) == runs[0]
    answer = stopline.post("/v1/erase", subject=said.subject).json()
    assert (sorted(answer["erased"]), answer["left"]) == (sorted(look["erased"]), [])
    until(lambda: answer["done"] or stopline.post("/v1/erase", subject=said.subject).json()["done"])

    assert said.found_in(in_the_store(stopline)) == []
    assert said.found_in(in_the_files(stopline)) == []
    assert said.found_in(in_the_answers(stopline, runs, link)) == []
    assert [name for name, word in said.items() if stopline.get("/v1/runs", q=word).json()["data"]] == []
    assert stopline.read(bystander) == bystander

    refund = stopline.read(runs[0])
    assert (refund["status"], refund["applied_count"], refund["next_actions"]) == ("completed", 1, [])
    assert (refund["decided_by"], refund["edited"]) == ("key:admin", True)
    assert refund["effects"][0]["approval"]["digest"] == runs[0]["effects"][0]["approval"]["digest"]
    assert refund["summary"].startswith("Done. 1 action was done (refund). What was said in it was erased on ")
    assert stopline.read(runs[-1])["usage"] == runs[-1]["usage"]
    erasures = [(event["run_id"], event["by"]) for event in stopline.audit() if event["type"] == "run.erased"]
    assert sorted(erasures) == sorted((run["id"], "admin") for run in runs)
    page = requests.get(link, timeout=60)
    assert page.status_code == 410 and "has been erased" in words(page)

    sent, heard = len(shop.refunds.got), receiver.inlet()
    again = stopline.post("/v1/effects", **first | {"callback_url": heard.url}).json()
    assert (again["id"], again["replayed"], again["erased_at"]) == (refund["id"], True, refund["erased_at"])
    assert (heard.wait().json["proceed"], heard.bodies[0]["context"]) == (False, first["context"])
    assert stopline.post("/v1/effects", **first | {"title": "Another"}).json()["code"] == "idempotency_key_reused"
    until(lambda: not said.found_in(in_the_store(stopline)), "what the repeat brought to be erased too")
    same = stopline.settled(stopline.effect(tool="refund", arguments=runs[0]["effects"][0]["arguments"]))
    differing = stopline.settled(stopline.effect(tool="refund", arguments={"who": said.business_key}))
    assert (same["effects"][0]["state"], differing["stop_reason"]) == ("duplicate", "duplicate_conflict")
    assert "which have been erased" in differing["summary"] and len(shop.refunds.got) == sent


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({}, 422, "subject"),
        ({"subject": "  "}, 422, "subject"),
        ({"subject": "{{ $json.email }}"}, 422, "subject"),
        ({"subject": ["a", "b"]}, 422, "subject"),
        ({"subject": "a", "run_id": "run_1"}, 422, "run_id"),
        ({"subject": "a", "workspace": ""}, 422, "workspace"),
        ({"run_id": "run_00000000000000000000"}, 404, None),
    ],
)
def test_an_unclear_request_erases_nothing(stopline, fields, status, field):
    answer = stopline.post("/v1/erase", **fields)
    assert (answer.status_code, answer.json()["field"]) == (status, field)


def test_only_an_admin_erases_and_only_in_their_own_workspace(stopline):
    boss = stopline.new_key("boss", "acme", scopes=["admin"])
    theirs, own = (key.effect(action="Call", approval="always", subject="customer-7") for key in (boss, stopline))
    for run in (theirs, own):
        stopline.act(run, "cancel")
    reviewer = stopline.new_key("reviewer", scopes=["run", "approve", "review"])
    assert reviewer.post("/v1/erase", subject="customer-7").status_code == 403
    assert Visitor(stopline, reviewer.key).post("/console/erase?subject=customer-7", confirm="yes").status_code == 403
    until(lambda: len(stopline.get("/v1/runs", q="customer-7").json()["data"]) == 2, "the history to follow")
    assert boss.post("/v1/erase", run_id=own["id"]).status_code == 404
    offer = words(Visitor(stopline, stopline.key).send("GET", "/console/runs?q=customer-7"))
    assert offer.count("Erase all about") == 2 and "in acme…" in offer
    look = boss.post("/v1/erase", subject="customer-7", dry_run=True).json()
    assert (look["erased"], look["left"]) == ([theirs["id"]], [])

    answer = stopline.post("/v1/erase", subject="customer-7").json()
    assert (answer["erased"], [run["reason"] for run in answer["left"]]) == ([own["id"]], ["other_workspace"])
    assert boss.read(theirs)["subject"] == "customer-7"
    assert not stopline.post("/v1/erase", subject="customer-7").json()["done"]
    assert stopline.post("/v1/erase", subject="customer-7", workspace="acme").json()["erased"] == [theirs["id"]]


def test_an_admin_finds_a_person_in_the_console_and_erases_the_runs_that_they_tick(stopline, page):
    hers, his = (
        stopline.settled(stopline.effect(tool="note", arguments={"who": name}, title=f"<b>{name}</b>"))
        for name in ("Eva Müller", "Max Müller")
    )
    until(lambda: len(stopline.get("/v1/runs", q="müller").json()["data"]) == 2, "the history to follow")
    page.goto(f"{stopline.url}/console/runs?q=müller")
    page.get_by_label("key").fill(stopline.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Choose runs to erase").click()
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Erase for good").click()
    assert page.get_by_role("alert").first.inner_text() == "Tick the runs that you want to erase."

    page.get_by_label("<b>Eva Müller</b>").check()
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Erase for good").click()
    assert page.locator("#summary").inner_text().startswith("1 run was erased.")
    assert (stopline.read(hers)["title"], stopline.read(his)["title"]) == (None, "<b>Max Müller</b>")


def test_a_reviewer_reads_the_report_and_downloads_its_decisions(stopline):
    stopline.set("workspaces/shop", {"private_hosts": True})
    reviewer, workflow = (stopline.new_key(name, "shop", scopes=[name]) for name in ("review", "run"))
    run = workflow.effect(action="Call", approval="always", title="=<b>Müller</b>")
    stopline.decide(stopline.approvals(run)[0], "reject")
    sheet = until(lambda: "rejected" in (got := reviewer.get("/v1/decisions.csv")).text and got, "the history")
    assert sheet.headers["Content-Disposition"] == "attachment; filename=decisions_shop.csv"
    assert (sheet.text.count("\n"), "Content-Length" in sheet.headers) == (2, False)
    assert ",'=<b>Müller</b>," in sheet.text and workflow.get("/v1/decisions.csv").status_code == 403

    visitor = Visitor(stopline, reviewer.key)
    assert visitor.send("GET", "/console/decisions.csv").content == sheet.content
    report = words(visitor.send("GET", "/console/reports?since="))
    assert "1 rejected" in report and "key:admin" in report and "=<b>Müller</b>" in report
    assert "are no longer kept" in words(visitor.send("GET", "/console/reports?since=2020-01-01&until=2020-01-31"))
    assert "To: this is before From" in words(visitor.send("GET", "/console/reports?since=2020-02-01&until=2020-01-01"))
