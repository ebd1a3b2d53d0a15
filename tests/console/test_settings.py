"""The settings pages in Chromium. Every address is on this machine, or a name that is never found."""

import secrets
from contextlib import closing
from urllib.parse import parse_qsl

import pytest
import yaml

from connectors.presets import presets
from connectors.providers.settings import OPENAI_URL, XAI_URL
from stopline.demo.loopback import Answered
from stopline.demo.provider import API_KEY, say
from tests.console.admin import OFFLINE, PHONE, Admin
from tests.support.service import Stopline
from tests.support.slack import BOT_TOKEN, Slack
from webhooks.console.settings.models import KINDS

MARKUP = '"><img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}'
REVIEWER, FILE_TOKEN = "the-key-of-the-reviewer", "the-token-from-the-file"


@pytest.fixture(scope="module")
def slack():
    with closing(Slack()) as server:
        yield server


@pytest.fixture(scope="module")
def stopline(tmp_path_factory, receiver, slack):
    folder = tmp_path_factory.mktemp("stopline")
    config = {
        "slack": {"api_url": slack.settings["api_url"]},
        "workspaces": {"initech": {}},
        "keys": {
            "reviewer": {"secret": REVIEWER, "scopes": ["run", "approve", "review"]},
            "desk": {"secret": "the-key-of-initechs-desk", "scopes": ["approve"], "workspace": "initech"},
        },
        "tools": {"of_file": {"url": receiver.url, "headers": {"X-Token": FILE_TOKEN}}},
    }
    with closing(Stopline(folder, config, LOOKUPS_INTO=str(folder / "lookups"), **OFFLINE)) as service:
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture(scope="module")
def admin(browser, stopline):
    with closing(Admin(browser, stopline.url)) as logged_in:
        yield logged_in


@pytest.fixture(scope="module")
def client(browser, stopline):
    """The admin of the workspace acme, on a phone."""
    stopline.set("workspaces/acme", {"title": "Acme"})
    key = stopline.new_key("boss", "acme", scopes=["admin"]).key
    with closing(Admin(browser, stopline.url, key, viewport=PHONE)) as logged_in:
        yield logged_in


@pytest.fixture
def name():
    return f"n{secrets.token_hex(4)}"


def settings(stopline, **query):
    return stopline.get("/v1/settings", **query).json()


def test_a_curl_line_becomes_a_tool_that_sends_what_was_previewed(admin, stopline, receiver, name):
    inlet = receiver.inlet()
    line = f"""curl {inlet.url}/orders/:order -H 'X-Api-Key: YOUR_API_KEY' --json '{{"note": {{"text": "Hi"}}}}'"""
    admin.open("/add-tool")
    admin.press("Read the example", {"Paste a curl example": line})
    admin.press("Add a field", {"Name": name, "Value of field 1": "A-17"})
    admin.fill({"Name of field 3": "total", "Kind of field 3": ("Money, sent in cents",), "Currency of field 3": "usd"})
    admin.fill({"Value of field 3": "80.50", "When to ask": ("when",), "Field to look at": ("total",)})
    admin.press("Preview", {"Value to compare": "50"})
    assert "put your own value in place of" in admin.refusal

    admin.press("Preview", {"Value of header 1": "the-shops-key"})
    request, approval = (admin.page.locator(f"#preview-{part}").inner_text() for part in ("request", "approval"))
    assert f"POST {inlet.url}/orders/A-17" in request and '"total": 8050' in request and "X-Api-Key: •••" in request
    assert "$80.50" in approval and "above $50.00" in approval
    assert (inlet.got, name in settings(stopline)["tools"]) == ([], False)

    admin.press("Save it as previewed")
    stopline.approve(stopline.effect(tool=name, arguments={"order": "A-17", "note_text": "Hi", "total": 8050}))
    sent = inlet.wait()
    assert (sent.path.endswith("/orders/A-17"), sent.headers["x-api-key"]) == (True, "the-shops-key")
    assert sent.json == {"note": {"text": "Hi"}, "total": 8050}


