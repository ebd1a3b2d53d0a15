"""Commands, examples and prefilled forms are taken from where a newcomer finds them, and run as given."""

import json
import os
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from stopline import config as configuration
from stopline.demo.loopback import Answered
from stopline.demo.provider import say
from tests.operations.fleet import ROOT, Fleet

expect.set_options(timeout=40_000)
KEYS = {
    "runner": {"secret": "the-secret-key-of-runner"},
    "reader": {"secret": "the-secret-of-reader", "scopes": "review"},
}
STARTS = ("start_run", "start_effects", "start_question")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def as_after_make_run(folder, config):
    """In a folder with a .venv that is not on PATH, with a generated key, and with no name to be found."""
    (folder / ".venv").symlink_to(sys.prefix)
    path = os.pathsep.join(part for part in os.get_exec_path() if not Path(part, "stopline").exists())
    unset = dict.fromkeys(("STOPLINE_API_KEY", "STOPLINE_SECRET", "OPENAI_BASE_URL"))
    return Fleet(folder, config, PATH=path, PYTHONPATH=str(ROOT / "tests/support/offline"), **unset)


def start(fleet, options=""):
    fleet.serve(f".venv/bin/stopline serve {options}")
    fleet.key = next(fleet.folder.glob("*/api_key")).read_text().strip()
    return fleet


@pytest.fixture(scope="module")
def laptop(tmp_path_factory, provider, receiver):
    tools = {name: {"url": f"{receiver.url}/{name}"} for name in ("lookup_order", "refund")}
    config = {"provider": provider.settings, "tools": tools, "keys": KEYS}
    with closing(as_after_make_run(tmp_path_factory.mktemp("laptop"), config)) as fleet:
        yield start(fleet)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Under a private public_url, whose path is also that of the console."""
    with closing(as_after_make_run(tmp_path_factory.mktemp("published"), None)) as fleet:
        fleet.variables["STOPLINE_PUBLIC_URL"] = fleet.url = f"{fleet.url}/console"
        yield start(fleet, "--data-dir 'my data'")


def paste(fleet, line, **variables):
    done = fleet.run(line.replace("http://127.0.0.1:8000", fleet.url), **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def paste_and_type_the_key(fleet, line, key):
    """With no terminal, curl reads the password from its input."""
    (fleet.folder / "pasted").write_text(line)
    detached = "import os; os.setsid(); os.execvp('sh', ['sh', 'pasted'])"
    return paste(fleet, f'echo {key} | {sys.executable} -c "{detached}"')


def connect(page, fleet, key=None):
    page.goto(f"{fleet.url}/console/connect")
    page.get_by_label("API key").fill(key or fleet.key)
    page.keyboard.press("Enter")
    curl = page.locator("pre:visible", has_text="curl").inner_text()
    assert (key or fleet.key) not in page.content()
    return curl


def examples(fleet):
    """Each operation's method, path and example, by its name."""
    return {
        operation["operationId"]: (method, path, operation["requestBody"]["content"]["application/json"]["example"])
        for path, methods in fleet.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if "requestBody" in operation
    }


def test_the_readme_s_curl(laptop):
    [curl] = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    laptop.approve(run := json.loads(paste(laptop, curl)))
    assert laptop.reach(run, "completed")["result"]["received"] is True
    assert json.loads(paste(laptop, curl))["replayed"]


def test_the_agent_page_s_curl(laptop, provider):
    provider.script(say("Done.")).task = "Order A-17 arrived broken"
    run = json.loads(paste(laptop, blocks("docs/agents.md", "sh")[0], KEY=laptop.key))
    assert laptop.reach(run, "completed")["output"] == "Done."


@pytest.mark.parametrize("page", ["approvals", "configuration", "console", "history", "models", "proxy", "slack"])
def test_the_manual_s_settings_load(page):
    for block in blocks(f"docs/{page}.md", "yaml"):
        names = re.findall(r"\$\{(\w+)\}", block)
        known = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
        values = {name: "http://127.0.0.1:9/x" if name.endswith("URL") else f"the-value-of-{name}" for name in names}
        configuration.load(values | known | {"STOPLINE_CONFIG_YAML": block})


def test_try_it_out_starts_each_kind_of_run_also_at_localhost(laptop, provider, page):
    provider.script(say("Hello.")).task = "Say hello"
    page.goto(f"http://localhost:{laptop.port}/docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".auth-container input").first.fill(laptop.key)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Close").first.click()
    for name in STARTS:
        operation = page.locator(f".opblock[id$='-{name}']")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        with page.expect_response(re.compile("//localhost:.*/v1/")) as answer:
            operation.get_by_role("button", name="Execute").click()
        assert answer.value.ok, answer.value.text()
        if name != "start_run":
            laptop.approve(answer.value.json())
        assert not laptop.reach(answer.value.json(), "completed")["test"]


