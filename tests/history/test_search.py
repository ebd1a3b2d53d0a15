"""Search and keeping as people meet them, under `stopline serve`."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from jobs.history import tables
from stopline.demo.provider import say
from tests.support.service import ADMIN_KEY
from tests.support.visitor import Visitor
from tests.support.waiting import until

KEYS = {name: f"secret-of-the-key-{name}-for-tests" for name in ("shop", "bot", "boss")}
MARKUP = "<img src=x onerror=alert(1)> Zoë"


@pytest.fixture(scope="module")
def config(receiver, provider):
    refund = {"url": receiver.inlet().url, "headers": {"Authorization": "Bearer credential-of-the-tool"}}
    acme = {"bot": {"secret": KEYS["bot"], "scopes": ["run"]}, "boss": {"secret": KEYS["boss"], "scopes": ["review"]}}
    return {
        "timezone": "Pacific/Kiritimati",
        "provider": provider.settings,
        "keys": {"shop": {"secret": KEYS["shop"], "scopes": ["run"]}},
        "tools": {"refund": refund},
        "workspaces": {"acme": {"keys": acme, "tools": {"refund": refund}}},
    }


def found(client, **query):
    answer = client.get("/v1/runs", **query)
    assert answer.status_code == 200, answer.text
    return [run["id"] for run in answer.json()["data"]]


@pytest.fixture(scope="module")
def made(stopline, receiver, provider):
    order = {"order": "A-1037", "to": "j.vandenberg@example.com"}
    inline = {"url": receiver.inlet().url + "?token=credential-in-an-address", "approval": "never", "body": {}}
    runs = SimpleNamespace(
        shop=stopline.using(KEYS["shop"]).effect(tool="refund", arguments=order, title="Müller", subject="cust-7"),
        acme=stopline.using(KEYS["bot"]).effect(tool="refund", arguments=order),
        inline=stopline.effect(
            **inline,
            title=MARKUP,
            headers={"X-Api-Key": "credential-in-a-header"},
            callback_url=receiver.inlet().url + "?signature=credential-of-a-callback",
        ),
        agent=stopline.agent(provider.script(say("The parcel is in Utrecht."))),
    )
    stopline.approve(runs.shop, comment="Goodwill")
    for run in (runs.shop, runs.inline, runs.agent):
        stopline.reach(run, "completed")
    until(lambda: len(found(stopline, since="2020-01-01", status="completed")) == 3)
    return runs


def test_a_run_is_found_by_its_words_its_address_and_each_filter(stopline, made):
    shop, acme = made.shop["id"], made.acme["id"]
    for words in ("A-1037", "1037", "vandenberg", "j.vandenberg@example.com"):
        assert found(stopline, q=words) == [acme, shop]
    for words in ("müller", "goodwill", made.shop["idempotency_key"], made.shop["url"], made.shop["effects"][0]["id"]):
        assert found(stopline, q=words) == [shop]
    assert found(stopline, q="utrecht") == [made.agent["id"]]
    assert found(stopline, tool="refund", status="awaiting_approval") == found(stopline, key="acme/bot") == [acme]
    assert found(stopline, subject="CUST-7") == found(stopline, q="1037", key="shop", subject="cust-7") == [shop]
    assert found(stopline, until="2020-01-01") == found(stopline, q="nobody") == []
    first = stopline.get("/v1/runs", q="1037", limit=1).json()
    assert found(stopline, q="1037", cursor=first["next_cursor"]) == [shop]
    assert "warning" not in first
    assert shop in stopline.cli("runs", "list", "goodwill", "--tool", "refund").stdout


def test_a_day_is_the_day_in_the_servers_time_zone(stopline, made):
    day = datetime.fromisoformat(made.shop["created_at"]).astimezone(ZoneInfo("Pacific/Kiritimati")).date()
    assert found(stopline, q="goodwill", since=day, until=day) == [made.shop["id"]]
    assert found(stopline, q="goodwill", until=day - timedelta(1)) == []
    assert found(stopline, q="goodwill", since=day + timedelta(1)) == []


@pytest.mark.parametrize(
    ("query", "field", "words"),
    [
        ({"since": "03/04/2027"}, "since", "ambiguous"),
        ({"until": "2027-02-30"}, "until", "no such day"),
        ({"since": "2027-02-02", "until": "2027-02-01"}, "until", "Swap"),
    ],
)
def test_an_unclear_period_is_refused(stopline, query, field, words):
    problem = stopline.get("/v1/runs", **query).json()
    assert (problem["field"], words in problem["detail"]) == (field, True)


def test_keys_and_workspaces_find_only_their_own(stopline, made):
    shop, bot, boss = (stopline.using(KEYS[name]) for name in ("shop", "bot", "boss"))
    assert found(shop, q="1037") == found(shop, since="2020-01-01") == [made.shop["id"]]
    assert found(bot, q="1037") == found(boss, q="1037", key="bot") == [made.acme["id"]]
    assert found(stopline, q="1037", workspace="acme") == [made.acme["id"]]
    assert found(shop, q="1037", key="acme/bot") == found(shop, q=made.acme["url"]) == []
    assert found(boss, q=made.shop["url"]) == found(boss, subject="cust-7") == []
    assert boss.get(f"/v1/runs/{made.shop['id']}").status_code == 404


def test_no_credential_and_no_reasoning_is_copied(stopline, made):
    with closing(sqlite3.connect(stopline.folder / ".stopline" / "history.sqlite")) as connection:
        everything = "\n".join(connection.iterdump())
    assert "Utrecht" in everything
    assert re.findall(r"credential-[\w-]+|gAAAA|reasoning|encrypted_content|secret-of", everything) == []
    assert found(stopline, q="credential") == []


def test_the_lag_is_in_the_metrics(stopline, made):
    until(lambda: "stopline_history_lag_seconds 0.0\n" in stopline.get("/metrics").text)
    assert "stopline_history_failing 0.0" in stopline.get("/metrics").text


def test_the_console_has_one_box_and_filters(stopline, made, page):
    page.goto(f"{stopline.url}/console/runs")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    titles, box = page.get_by_role("table").get_by_role("link"), page.get_by_role("searchbox")
    box.fill("vandenberg")
    page.keyboard.press("Enter")
    expect(titles).to_have_count(2)
    page.get_by_text("More filters").click()
    page.get_by_label("Started by the key").fill("shop")
    page.get_by_label("From", exact=True).fill("2020-01-01")
    page.get_by_role("button", name="Search").click()
    expect(titles).to_have_text(["Müller"])
    page.get_by_label("To", exact=True).fill("2019-01-01")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#runs")).to_contain_text("To: this is before From")
    expect(box).to_have_value("vandenberg")

    page.goto(f"{stopline.url}/console/runs")
    box.fill(MARKUP)
    page.keyboard.press("Enter")
    expect(titles).to_have_text([MARKUP])
    box.fill(made.shop["url"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Müller")


def test_old_runs_stay_readable_after_the_store_has_dropped_them(launch, receiver, provider):
    config = {"retention": 1, "history": {"keep": "1h"}, "provider": provider.settings}
    stopline, inlet = launch(config | {"keys": {"shop": {"secret": KEYS["shop"], "scopes": ["run"]}}}), receiver.inlet()
    request = {"url": inlet.url, "body": {"name": "Vandenberg"}, "idempotency_key": "order-1", "subject": "cust-7"}
    old, waiting = stopline.effect(**request), stopline.effect(url=inlet.url, body={})
    agent = stopline.agent(provider.script(say("Hello.")))
    rejected = stopline.effect(url=inlet.url, items=[{"n": 1}, {"n": 2}], callback_url=receiver.inlet().url)
    stopline.approve(old, comment="Goodwill")
    stopline.approve(rejected, decision="reject")
    before = stopline.reach(old, "completed")
    kept = [
        stopline.when(run, lambda now: now["warnings"] and not now["next_actions"]) for run in (old, agent, rejected)
    ]

    assert kept[0] == before | {"warnings": kept[0]["warnings"]}
    assert "Only the history" in kept[0]["warnings"][0]
    assert "Goodwill" in [event.get("comment") for event in stopline.events(old)]
    assert found(stopline, q="vandenberg") == found(stopline, idempotency_key="order-1") == [old["id"]]
    listed, cursor = [], None
    while not listed or cursor:
        page = stopline.get("/v1/runs", limit=1, cursor=cursor).json()
        listed, cursor = listed + [run["id"] for run in page["data"]], page["next_cursor"]
    assert listed == [run["id"] for run in (rejected, agent, waiting, old)]
    visitor = Visitor(stopline, ADMIN_KEY)
    for run in kept:
        assert "Only the history still has this run" in visitor.send("GET", f"/console/runs/{run['id']}").text
    assert stopline.post(f"/v1/runs/{rejected['id']}/retry").status_code == 404
    assert stopline.using(KEYS["shop"]).get(f"/v1/runs/{old['id']}").status_code == 404
    assert stopline.effect(**request)["id"] != old["id"]

    stopline.configure(config | {"history": {}})
    until(lambda: stopline.get(f"/v1/runs/{agent['id']}").status_code == 404)
    files = list((stopline.folder / ".stopline").glob("history.sqlite*"))
    until(lambda: not any(b"Goodwill" in file.read_bytes() for file in files))
    assert "Traceback" not in stopline.log


def test_the_docs_describe_every_column_that_people_may_read():
    page = (Path(__file__).parents[2] / "docs" / "history.md").read_text()
    for table in (tables.runs, tables.effects, tables.decisions, tables.votes, tables.events):
        section = page.partition(f"### `{table.name}`")[2].partition("\n#")[0]
        shared = {"workspace", "key_name", "run_id"}
        assert [
            column.name for column in table.c if f"`{column.name}`" not in section and column.name not in shared
        ] == []