@pytest.mark.parametrize(
    ("preset", "blanks", "arguments", "answer", "sent"),
    [
        ("make", {"token": "make-key"}, {"a": 1}, {"done": True}, b'{"a":1}'),
        ("zapier", {}, {"a": 1}, {"status": "success"}, b'{"a":1}'),
        ("slack", {}, {"text": "<!here>"}, "ok", b'{"type":"plain_text","text":"<!here>"}'),
        ("discord", {}, {"content": "Hi"}, {"id": "1"}, b'"allowed_mentions":{"parse":[]}'),
        ("telegram", {"token": "1:" + "t" * 30, "chat": "@news"}, {"text": "Hi"}, {"ok": True}, b'"chat_id":"@news"'),
        ("apps_script", {}, {"row": 1}, {"ok": True}, b'{"row":1}'),
    ],
)
def test_a_preset_makes_a_tool_that_works(admin, stopline, receiver, name, preset, blanks, arguments, answer, sent):
    inlet = receiver.inlet(Answered(200, answer))
    stopline.set(f"tools/{name}", presets()[preset].filled(blanks | {"address": inlet.url}) | {"approval": "never"})
    assert stopline.settled(stopline.effect(tool=name, arguments=arguments))["status"] == "completed"
    assert sent in inlet.wait().content
    if token := blanks.get("token"):
        assert token in inlet.got[0].path + str(inlet.got[0].headers)
        assert all(token not in admin.get(path).text() for path in ("/tools", f"/tools/{name}"))


def test_a_total_beside_a_condition_asks_about_the_refund_that_passes_it(admin, stopline, receiver, name):
    shop = receiver.inlet()
    admin.open("/add-tool/empty")
    admin.press("Add a field", {"Name": name, "Address": shop.url, "Name of field 1": "charge"})
    admin.fill(
        {"Name of field 2": "amount", "Kind of field 2": ("Money, sent in cents",), "Currency of field 2": "eur"}
    )
    admin.press("Add a total", {"When to ask": ("when",), "Field to look at": ("amount",), "Value to compare": "50"})
    admin.press("Save the tool", {"Requests in total 1": ("for the same Charge",), "Limit of total 1": "1.000"})
    assert admin.refusal.startswith("The total, its limit: it can be read in two ways")
    assert admin.box("Limit of total 1").get_attribute("aria-invalid") == "true"
    admin.press("Save the tool", {"Limit of total 1": "100 €"})
    total = "the total of amount for the same charge within 24 hours is above 100,00 €"
    assert f"Asks when amount is above 50,00 €, or when {total}" in admin.text

    saved = settings(stopline)["tools"][name]
    admin.open(f"/tools/{name}")
    assert [admin.box(f"{box} of total 1").input_value() for box in ("Time", "Limit")] == ["24 hours", "100,00"]
    admin.press("Save the tool", {"What it does": "Refund"})
    assert settings(stopline)["tools"][name] == saved | {"description": "Refund"}

    def refund(charge, amount):
        return stopline.effect(tool=name, arguments={"charge": charge, "amount": amount})

    for charge in ("a", "a", "b"):
        stopline.reach(refund(charge, 5000), "completed")
    reasons = [stopline.approvals(refund(*asked))[0]["because"] for asked in [("a", 1), ("c", 5001)]]
    assert reasons == ["This makes 100,01 € for this charge in 24 hours.", "amount is above 5000"]
    assert len(shop.got) == 3

    admin.open(f"/tools/{name}")
    admin.fill({"When to ask": ("only past a total",), "Value of field 1": "a", "Value of field 2": "120"})
    admin.press("Preview", {"Label of field 1": "Payment", "Requests in total 1": ("for the same Payment",)})
    assert "This makes 120,00 €" in admin.text
    admin.press("Remove field 1")
    admin.press("Save the tool")
    assert admin.refusal.startswith("The total, for which requests: choose one of the tool’s fields")


def test_a_step_of_the_workflow_is_claimed_once_it_is_approved(admin, stopline, name):
    admin.open("/add-tool/step")
    admin.press("Save the tool", {"Name": name, "Name of field 1": "to"})
    run = stopline.effect(action=name, arguments={"to": "maria@example.com"})
    stopline.approve(run)
    assert stopline.reach(run, "awaiting_claim")["effects"][0]["tool"] == name