def test_the_other_routes_take_their_examples(laptop, receiver):
    def send(name, **parts):
        method, path, example = examples(laptop)[name]
        answer = laptop.request(method, path.format(**parts), json=example)
        assert answer.ok, answer.text
        return answer.json()

    inlet = receiver.inlet(None, Answered(200, {"id": 1}))
    run = laptop.effect(url=inlet.url, body={}, undo={"url": (undone := receiver.inlet()).url})
    send("decide_approval", approval_id=laptop.approvals(run)[0]["id"])
    laptop.reach(run, "needs_review")
    send("reconcile_effect", run_id=run["id"], effect_id=run["effects"][0]["id"])
    laptop.reach(send("resume_run", run_id=run["id"]), "completed")
    laptop.reach(send("undo_run", run_id=run["id"]), "completed")
    assert (len(inlet.got), len(undone.got)) == (1, 1)

    run = laptop.effect(tool="refund", callback_url=(waiter := receiver.inlet()).url)
    send("cancel_run", run_id=run["id"])
    waiter.wait()
    for name in ("deliver_run", "retry_run", "pause", "unpause", "subscribe"):
        send(name, run_id=run["id"])
    query = laptop.get("/openapi.json").json()["paths"]["/v1/subscriptions"]["delete"]["parameters"]
    given = {parameter["name"]: parameter.get("example") for parameter in query}
    assert laptop.request("DELETE", "/v1/subscriptions", params=given).json()["deleted"]


def test_examples_are_accepted_where_the_server_may_not_call_itself(published):
    for name in STARTS:
        _, path, example = examples(published)[name]
        assert published.post(path, **example).status_code == 202


def test_connect_s_curl_and_test_work_and_the_test_counts_once(laptop, page, receiver):
    laptop.approve(run := json.loads(paste(laptop, connect(page, laptop))))
    assert laptop.reach(run, "completed")["result"]["received"] is True
    expect(page.get_by_text(f"cannot reach {laptop.url}")).to_be_visible()

    page.get_by_label("Post it to").fill((inlet := receiver.inlet()).url)
    form = page.locator("form[autocomplete=off]").evaluate("form => Object.fromEntries(new FormData(form))")
    first = page.request.post(page.url, form=form)
    laptop.approve(run := {"id": first.url.rpartition("/")[2]})
    laptop.reach(run, "completed")
    second = page.request.post(page.url, form=form)
    assert (second.status, second.url, inlet.bodies) == (200, first.url, [{"text": "Hello from Stopline"}])


@pytest.mark.parametrize(("key", "field"), [("runner", "idempotency_key"), ("reader", "scopes")])
def test_connect_s_curl_suits_a_lesser_key_and_names_no_file(laptop, page, key, field):
    curl = connect(page, laptop, KEYS[key]["secret"])
    assert str(laptop.folder) not in page.content()
    assert field in json.loads(paste_and_type_the_key(laptop, curl, KEYS[key]["secret"]))


def test_connect_works_under_a_private_public_url_and_the_guard_stays_shut(published, page, receiver):
    assert json.loads(paste(published, connect(page, published)))["status"] == "awaiting_approval"
    page.get_by_role("button", name="Send the test").click()
    page.get_by_role("link", name="Read and decide").click()
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved")

    page.goto(f"{published.url}/console/connect")
    page.get_by_label("Post it to").fill((inlet := receiver.inlet()).url)
    page.get_by_role("button", name="Send the test").click()
    expect(page.get_by_role("alert")).to_contain_text("is a private address")
    assert inlet.got == []


def test_strangers_are_told_a_command_that_works_and_no_path(laptop, published):
    for fleet in (laptop, published):
        refusal, login = fleet.using("wrong").get("/v1/me").text, requests.get(f"{fleet.url}/console/login").text
        assert "`.venv/bin/stopline keys`" in refusal
        assert "<code>.venv/bin/stopline keys</code>" in login
        assert fleet.folder.name not in refusal + login
        assert ("--data-dir" in refusal) == (fleet is published)
    assert laptop.key in paste(laptop, ".venv/bin/stopline keys")


def test_the_commands_that_the_terminal_suggests_lead_to_the_same_server(published):
    run = json.loads(paste(published, re.search(r"^curl .*", published.log, re.M)[0]))
    shown = paste(published, f".venv/bin/stopline runs show {run['id']} --data-dir 'my data'")
    assert "stopped (cancelled)" in paste(published, shown.partition("Next, one of:")[2])

    published.post("/v1/pause", key="admin")
    found = published.run(".venv/bin/stopline doctor --data-dir 'my data'").stdout
    assert "Nothing is paused" in paste(published, re.search(r"To lift it: (.*)", found)[1])


EMPTY = ["", " \n", [], {}, "[]", " {} ", [" "], {"text": ""}, [{"role": "user"}], {"role": "user", "content": None}]
EMPTY += [
    [{"role": "user", "content": content, "id": 1}] for content in (" ", [], [{"type": "input_text", "text": ""}])
]


@pytest.mark.parametrize("given", EMPTY, ids=json.dumps)
def test_an_empty_input_is_refused(laptop, given):
    problem = laptop.post("/v1/runs", idempotency_key="empty-1", input=given).json()
    assert (problem["status"], problem["field"]) == (422, "input")
    assert "empty" in problem["detail"]


@pytest.mark.parametrize(
    "given",
    [0, {"paid": False}, {"type": "refund"}, [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]],
    ids=json.dumps,
)
def test_a_slight_input_is_taken(laptop, given):
    laptop.start("/v1/runs", input=given, dry_run=True)
