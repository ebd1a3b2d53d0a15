"""A workspace's keys reach that workspace and nothing else."""

import re
import secrets
from contextlib import closing
from types import SimpleNamespace

import jwt
import pytest
import requests
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from approval.links import Links
from jobs.vault import Vault
from stopline.demo.provider import say
from tests.approvals.people import REFUND, Form, order, read, someone
from tests.support.service import SECRET
from tests.support.slack import Slack
from tests.support.waiting import until

FILED = "the-key-of-the-filed-workspace"


@pytest.fixture(scope="module")
def slack():
    with closing(Slack()) as server:
        yield server


@pytest.fixture(scope="module")
def config(mailbox, provider, receiver, slack):
    filed = {"title": "Filed Ltd", "tools": {"note": {"url": f"{receiver.url}/filed", "approval": "never"}}}
    return {
        "email": mailbox.settings,
        "provider": provider.settings,
        "slack": {"api_url": slack.settings["api_url"]},
        "tools": {"of_the_server": {"url": f"{receiver.url}/server"}},
        "webhook_approvers": {"teams": f"{receiver.url}/teams"},
        "workspaces": {"filed": filed},
        "keys": {"filed": {"secret": FILED, "workspace": "filed"}},
    }


@pytest.fixture
def client(stopline, receiver):
    """Makes a workspace with a refund, an approver, an admin's key and a workflow's."""

    def make(refund=(), **profile):
        name, shop, approver = f"w{secrets.token_hex(4)}", receiver.inlet(), someone()
        tool = {"url": shop.url, "parameters": REFUND, "dedupe_key": "refund:{{order_id}}", **dict(refund)}
        stopline.set(f"workspaces/{name}", {"approvers": [approver], "tools": {"refund": tool}} | profile)
        admin, flow = stopline.new_key("boss", name, scopes=["admin"]), stopline.new_key("n8n", name)
        return SimpleNamespace(name=name, shop=shop, approver=approver, admin=admin, flow=flow)

    return make


def refund(client, arguments=None, **fields):
    return client.flow.effect(tool="refund", arguments=arguments or order(), **fields)


def ids(answer):
    return [each["id"] for each in answer.json()["data"]]


def test_two_workspaces_each_have_their_own_refund_request_keys_and_business_keys(stopline, client):
    (a, b), arguments = (client({"approval": "never"}) for _ in range(2)), order()
    first, second = (each.flow.settled(refund(each, arguments, idempotency_key="ticket-1")) for each in (a, b))
    assert (first["workspace"], second["workspace"]) == (a.name, b.name)
    assert a.flow.settled(refund(a, arguments))["effects"][0]["state"] == "duplicate"
    assert (a.shop.bodies, b.shop.bodies, a.flow.get("/v1/me").json()["tools"]) == (
        [arguments],
        [arguments],
        ["refund"],
    )

    assert ids(stopline.get("/v1/runs", workspace=b.name)) == [second["id"]]
    assert {first["id"], second["id"]} <= set(ids(stopline.get("/v1/runs")))
    assert {event.get("run_id") for event in stopline.audit(workspace=b.name)} == {None, second["id"]}
    assert a.admin.post("/v1/effects", tool="of_the_server", idempotency_key="ticket-2").status_code == 422


def test_a_workspace_in_the_file_works_the_same_and_takes_stored_settings_too(stopline, receiver):
    filed, inlet = stopline.using(FILED), receiver.inlet(path="/filed")
    stopline.set("tools/added", {"url": inlet.url, "approval": "never"}, workspace="filed")
    assert [filed.settled(filed.effect(tool=tool))["workspace"] for tool in ("note", "added")] == ["filed"] * 2
    assert (len(inlet.got), stopline.put("workspaces/filed", {}).status_code) == (2, 409)


def test_a_rate_limit_and_a_pause_hold_up_only_their_own_workspace(stopline, client):
    a, b = (client({"approval": "never", "rate_limit": "1/hour"}) for _ in range(2))
    a.flow.settled(refund(a))
    waiting = refund(a)
    assert a.admin.post("/v1/pause").json()["paused"] and a.admin.post("/v1/pause", tool="refund").ok
    assert (b.flow.settled(refund(b))["status"], b.admin.get("/v1/me").json()["pauses"]) == ("completed", [])
    a.flow.reach(waiting, "paused")
    b.admin.post("/v1/unpause")
    assert (len(a.admin.get("/v1/me").json()["pauses"]), len(a.shop.got)) == (2, 1)