def test_an_edit_keeps_what_the_form_cannot_show_and_a_key_follows_to_no_other_host(admin, stopline, receiver, name):
    inlet = receiver.inlet()
    undo = {"url": inlet.url + "/{{response.id}}", "method": "DELETE", "headers": {"X-Key": "the-undos-key"}}
    tool = {"url": inlet.url, "format": "form", "headers": {"X-Key": "the-tools-key"}, "undo": undo, "timeout": 7}
    before = stopline.set(f"tools/{name}", tool | {"approval": "never"})["value"]
    assert "s-key" not in admin.open(f"/tools/{name}").text()
    assert "how it is undone" in admin.page.locator("#kept").inner_text()

    admin.press("Save the tool", {"What it does": "Refund", "Address": inlet.url.replace("127.0.0.1", "localhost")})
    assert admin.refusal.startswith("Header X-Key: the address has changed")
    admin.press("Save the tool", {"Address": inlet.url})
    assert settings(stopline)["tools"][name] == before | {"description": "Refund"}
    stopline.effect(tool=name, arguments={"a": "b"})
    assert (inlet.wait().headers["x-key"], parse_qsl(inlet.got[0].content)) == ("the-tools-key", [(b"a", b"b")])


def test_a_form_that_someone_has_overtaken_changes_nothing_and_keeps_what_was_typed(admin, stopline, receiver, name):
    for section, value, change, box, button in [
        ("tools", {"url": receiver.url}, {"description": "Theirs"}, "What it does", "Save the tool"),
        ("providers", {"base_url": receiver.url}, {"model": "theirs"}, "Default model", "Save"),
    ]:
        stopline.set(f"{section}/{name}", value)
        admin.open(f"/{section.replace('providers', 'models')}/{name}")
        theirs = stopline.set(f"{section}/{name}", value | change)["value"]
        admin.press(button, {box: "Mine"})
        assert ("admin has changed this" in admin.refusal, admin.box(box).input_value()) == (True, "Mine")
        assert settings(stopline)[section][name] == theirs

        stopline.remove(f"{section}/{name}")
        admin.press(button)
        assert ("has been removed" in admin.refusal, admin.box(box).input_value()) == (True, "Mine")
        assert name not in settings(stopline)[section]


def test_of_two_people_who_set_something_up_the_second_changes_nothing(admin, stopline):
    stopline.set("timezone", "Europe/Paris")
    second = admin.post("/timezone", version="new", timezone="Europe/Rome")
    assert "Someone has set this up since" in second.text() and 'value="Europe/Rome"' in second.text()
    assert settings(stopline)["timezone"] == "Europe/Paris"


def test_a_key_is_shown_once_made_once_rotated_and_removed(admin, stopline, name):
    admin.open("/add-key")
    admin.press("Show what it can do", {"Name": name, "Approve": True})
    assert "It can approve its own requests" in admin.findings
    version = settings(stopline)["version"]
    again = admin.send_twice("Make the key")
    secret = admin.box("The key").input_value()
    assert (secret in again.text(), settings(stopline)["version"]) == (True, version + 1)
    assert stopline.using(secret).get("/v1/me").json()["scopes"] == ["run", "approve"]

    assert secret not in admin.get("/keys").text() + admin.open(f"/keys/{name}").text()
    admin.press("Save", {"Make a new secret": True})
    rotated = admin.box("The key").input_value()
    assert [stopline.using(key).get("/v1/me").status_code for key in (secret, rotated)] == [401, 200]
    admin.open(f"/remove/keys/{name}")
    assert admin.send_twice("Remove it").ok
    assert stopline.using(rotated).get("/v1/me").status_code == 401


def test_removing_a_tool_first_says_what_waits_on_it(admin, stopline, receiver, name):
    stopline.set(f"tools/{name}", {"url": receiver.url})
    stopline.effect(tool=name)
    admin.open(f"/tools/{name}")
    admin.follow("Remove")
    assert "1 run under way" in admin.text
    admin.press("Remove it")
    assert name not in settings(stopline)["tools"]


