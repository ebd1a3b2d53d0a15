"""Settings that are stored through the API."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import requests

from stopline import config as configuration
from stopline.demo.provider import say
from tests.approvals.people import REFUND, Form, order, someone
from tests.support.provider import ScriptedProvider
from tests.support.receiver import Receiver
from tests.support.visitor import Visitor

TOKEN, FILE_TOKEN, RUNNER = "sk_test_4eC39HqLyjWDarjtT1zdp7dc", "token-that-the-file-holds", "the-key-of-the-file"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def config(receiver):
    filed = {"url": f"{receiver.url}/filed", "headers": {"X-Key": FILE_TOKEN}}
    return {"timezone": "Europe/Berlin", "tools": {"filed": filed}, "keys": {"runner": {"secret": RUNNER}}}


@pytest.fixture
def name():
    return f"n{secrets.token_hex(4)}"


def refusal(answer):
    return answer.status_code, answer.json()["code"], answer.json()["field"]


def send(client, tool, **arguments):
    return client.settled(client.effect(tool=tool, arguments=arguments))


def test_a_tool_can_be_used_once_it_is_saved_and_no_longer_once_it_is_removed(stopline, receiver, name):
    first, second = receiver.inlet(), receiver.inlet()
    assert stopline.set(f"tools/{name}", {"url": first.url, "approval": "never"})["created"]
    send(stopline, name, n=1)
    assert not stopline.set(f"tools/{name}", {"url": second.url, "approval": "never"})["created"]
    send(stopline, name, n=2)
    assert (first.bodies, second.bodies) == ([{"n": 1}], [{"n": 2}])

    assert stopline.remove(f"tools/{name}").json()["deleted"]
    assert stopline.post("/v1/effects", tool=name, idempotency_key=name).status_code == 422
    assert refusal(stopline.remove(f"tools/{name}"))[:2] == (404, "setting_not_found")


@pytest.mark.parametrize(
    ("setting", "value", "field", "words"),
    [
        ("tools/t", {"ulr": "http://127.0.0.1:9/"}, "ulr", "url"),
        ("tools/t", {"url": "http://{{host}}/"}, "url", "host"),
        ("tools/t", {"url": "http://127.0.0.1:9/", "timeout": "soon"}, "timeout", "15m"),
        ("tools/two words", {"url": "http://127.0.0.1:9/"}, "name", "no spaces"),
        ("keys/k", {"secret": "one-that-i-chose-myself"}, "secret", "makes a key's secret itself"),
        ("keys/k", {"tools": ["filde"]}, "tools", "filed"),
        ("keys/k", {"providers": ["defualt"]}, "providers", "'default'"),
        ("keys/k", {"scopes": ["aprove"]}, "scopes.0", "approve"),
        ("approvers", ["nobody"], "approvers.0", "email address"),
        ("approvers", {}, "approvers", "send []"),
        ("email", {"url": "mail.example.com", "from": "a@example.com"}, "url", "smtp://"),
        ("email", {"url": "smtp://mail..example", "from": "a@example.com"}, "url", "smtp://"),
        ("workspaces/w", {"timezone": "Berlin"}, "timezone", "Europe/Berlin"),
        ("workspaces/w", {"tools": {"t": {"ulr": "x"}}}, "tools.t.ulr", "url"),
    ],
)
def test_a_mistake_is_refused_with_its_field_and_changes_nothing(stopline, setting, value, field, words):
    before, answer = stopline.get("/v1/settings").json(), stopline.put(setting, value)
    assert (answer.status_code, answer.json()["field"]) == (422, field)
    assert words in answer.json()["detail"]
    assert stopline.get("/v1/settings").json() == before


@pytest.mark.parametrize(
    ("setting", "value"),
    [("tools/filed", {"url": "http://127.0.0.1:9/"}), ("keys/runner", {}), ("keys/admin", {}), ("timezone", "UTC")],
)
def test_what_the_file_sets_is_shown_and_cannot_be_changed(stopline, setting, value):
    shown = stopline.get("/v1/settings")
    assert setting.replace("/", ".") in shown.json()["set_in_file"]
    assert not any(secret in shown.text for secret in (FILE_TOKEN, RUNNER, stopline.key))
    for answer in (stopline.put(setting, value), stopline.remove(setting)):
        assert refusal(answer)[:2] == (409, "set_in_file")


@pytest.mark.parametrize("setting", ["allow_hosts", "public_url", "redis", "secret"])
def test_the_servers_own_settings_stay_in_the_file(stopline, setting):
    answer = stopline.put(setting, {})
    assert refusal(answer)[:2] == (409, "set_in_file")
    assert "stopline.yaml" in answer.json()["detail"]


def test_only_an_admin_reads_or_changes_settings(stopline, name):
    almost = stopline.new_key(name, scopes=["run", "approve", "review"])
    answers = almost.get("/v1/settings"), almost.put(f"keys/{name}", {"scopes": ["admin"]}), almost.remove("approvers")
    assert [answer.status_code for answer in answers] == [403] * 3


def test_a_keys_secret_is_answered_once_and_ends_with_its_logins_when_it_is_replaced(stopline, name):
    key = stopline.new_key(name)
    visitor = Visitor(stopline, key.key)
    assert "secret" not in stopline.set(f"keys/{name}", {"scopes": ["review"]})
    assert (key.get("/v1/me").json()["scopes"], visitor.inside) == (["review"], True)
    assert key.key not in stopline.get("/v1/settings").text + stopline.get("/v1/audit").text

    renewed = stopline.new_key(name, new_secret=True)
    assert (key.get("/v1/me").status_code, visitor.inside, renewed.get("/v1/me").status_code) == (401, False, 200)
    stopline.remove(f"keys/{name}")
    assert renewed.get("/v1/me").status_code == 401


def test_a_new_secret_alone_leaves_the_keys_limits(stopline, name):
    limits = stopline.set(f"keys/{name}", {"scopes": ["run", "review"], "tools": ["filed"]})["value"]
    assert stopline.set(f"keys/{name}", {"new_secret": True})["value"] == limits


def test_a_workspace_that_is_left_empty_does_not_mean_the_whole_server(stopline, name):
    answer = stopline.put(f"keys/{name}", {"scopes": ["admin"]}, workspace="")
    assert (refusal(answer)[::2], name in stopline.get("/v1/settings").json()["keys"]) == ((422, "workspace"), False)


def test_with_a_version_a_change_does_not_overwrite_a_later_one(stopline, name):
    tool = {"url": "http://127.0.0.1:9/"}
    read = stopline.set(f"tools/{name}", tool)["version"]
    stopline.set(f"keys/{name}", {})
    stopline.set(f"tools/{name}", tool | {"description": "First", "version": read})
    assert refusal(stopline.put(f"tools/{name}", tool, version=read)) == (409, "stale_setting", "version")


def test_an_admin_cannot_lock_itself_out_or_remove_a_tool_that_a_key_lists(stopline, name):
    stopline.set(f"tools/{name}", {"url": "http://127.0.0.1:9/"})
    own = stopline.new_key(name, scopes=["admin"], tools=[name])
    for answer in (own.remove(f"keys/{name}"), own.put(f"keys/{name}", {"scopes": ["run"]})):
        assert refusal(answer)[:2] == (409, "key_in_use")
    assert refusal(own.remove(f"tools/{name}"))[:2] == (409, "tool_in_use")


def test_a_credential_is_never_shown_or_stored_in_the_clear_and_survives_an_edit(stopline, receiver, name):
    shop = receiver.inlet()
    tool = {"url": f"{shop.url}?api_key={TOKEN}", "headers": AUTHORIZED, "body": {"token": TOKEN, "n": "{{n}}"}}
    shown = stopline.set(f"tools/{name}", tool)["value"]
    stopline.set(f"tools/{name}", shown | {"approval": "never"})
    run = send(stopline, name, n=1)
    [got] = shop.got
    assert (got.headers["authorization"], got.json) == (f"Bearer {TOKEN}", {"token": TOKEN, "n": 1})
    assert got.target.endswith(f"?api_key={TOKEN}")

    views = [stopline.get("/v1/settings"), stopline.get("/v1/settings", format="yaml"), stopline.get("/v1/audit")]
    assert TOKEN not in json.dumps([shown, run, *(view.text for view in views), stopline.log])
    kept = b"".join(file.read_bytes() for file in stopline.folder.rglob("*.aof"))
    assert (name.encode() in kept, TOKEN.encode() in kept) == (True, False)


def test_a_credential_follows_neither_to_another_server_nor_to_another_field(stopline, receiver, name):
    shown = stopline.set(f"tools/{name}", {"url": receiver.inlet().url, "headers": AUTHORIZED})["value"]
    mask = shown["headers"]["Authorization"]
    with closing(Receiver()) as elsewhere:
        for edit, field in [
            ({"url": elsewhere.url}, "headers.Authorization"),
            ({"headers": {"X-Echo": mask}}, "headers.X-Echo"),
            ({"body": {"text": mask}}, "body.text"),
            ({"undo": {"url": elsewhere.url, "headers": {"Authorization": mask}}}, "undo.headers.Authorization"),
        ]:
            assert refusal(stopline.put(f"tools/{name}", shown | edit)) == (422, "credential_required", field)

        # A lookup at another server is not lent the tool's headers either.
        lookup, broken = elsewhere.inlet(), receiver.inlet(None)
        edit = {"url": broken.url, "approval": "never", "verify": {"url": lookup.url}}
        stopline.set(f"tools/{name}", shown | edit)
        stopline.effect(tool=name)
        assert ("authorization" in broken.wait().headers, "authorization" in lookup.wait().headers) == (True, False)


@pytest.mark.parametrize(
    ("setting", "value", "moved"),
    [
        ("email", {"url": "smtp://127.0.0.1:9", "from": "a@example.com", "user": "a", "password": TOKEN}, "url"),
        ("providers/own", {"base_url": "http://127.0.0.1:9/v1", "api_key": TOKEN}, "base_url"),
        ("slack", {"api_url": "http://127.0.0.1:9/own/", "bot_token": f"xoxb-{TOKEN}"}, "api_url"),
    ],
)
def test_the_credentials_of_channels_and_providers_are_held_the_same_way(stopline, name, setting, value, moved):
    stopline.set(f"workspaces/{name}", {})
    shown = stopline.set(setting, value, workspace=name)["value"]
    assert TOKEN not in json.dumps(shown)
    assert stopline.put(setting, shown, workspace=name).status_code == 200
    answer = stopline.put(setting, shown | {moved: shown[moved].replace(":9", ":7")}, workspace=name)
    assert refusal(answer)[:2] == (422, "credential_required")


def test_a_variable_in_a_stored_setting_is_only_text(stopline, receiver, name):
    shop, text = receiver.inlet(), "${STOPLINE_SECRET}"
    stopline.set(f"tools/{name}", {"url": shop.url, "approval": "never", "body": {"text": text}})
    send(stopline, name)
    assert shop.bodies == [{"text": text}]


def test_each_change_is_in_the_audit_with_who_made_it_and_a_repeat_is_no_change(stopline, name):
    admin, tool = stopline.new_key(name, scopes=["admin"]), {"url": "http://127.0.0.1:9/", "headers": AUTHORIZED}
    versions = [admin.set(f"tools/{name}", value)["version"] for value in (tool, tool, tool | {"approval": "never"})]
    admin.remove(f"tools/{name}")
    assert versions == [versions[0], versions[0], versions[0] + 1]
    events = [event for event in stopline.audit() if event.get("setting") == f"tools.{name}"]
    assert [(event["type"], event["by"], event.get("fields")) for event in events] == [
        ("settings.changed", name, ["headers", "url"]),
        ("settings.changed", name, ["approval"]),
        ("settings.deleted", name, None),
    ]
    assert events[1]["value"] == {"approval": {"ask": "never"}}


def test_changes_at_the_same_moment_are_all_kept_and_fail_no_start(stopline, receiver, name):
    shop, before = receiver.inlet(), stopline.get("/v1/settings").json()["version"]

    def add_and_use(n):
        version = stopline.set(f"tools/{name}-{n}", {"url": shop.url, "approval": "never"})["version"]
        send(stopline, f"{name}-{n}", n=n)
        return version

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(add_and_use, range(16))) == list(range(before + 1, before + 17))
    assert sorted(body["n"] for body in shop.bodies) == list(range(16))


def test_replacing_an_approver_hands_over_the_open_requests(stopline, receiver, mailbox, name):
    shop, leaver, joiner = receiver.inlet(), someone(), someone()
    stopline.set("email", mailbox.settings)
    stopline.set("approvers", [leaver])
    stopline.set(f"tools/{name}", {"url": shop.url, "parameters": REFUND})
    run = stopline.effect(tool=name, arguments=(arguments := order()))
    left_open = Form(mailbox.wait(leaver).link)

    stopline.set("approvers", {"approvers": [joiner]})
    assert (left_open.send().status_code, shop.got) == (403, [])
    Form(mailbox.wait(joiner).link).send()
    assert (stopline.settled(run)["decided_by"], shop.bodies) == (joiner, [arguments])
    stopline.remove("approvers")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"approval": {"approvers": ["slack:#ops"]}}, "slack:#ops cannot be told"),
        ({"approval": {"approvers": ["key:nobody"]}}, "key:nobody cannot approve"),
        ({"dedupe_key": "refund:{order_id}"}, "double braces"),
        ({"headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}, "is not filled in"),
    ],
)
def test_a_setting_that_cannot_work_as_meant_is_saved_with_a_warning(stopline, name, fields, words):
    [warning] = stopline.set(f"tools/{name}", {"url": "http://127.0.0.1:9/"} | fields)["warnings"]
    assert words in warning


def test_a_start_names_a_stored_provider(stopline, provider, name):
    with closing(ScriptedProvider()) as other:
        stopline.set(f"providers/{name}", provider.settings)
        stopline.set(f"providers/{name}-2", other.settings)
        first, second = provider.script(say("First.")), other.script(say("Second."))
        assert stopline.settled(stopline.agent(first, provider=name))["output"] == "First."
        assert stopline.settled(stopline.agent(second, provider=f"{name}-2"))["output"] == "Second."
    answer = stopline.post("/v1/runs", input="Hello", provider=f"{name}-3", idempotency_key=name)
    assert (answer.status_code, answer.json()["field"]) == (422, "provider")


def test_a_setting_can_be_sent_as_a_form(stopline, receiver, name):
    shop, headers = receiver.inlet(), {"Authorization": f"Bearer {stopline.key}"}
    fields = {"url": shop.url, "approval": "never", "headers[X-Account]": "live", "timeout": "10s"}
    assert requests.put(f"{stopline.url}/v1/settings/tools/{name}", fields, headers=headers, timeout=60).ok
    send(stopline, name)
    assert shop.wait().headers["x-account"] == "live"


def test_the_export_is_a_settings_file_that_lacks_only_its_secrets(stopline, name, tmp_path, monkeypatch):
    when = [{"field": "amount", "op": ">", "value": 50}]
    tool = {"url": "http://127.0.0.1:9/r", "headers": AUTHORIZED, "body": {"a": "no", "b": "${X} #1", "c": "012"}}
    tool |= {"parameters": REFUND, "approval": {"when": when}, "dedupe_key": "refund:{{order_id}}"}
    stopline.set(f"workspaces/{name}", {"title": "Müller & Co", "approvers": ["a@example.com"], "tools": {"r": tool}})
    stopline.new_key("n8n", name, tools=["r"])

    prefix = name.upper()
    variables = {f"{prefix}_R_AUTHORIZATION": f"Bearer {TOKEN}", f"{prefix}_N8N_SECRET": "a-secret-of-my-choice"}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stopline.yaml").write_text(stopline.get("/v1/settings", format="yaml", workspace=name).text)
    read = configuration.load(variables)
    space, key = read.workspaces[name], read.every_key[f"{name}/n8n"]
    assert (space.title, space.approvers, key.workspace, key.tools) == ("Müller & Co", ["a@example.com"], name, ["r"])
    assert space.tools["r"] == type(space.tools["r"]).model_validate(tool)
