"""What reaches the tables, and what is found there. tests/operations/test_history.py repeats these on PostgreSQL."""

import json

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from connectors.http.exchange import Reply
from jobs.history import database, tables
from jobs.history.history import History, HistoryUnavailable
from jobs.history.query import Query
from jobs.rules.scope import Scope


def only(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_a_run_is_copied_with_its_effects_and_events_and_follows_each_change(desk):
    run_id = desk.begin({"amount": 5}, tool="pay", title="Pay Anna", subject="customer-7")
    desk.go()
    desk.copy()
    assert only(desk.rows("runs"), "id", "status", "title", "subject") == [
        (run_id, "awaiting_approval", "Pay Anna", "customer-7")
    ]
    assert only(desk.rows("decisions"), "tool", "verdict", "decided_at") == [("pay", "pending", None)]

    desk.now += 90
    desk.approve(run_id, arguments={"amount": 4}, comment="Only four")
    desk.go(Reply(True, 201, text='{"id": "re_1"}'))
    desk.copy()
    desk.copy()
    (run,), (effect,) = desk.rows("runs"), desk.rows("effects")
    assert (run["status"], run["closed_at"]) == ("completed", pytest.approx(desk.run(run_id).settled_at, abs=1e-3))
    assert (effect["state"], effect["response_status"], effect["arguments"]) == ("applied", 201, '{"amount":4}')
    assert only(desk.rows("decisions"), "verdict", "decided_by", "edited", "comment", "seconds") == [
        ("approved", "key:k", True, "Only four", pytest.approx(90, abs=0.1))
    ]
    assert only(desk.rows("votes"), "voter", "vote", "edited", "decision_number") == [("key:k", "approve", True, 1)]
    assert [json.loads(row["data"]) for row in desk.rows("events")] == desk.store.read.events(run_id)
    assert (desk.find(status="completed"), desk.find(status="awaiting_approval")) == ([run_id], [])


def test_every_way_a_question_ends_has_its_verdict(desk):
    rejected, sent_back, _ = (desk.begin({"n": n}, tool="pay", expires_in=60) for n in range(3))
    desk.go()
    desk.approve(rejected, decision="reject")
    desk.approve(sent_back, decision="request_changes", comment="Less")
    desk.now += 100
    desk.go()
    desk.copy()
    assert only(desk.rows("decisions"), "verdict", "decided_by", "comment") == [
        ("rejected", "key:k", None),
        ("changes_requested", "key:k", "Less"),
        ("expired", None, None),
    ]


def test_search_finds_what_people_type(desk):
    order = desk.send({"order": "A-1037", "to": "j.vandenberg@example.com"}, title="Refund for Jürgen MÜLLER")
    other = desk.send({"order": "B-1037", "note": "a gift", "to": "x@example.com"}, idempotency_key="ticket-8812")
    odd = desk.send(
        {"rows": [{"name": "王小明先生", "n": 19.5}]}, Reply(True, 200, text='{"ref": "INV2044 a\\u0000b"}')
    )
    nul = desk.send(title="Łukasz\0Sørensen 100% _x_")
    desk.copy()
    expected = {
        (order,): ["A-1037", "a1037", "vandenberg", "müller", "Mu\u0308ller", "muller", "mueller", "müller 1037"],
        (other,): ["B-1037", "8812", "ticket-8812", '"gift"', "x@example.com"],
        (other, order): ["1037", "#1037", "example.com"],
        (odd,): ["小明", "王小明", "19.5", "inv-2044", "2044"],
        (nul,): ["lukasz", "sorensen", "100%"],
        (): ["103", "A-1038", "müller gift", "%", "'; DROP TABLE stopline_runs; --", "order", "明小", "\0"],
    }
    for found, searches in expected.items():
        assert {words: tuple(desk.find(words)) for words in searches} == dict.fromkeys(searches, found)
    assert desk.find("J.Vandenberg@Example.com") == [order]


def test_search_knows_the_other_spellings_of_names_and_amounts(desk):
    stored = ["Piet van den Berg", "O’Brien", "Schroeder", "Schroder", "Bjørnstad", 19.9, 80]
    berg, brien, oe, o, bjorn, price, whole = (desk.begin({"v": value}) for value in stored)
    desk.copy()
    expected = {"vandenberg": [berg], "van den berg": [berg], "obrien": [brien], "O'Brien": [brien]}
    expected |= {"Schröder": [o, oe], "bjoernstad": [bjorn], "bjornstad": [bjorn]}
    expected |= {"19.90": [price], "19,90": [price], "80.00": [whole], "80.000": [], "19.09": []}
    assert {words: desk.find(words) for words in expected} == expected


def test_filters_narrow_a_search_and_pages_leave_nothing_out(desk):
    made = [
        desk.send({"text": "hello"}, tool=("refund", "mail")[n % 2], subject=f"Customer-{n % 3}") for n in range(12)
    ]
    desk.copy()
    times = [desk.run(run_id).created_at for run_id in made]
    assert desk.find("hello", tool="MAIL", subject="customer-1") == [made[7], made[1]]
    assert desk.find(since=times[3] - 1e-4, until=times[6] - 1e-4) == made[5:2:-1]
    assert desk.find("hello", since=times[10] - 1e-4) == made[:9:-1]
    assert (desk.find(key="k"), desk.find(key="other")) == (made[::-1], [])
    assert desk.history.ask(lambda view: view.with_subject("customer-2")) == made[:0:-3]
    for query in (Query("hello refund"), Query()):
        seen, cursor = [], None
        while not seen or cursor:
            page = desk.history.ask(lambda view: view.find(query, 4, cursor))  # noqa: B023
            seen, cursor = seen + page.run_ids, page.next_cursor
        assert seen == (made[-2::-2] if query.words else made[::-1])


def test_a_long_search_stops_short_with_a_cursor_that_goes_on(desk, monkeypatch):
    monkeypatch.setattr("jobs.history.search._STRETCHES", (2, 3))
    made = [desk.begin({"text": "red green" if n == 0 else ("red", "green")[n % 2]}) for n in range(16)]
    desk.copy()
    first = desk.history.ask(lambda view: view.find(Query("red green"), 10))
    assert (first.run_ids, bool(first.next_cursor)) == ([], True)
    rest = desk.history.ask(lambda view: view.find(Query("red green"), 10, first.next_cursor))
    assert (rest.run_ids, rest.next_cursor) == (made[:1], None)


def test_a_workspace_and_a_key_see_only_their_own(desk):
    home = desk.begin({"text": "shared"})
    acme, acme_bot = (desk.begin({"text": "shared"}, workspace="acme", key_name=key) for key in ("acme/a", "acme/b"))
    desk.copy()

    def seen(history):
        found = [history.ask(lambda view, q=q: view.find(q, 9)).run_ids for q in (Query("shared"), Query())]
        read = [run.id for run in history.ask(lambda view: view.runs([home, acme, acme_bot]))]
        told = [run_id for run_id in (home, acme, acme_bot) if history.ask(lambda view, i=run_id: view.events(i))]
        assert len({frozenset(each) for each in (*found, read, told)}) == 1
        return told

    assert seen(desk.history) == [home, acme, acme_bot]
    assert seen(desk.history.within(Scope("acme"))) == [acme, acme_bot]
    assert seen(desk.history.within(Scope("acme"), "acme/b")) == [acme_bot]
    assert seen(desk.history.within(Scope("other"))) == seen(desk.history.within(None, "acme")) == []
    assert desk.history.within(Scope("other")).rewrite([acme], lambda run, events: events) == []


def test_the_migrations_make_the_same_tables_as_a_first_start(url):
    history = History(url)
    with history.database._begun(writing=True) as connection:
        database.upgrade(connection)
    with history.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []
        assert connection.execute(sql.select(tables.progress)).all() == [(0, "0-0", "", 0)]
    history.database.close()


def test_tables_of_a_newer_release_are_left_alone(desk):
    with desk.history.database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {tables.VERSION_TABLE} SET version_num = '999'")
    desk.history.database.close()
    with pytest.raises(HistoryUnavailable) as refusal:
        desk.find("x")
    assert "newer Stopline" in refusal.value.cause