def test_mail_is_tested_before_it_is_saved_and_one_is_sent_only_when_asked(admin, stopline, mailbox):
    admin.open("/mail")
    admin.press("Test the login", {"Server": "127.0.0.1", "Port": mailbox.port, "Sender": "nobody"})
    assert admin.refusal.startswith("Sender: write the address")
    admin.press("Test the login", {"Sender": "stopline@example.com"})
    assert (admin.findings, mailbox.mails) == ("The mail server lets Stopline in.", [])
    admin.fill({"Send a test mail to": "me@example.com"})
    assert "was not repeated" in admin.send_twice("Send a test mail").text()
    assert [(mail.to, mail.subject) for mail in mailbox.mails] == [(["me@example.com"], "A test mail")]
    assert settings(stopline)["email"] is None

    admin.press("Save", {"User": "me", "Password": "the-mail-password"})
    assert "the-mail-password" not in admin.open("/mail").text()
    admin.press("Save", {"Server": "localhost"})
    assert admin.refusal.startswith("Password: the address has changed")


def test_slack_is_tested_with_its_stored_token_and_gets_a_message_only_when_asked(admin, slack):
    admin.open("/approvers")
    admin.press("Check who is reached", {"Approvers": "slack:#ops\nkey:nobody"})
    assert "told nothing until the Slack bot token" in admin.findings and "key:nobody is no key" in admin.findings
    admin.open("/slack")
    admin.press("Save", {"Bot token": BOT_TOKEN})
    admin.open("/approvers")
    admin.press("Check who is reached", {"Approvers": "slack:#ops"})
    assert "is asked by Slack" in admin.findings and "opens only on Stopline’s own computer" in admin.findings
    assert BOT_TOKEN not in admin.open("/slack").text()
    admin.press("Test the tokens")
    assert ("Slack takes the bot token" in admin.findings, slack.posts) == (True, [])
    admin.fill({"Post a test message to": "#tests"})
    admin.box("Post a test message to").press("Enter")
    assert "A test message from Stopline" in slack.wait("#tests").words


def test_a_provider_lists_its_models_and_runs_an_agent(admin, stopline, provider, name):
    admin.open("/add-model")
    admin.fill({"Service": ("Other: Responses API",)})
    admin.press("List its models", {"Name": name, "Address": provider.settings["base_url"], "Key": "a-wrong-key"})
    assert "refused the key" in admin.findings
    admin.press("List its models", {"Key": API_KEY, "Default model": "stand-in"})
    assert ("lists these models: stand-in" in admin.findings, provider.made) == (True, {})
    admin.press("Save")
    assert API_KEY not in admin.get(f"/models/{name}").text()
    assert stopline.settled(stopline.agent(provider.script(say("Done.")), provider=name))["status"] == "completed"