def test_a_workspace_cannot_lift_the_servers_pause_of_it(stopline, client):
    a = client({"approval": "never"})
    stopline.post("/v1/pause", workspace=a.name)
    run = a.flow.reach(refund(a), "paused")
    assert all(a.admin.post("/v1/unpause", **fields).json()["paused"] for fields in ({}, {"by": "admin"}))
    stopline.post("/v1/unpause", workspace=a.name)
    assert a.flow.settled(run)["status"] == "completed"


def test_a_subscription_hears_only_of_its_own_workspace(stopline, client, receiver):
    (a, b), heard = (client({"approval": "never"}, private_hosts=True) for _ in range(2)), receiver.inlet()
    assert a.admin.post("/v1/subscriptions", url=heard.url).status_code == 201
    assert b.flow.settled(refund(b))["deliveries"] == []
    own = refund(a)
    assert (heard.wait().json["id"], len(heard.got)) == (own["id"], 1)


def test_requests_are_signed_with_the_workspaces_own_secrets(stopline, client, receiver):
    (a, b), caller = (client({"approval": "never", "auth": "jwt"}) for _ in range(2)), receiver.inlet()
    refund(a, callback_url=caller.url)
    own, others = (each.admin.get("/v1/settings").json() for each in (a, b))
    server = Vault([SECRET]).signer()
    for got in (a.shop.wait(), caller.wait()):
        Webhook(own["signing_secret"]).verify(got.content, got.headers)
        for secret in (others["signing_secret"], server.webhook_secrets[0]):
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(got.content, got.headers)
    token = a.shop.wait().headers["authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, own["jwt_secret"], ["HS256"])["tool"] == "refund"
    assert own["jwt_secret"] not in (others["jwt_secret"], server.jwt_secret)


def test_pages_and_mails_carry_the_workspaces_title_logo_sender_and_time_zone(client, mailbox, receiver):
    logo = f"{receiver.url}/logo.png"
    a = client(title="Müller <&> Co", logo=logo, timezone="Asia/Tokyo", email_from="desk@mueller.example")
    refund(a)
    mail = mailbox.wait(a.approver)
    page = requests.get(mail.link, timeout=60)
    assert "desk@mueller.example" in mail.message["From"] and "Müller <&> Co" in mail.text
    for html in (mail.html, page.text):
        assert [part for part in ("Müller &lt;&amp;&gt; Co", f'src="{logo}"', "JST") if part not in html] == []
    assert receiver.url in page.headers["Content-Security-Policy"]


def test_someone_who_approves_for_two_clients_has_an_inbox_for_each(stopline, client, mailbox):
    both = someone()
    a, b = client(approvers=[both]), client(approvers=[both])
    own, other = refund(a, title="Of the first"), refund(b, title="Of the second")
    mailbox.wait(both, 2)
    inbox = Links(Vault([SECRET]).keys("links")).inbox_url(stopline.url, both, 2**31, a.name)
    assert ("Of the first" in (words := read(inbox)), "Of the second" in words) == (True, False)

    tickets = [f"{each['id']} {each['digest']}" for run in (own, other) for each in stopline.approvals(run)]
    requests.post(inbox, {"approval": tickets, "decision": "approve", "confirm": "yes"}, timeout=60)
    assert (stopline.settled(own)["status"], stopline.read(other)["status"]) == ("completed", "awaiting_approval")


def test_a_workspaces_admin_reaches_private_hosts_only_while_that_is_granted(stopline, client, receiver, mailbox):
    a, inside = client(), receiver.inlet()
    tool, start = {"url": inside.url, "approval": "never"}, {"idempotency_key": "ticket-1"}
    refused = [
        a.admin.put("tools/own", tool),
        a.admin.put("email", mailbox.settings),
        a.admin.put("slack", {"webhook_url": inside.url}),
        a.admin.put("providers/own", {"base_url": inside.url, "api_key": "x"}),
        a.admin.put("tools/refund", {"url": a.shop.url, "verify": {"url": inside.url}}),
        a.admin.post("/v1/effects", **tool, **start),
        a.admin.post("/v1/effects", tool="refund", arguments=order(), callback_url=inside.url, **start),
        a.admin.post("/v1/subscriptions", url=inside.url),
        a.admin.new_key("own", inline=True).post("/v1/effects", url=inside.url, **start),
    ]
    assert [answer.text for answer in refused if "grant private_hosts" not in answer.text] == []
    for grant in ("private_hosts", "server_providers"):
        assert a.admin.put(f"workspaces/{a.name}", {grant: True}).status_code == 403

    stopline.set(f"workspaces/{a.name}", {"private_hosts": True})
    a.admin.set("tools/own", tool)
    assert a.admin.settled(a.admin.effect(tool="own"))["status"] == "completed"
    a.admin.post("/v1/pause")
    waiting = [a.admin.effect(tool="own"), a.admin.effect(**tool)]
    stopline.set(f"workspaces/{a.name}", {})
    a.admin.post("/v1/unpause")
    assert [a.admin.settled(run)["status"] for run in waiting] == ["stopped"] * 2
    assert len(inside.got) == 1


def test_a_workspace_has_the_servers_webhook_approver_only_if_the_server_names_it(stopline, client, receiver):
    (a, b), teams = (client(), client(approvers=["webhook:teams"])), receiver.inlet(path="/teams")
    a.admin.set("approvers", ["webhook:teams"])
    b.admin.set("approvers", ["webhook:teams", someone()])
    unheard, heard = refund(a), refund(b)
    assert (unheard["deliveries"], teams.wait().json["run_id"], len(teams.got)) == ([], heard["id"], 1)


def test_a_workspaces_admin_can_change_the_policy_of_a_tool_that_the_server_gave_it(client):
    a = client({"headers": {"X-Key": "the-agencys-credential"}})
    shown = a.admin.get("/v1/settings").json()["tools"]["refund"]
    a.admin.set("tools/refund", shown | {"approval": "never"})
    refund(a)
    assert a.shop.wait().headers["x-key"] == "the-agencys-credential"
    answer = a.admin.put("tools/refund", shown | {"url": f"{a.shop.url}/payouts"})
    assert answer.json()["code"] == "credential_required"


def test_the_servers_provider_is_for_the_keys_that_the_server_made_unless_it_is_granted(stopline, client, provider):
    a, script = client(), provider.script(say("Done."))
    for key in (a.admin, a.admin.new_key("own"), a.admin.new_key("n8n", new_secret=True, inline=True)):
        assert (
            key.post("/v1/runs", input=script.task, idempotency_key="ticket-1").json()["code"]
            == "provider_not_configured"
        )
    assert (script.requests, a.admin.get("/v1/settings").json()["provider"]) == ([], None)

    given = stopline.new_key("given", a.name)
    assert given.settled(given.agent(script))["output"] == "Done."
    stopline.set(f"workspaces/{a.name}", {"server_providers": True})
    assert a.admin.settled(a.admin.agent(script))["output"] == "Done."


def test_a_workspaces_slack_app_decides_only_that_workspaces_requests(stopline, client, slack):
    a, b = client(approvers=["slack:#a"], slack=slack.settings), client(approvers=["slack:#b"], slack=slack.settings)
    own, other = refund(a), refund(b)
    slack.request_url = f"{stopline.url}/hooks/slack?workspace={a.name}"
    for channel in ("#b", "#a"):
        slack.click("U0ANA", slack.wait(channel).buttons["Approve"])
    assert (stopline.settled(own)["status"], stopline.read(other)["status"]) == ("completed", "awaiting_approval")


def test_a_workspace_is_removed_with_its_settings_once_nothing_of_it_is_under_way(stopline, client, mailbox):
    a = client()
    run = refund(a)
    assert a.admin.remove(f"workspaces/{a.name}").status_code == 403
    assert stopline.remove(f"workspaces/{a.name}").json()["code"] == "workspace_in_use"
    Form(mailbox.wait(a.approver).link).send("reject")
    stopline.settled(run)
    until(lambda: stopline.remove(f"workspaces/{a.name}").ok)
    assert (a.admin.get("/v1/me").status_code, stopline.read(run)["workspace"]) == (401, a.name)
    [warning] = stopline.set(f"workspaces/{a.name}", {})["warnings"]
    assert "has left runs" in warning
    assert (a.flow.get("/v1/me").status_code, stopline.get("/v1/settings", workspace=a.name).json()["tools"]) == (
        401,
        {},
    )


def test_doctor_says_that_a_keys_tools_do_not_limit_what_it_approves(stopline):
    stopline.new_key("desk", scopes=["approve"], tools=["of_the_server"])
    assert re.search(r"desk.*does not limit what it may approve", stopline.cli("doctor").stdout)


def test_a_part_that_comes_empty_stays_as_it_is(stopline, client):
    a = client(timezone="Asia/Tokyo")
    stopline.set(f"workspaces/{a.name}", {"title": "New", "approvers": "", "tools": {"refund": ""}, "timezone": ""})

    now = a.admin.get("/v1/settings").json()
    assert (now["approvers"], list(now["tools"]), now["timezone"]) == ([a.approver], ["refund"], "UTC")
