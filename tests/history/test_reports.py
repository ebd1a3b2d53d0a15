"""The figures of a period, and its decisions as a spreadsheet."""

import csv
import io
from dataclasses import replace
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from connectors.common.problem import Problem
from jobs.config import Workspace
from jobs.history.figures import Period
from jobs.history.history import History
from jobs.rules.scope import Scope
from tests.engine.scene import BROKEN, OK, setup_of
from tests.history.caller import caller_at
from webhooks.use_cases import reporting
from webhooks.use_cases.reporting import DecisionsFilter

ANN, BOB = "ann@example.com", "bob@example.com"
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def with_approvers(desk):
    setup = setup_of([ANN, BOB], refund={}, pay={"approval": "always"}, wire={"approval": {"quorum": 2}})
    acme = Workspace("acme", setup.home.tools, approvers=[ANN], zone=BERLIN)
    desk.restart(replace(setup, workspaces={"acme": acme}))


def answered(desk, after, name=ANN, **ballot):
    run_id = desk.begin({"amount": 80}, "pay", title="Pay")
    desk.now += after
    desk.approve(run_id, name, **ballot)
    return run_id


def sheet(desk, scope=None, **filters):
    desk.copy()
    text = "".join(reporting.decisions_csv(caller_at(desk, scope), DecisionsFilter(**filters)))
    assert text.startswith("\ufeffasked_at") and text.count("\n") == text.count("\r\n")
    return list(csv.DictReader(io.StringIO(text[1:]), delimiter=";" if "separator" in filters else ","))


def test_the_figures_say_what_was_asked_who_answered_how_fast_and_why_runs_stopped(desk):
    answered(desk, 10)
    answered(desk, 20, arguments={"amount": 70})
    answered(desk, 90, BOB, decision="reject")
    answered(desk, 400, BOB, decision="request_changes", comment="Less")
    wire = desk.begin({"amount": 5}, "wire")
    desk.approve(wire, ANN)
    desk.now += 30
    desk.approve(wire, BOB, arguments={"amount": 4})
    desk.now += 30
    desk.approve(wire, ANN)
    desk.go(OK, OK, OK)
    desk.send(reply=BROKEN)
    late = desk.begin({}, "pay", expires_in=1)
    desk.now += 2
    desk.work(f"{late} work")
    desk.begin({}, "pay")
    desk.copy()

    figures = reporting.figures(caller_at(desk), Period(None, None))
    each = {"approved": 1, "edited": 1, "rejected": 1, "changes_requested": 1, "expired": 1, "pending": 1}
    assert (figures.by_tool["pay"].counts, figures.asked.counts) == (each, each | {"edited": 2})
    times = [(answers.median, answers.longest) for answers in (figures.asked, figures.by_tool["pay"])]
    assert times == [pytest.approx((60, 400), abs=0.01), pytest.approx((55, 400), abs=0.01)]
    assert figures.by_person[ANN].counts == {"approved": 2, "edited": 1}
    assert figures.by_person[BOB].counts == {"edited": 1, "rejected": 1, "changes_requested": 1}
    assert figures.by_person[BOB].median == pytest.approx(90, abs=0.01)
    assert figures.actions["pay"] == {"applied": 2, "not_sent": 3, "awaiting_approval": 1}
    assert figures.statuses == {"completed": 3, "stopped": 3, "needs_review": 1, "awaiting_approval": 1}
    assert figures.stop_reasons == {"approval_rejected": 2, "approval_expired": 1, "outcome_unknown": 1}
    assert [row.outcome for row in figures.latest[:3]] == ["pending", "expired", "edited"]


def test_model_cost_is_added_up_and_runs_with_no_price_are_counted(desk):
    def use(run_id, cost, world):
        run = world.find(run_id)
        run.usage.input_tokens, run.usage.cost = 100, cost
        run.log("step.completed")

    for model, cost in [("big", 0.25), ("big", 0.5), ("big", None), ("free", None)]:
        desk.store.change(partial(use, desk.agent(model=model), cost))
    desk.copy()
    figures = reporting.figures(caller_at(desk), Period(None, None))
    uses = [(use.model, use.runs, use.input_tokens, use.cost, use.unpriced) for use in figures.models]
    assert (uses, figures.cost) == ([("big", 3, 300, 0.75, 1), ("free", 1, 100, None, 1)], 0.75)


def test_a_workspace_sees_its_own_days_in_its_own_time_zone(desk):
    year = datetime.now().year + 1
    for moment in ("01-31 23:59", "02-01 00:00", "02-02 23:59", "02-03 00:00"):
        desk.now = datetime.fromisoformat(f"{year}-{moment}").replace(tzinfo=BERLIN).timestamp()
        desk.begin({}, "pay", workspace="acme")
        desk.begin({}, "pay")
    days = {"since": f"{year}-02-01", "until": f"{year}-02-02"}
    rows = sheet(desk, Scope("acme"), **days)
    assert [(row["asked_at"], row["time_zone"], row["workspace"]) for row in rows] == [
        (f"{year}-02-01 00:00:00", "Europe/Berlin", "acme"),
        (f"{year}-02-02 23:59:00", "Europe/Berlin", "acme"),
    ]
    caller = caller_at(desk, Scope("acme"))
    period = reporting.period_of(caller, DecisionsFilter(**days))
    figures = reporting.figures(caller, period)
    assert (figures.asked.total, figures.statuses.total(), figures.actions["pay"].total()) == (2, 2, 2)
    assert reporting.file_name(caller, period) == f"decisions_acme_{year}-02-01_{year}-02-02.csv"


def test_the_sheet_has_each_decision_once_however_many_share_a_moment(desk, monkeypatch):
    monkeypatch.setattr(reporting, "_AT_ONCE", 2)
    moment, run_ids = desk.now, []
    for step in (0, 0, 0, 1, 1, 2):
        desk.now = moment + step
        run_ids.append(desk.begin({}, "pay"))
    assert [row["run_id"] for row in sheet(desk)] == sorted(run_ids)


def test_a_row_says_what_was_decided_and_by_whom(desk):
    answered(desk, 61, arguments={"amount": 70}, comment="=1+1\nZu hoch, Müller")
    desk.batch("pay", [{"n": 1}, {"n": 2}])
    row, batch = sheet(desk, separator="semicolon")
    wanted = {"decision": "approved", "decided_by": ANN, "edited_by": ANN, "seconds_to_decide": "61", "title": "Pay"}
    wanted |= {"comment": "'=1+1 Zu hoch, Müller", "request": '{"amount":70}', "approvers": f"{ANN}, {BOB}"}
    assert wanted.items() <= row.items()
    assert (batch["decision"], batch["actions"], batch["request"], batch["decided_at"]) == ("pending", "2", "", "")


def test_a_report_says_when_it_reaches_further_than_the_history_does(desk):
    desk.keep("1d")
    desk.begin()
    desk.now += 100
    gaps = reporting.gaps(caller_at(desk), Period(desk.now - 2 * 86400, None))
    assert gaps.removed_before == desk.now - 86400 and gaps.copied_until == pytest.approx(desk.now - 100, abs=60)
    desk.copy()
    assert reporting.gaps(caller_at(desk), Period(desk.now - 3600, None)) == reporting.Gaps(None, None)


def test_with_no_history_it_says_what_it_needs_before_the_answer_begins(desk):
    with pytest.raises(Problem, match=r"set history\.url"):
        reporting.decisions_csv(caller_at(desk, history=History()), DecisionsFilter())