@pytest.mark.parametrize(
    ("service", "typed", "api", "address"),
    [
        ("openai", "", None, None),
        ("claude", "", "anthropic", "https://api.anthropic.com/v1"),
        ("google", "", "gemini", "https://generativelanguage.googleapis.com/v1beta"),
        ("grok", "", "chat", "https://api.x.ai/v1"),
        ("qwen", "", "chat", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
        ("qwen", "https://w1.cn-beijing.maas.aliyuncs.com/compatible-mode/v1", "chat", None),
        ("openrouter", "", "chat", "https://openrouter.ai/api/v1"),
        ("ollama", "", "chat", "http://localhost:11434/v1"),
        ("ollama", "http://box.invalid:11434/v1", "chat", None),
        ("llama", "", "chat", "http://localhost:8080/v1"),
        ("anthropic", "https://gateway.invalid/v1", "anthropic", None),
    ],
)
def test_a_service_gives_the_api_and_the_address_and_is_known_again(
    admin, stopline, name, service, typed, api, address
):
    boxes = {"service": service, "base_url": typed}
    assert admin.post("/add-model", name=name, api_key="the-services-key", **boxes).ok
    saved = settings(stopline)["providers"][name]
    assert (saved.get("api"), saved.get("base_url")) == (api, typed or address)

    form = admin.get(f"/models/{name}").text()
    assert f'value="{service}" selected' in form and f'name="base_url" value="{typed}"' in form
    listed = admin.post(f"/models/{name}", api_key="•••", model="large", **boxes).text()
    assert settings(stopline)["providers"][name] == saved | {"model": "large"}
    assert f"{KINDS[service].title} · {typed or address or OPENAI_URL}" in listed
    stopline.remove(f"providers/{name}")


def test_a_providers_key_goes_only_to_the_service_that_it_was_typed_for(admin, stopline, receiver, name):
    inlet, other = receiver.inlet(), ("Other: Chat Completions API",)
    admin.open("/add-model")
    for boxes, refusal in [
        ({"Name": name, "Key": "the-services-key"}, "Service: choose one"),
        ({"Service": other}, "Address: fill this in"),
        ({"Service": ("Grok (xAI)",), "Address": "https://api.x.ai.invalid/v1"}, "Address: Grok (xAI) is not there"),
        ({"Service": ("Other: Gemini’s API",), "Address": OPENAI_URL}, "Service: that address is OpenAI’s"),
        ({"Service": ("OpenAI",), "Address": "", "Key": ""}, "Key: OpenAI needs one"),
    ]:
        admin.press("Save", boxes)
        assert admin.refusal.startswith(refusal)

    for stored, boxes in [
        ({}, {"Service": ("Claude (Anthropic)",)}),
        ({"api": "anthropic"}, {"Service": ("OpenAI",)}),
        ({"api": "chat", "base_url": XAI_URL}, {"Service": ("OpenRouter",)}),
        ({"api": "gemini"}, {"Service": other, "Address": inlet.url}),
    ]:
        saved = stopline.set(f"providers/{name}", stored | {"api_key": "the-services-key"})["value"]
        admin.open(f"/models/{name}")
        admin.press("Save", boxes)
        assert admin.refusal.startswith("Key: the address has changed")
        assert settings(stopline)["providers"][name] == saved
    admin.press("List its models")
    assert (admin.refusal.startswith("Key: the address has changed"), inlet.got) == (True, [])
    stopline.remove(f"providers/{name}")


def test_a_key_is_limited_to_some_providers_and_stays_so(admin, stopline, provider, name):
    def offered():
        return [each["name"] for each in stopline.using(secret).get("/v1/providers").json()["data"]]

    first, second, which = f"{name}a", f"{name}b", "Providers that its agents"
    for each in (first, second):
        stopline.set(f"providers/{each}", provider.settings)
    admin.open("/add-key")
    secret = admin.make_key(name, {which: ("Only those that I tick",), second: True})
    assert offered() == [second]

    stopline.remove(f"providers/{second}")
    admin.open(f"/keys/{name}")
    admin.press("Show what it can do")
    assert f"It can run agents on {second}." in admin.findings
    admin.press("Save", {"Review": True})
    assert f"agents only on {second}" in admin.text
    stopline.set(f"providers/{second}", provider.settings)
    assert offered() == [second]

    admin.open(f"/keys/{name}")
    admin.press("Save", {second: False})
    assert offered() == []
    admin.open(f"/keys/{name}")
    admin.press("Save", {which: ("Every provider, also those added later",)})
    assert {first, second} <= set(offered())


def test_what_the_file_sets_is_shown_without_its_secrets_and_cannot_be_changed(admin, stopline):
    assert FILE_TOKEN not in admin.open("/tools/of_file").text()
    assert "To change it here, remove it there" in admin.text and admin.box("Address").is_disabled()
    admin.open("/keys/reviewer")
    admin.press("Show what it can do")
    assert "It can decide approvals" in admin.findings and admin.box("Approve").is_checked()
    assert admin.post("/remove/tools/of_file").status == 409
    assert "of_file" in settings(stopline)["tools"]


def test_the_export_has_what_was_set_up_here_and_no_secret(admin, stopline, receiver, name):
    stopline.set(f"tools/{name}", {"url": receiver.url, "headers": {"X-Key": "the-exported-key"}})
    admin.open()
    with admin.page.expect_download() as started:
        admin.page.get_by_role("link", name="Download what was set up here").click()
    tools = yaml.safe_load(started.value.path().read_text())["tools"]
    assert (tools[name]["headers"], "of_file" in tools) == ({"X-Key": f"${{{name.upper()}_X_KEY}}"}, False)


def test_only_an_admin_gets_in_and_only_with_one_of_its_own_forms(admin, browser, stopline):
    version, zone = settings(stopline)["version"], {"timezone": "Asia/Tokyo"}
    assert admin.post("/timezone", **zone, csrf="another").status == 403
    with closing(Admin(browser, stopline.url, REVIEWER)) as reviewer:
        assert reviewer.page.get_by_role("link", name="Settings").count() == 0
        assert {reviewer.get(path).status for path in ("", "/tools", "/keys/admin", "/export")} == {403}
        assert reviewer.post("/timezone", **zone).status == 403
    assert settings(stopline)["version"] == version
    assert (admin.post("/timezone", **zone).status, settings(stopline)["timezone"]) == (200, "Asia/Tokyo")


def test_a_workspaces_admin_finds_nothing_of_the_server_or_of_another(client, stopline, receiver):
    stopline.set("workspaces/globex", {"tools": {"theirs": {"url": receiver.url}}})
    version = settings(stopline)["version"]
    for path in [
        *("/tools/of_file", "/tools/theirs", "/tools/theirs?workspace=globex", "/keys/reviewer", "/add-client"),
        *("/workspaces/globex", "/remove/workspaces/globex", "/remove/workspaces/acme"),
        "/remove/tools/theirs?workspace=globex",
    ]:
        assert (path, client.get(path).status, client.post(path, do="save").status) == (path, 404, 404)
    assert (client.get("/workspaces").status, settings(stopline)["version"]) == (404, version)
    for path in ("", "/tools", "/keys", "/channels", "/models", "/export"):
        assert not [word for word in ("globex", "theirs", "of_file", "reviewer") if word in client.get(path).text()]
    theirs = client.post("/approvers", do="check", approvers="key:desk")
    assert "is no key that may approve" in theirs.text()

    assert client.post("/workspaces/acme", title="Acme Ltd", private_hosts="yes").ok
    assert settings(stopline)["workspaces"]["acme"] == {"title": "Acme Ltd"}


def test_a_workspaces_admin_reaches_no_private_host_and_a_preview_looks_up_no_name(client, stopline, receiver, name):
    inlet, lookups = receiver.inlet(), stopline.folder / "lookups"
    client.open("/add-model")
    client.press("List its models", {"Name": name, "Service": ("Other: Responses API",), "Address": inlet.url})
    assert ("is a private address" in client.refusal, inlet.got) == (True, [])
    client.open("/add-tool/empty")
    client.press("Save the tool", {"Name": name, "Address": inlet.url})
    assert client.refusal.startswith("Address: 127.0.0.1 is a private address")

    client.press("Preview", {"Address": "https://shop.invalid/refunds"})
    assert ("POST https://shop.invalid/refunds" in client.text, lookups.exists()) == (True, False)
    client.press("Save the tool")
    assert set(lookups.read_text().split()) == {"shop.invalid"}


def test_what_people_type_stays_text(admin, stopline, receiver, name):
    admin.open("/add-client")
    admin.press("Add the client", {"Client’s name": MARKUP, "Short name": name})
    assert MARKUP in admin.text
    admin.open(f"/add-tool/empty?workspace={name}")
    admin.fill({"Name": "tool", "Address": receiver.url, "What it does": MARKUP, "Name of field 1": "note"})
    admin.press("Preview", {"Label of field 1": MARKUP, "Value of field 1": MARKUP, "Who is asked": MARKUP})
    assert ("is no mail address" in admin.refusal, admin.box("Value of field 1").input_value()) == (True, MARKUP)
    admin.press("Preview", {"Who is asked": ""})
    assert admin.page.locator("#preview-approval").inner_text().count(MARKUP) == 2
    admin.press("Save the tool")
    for path in (f"/tools/tool?workspace={name}", "/workspaces", f"/remove/workspaces/{name}"):
        html = admin.get(path).text()
        assert "&lt;img src=x" in html and "<img src=x" not in html
    assert admin.post(f"/remove/workspaces/{name}").ok
    assert name not in settings(stopline)["workspaces"]
