"""Slices of `make chaos`, on real processes."""

import random
from contextlib import closing

from tests.chaos import checker, failover
from tests.chaos.__main__ import main
from tests.chaos.cases import Case
from tests.chaos.faults import KINDS, Storm
from tests.chaos.trial import Trial


def test_the_promises_hold_through_kills_at_the_gate_and_every_kind_of_fault(capsys):
    code = main(
        ["--boundaries", "gate", "--runs", "300", "--faults", str(len(KINDS)), "--outage", "5", "--failover", "0"]
    )

    report = capsys.readouterr().out
    assert code == 0, report
    figures = {line[:38].strip(): line[38:].partition(" ")[0] for line in report.splitlines()}
    assert [figures[kind] for kind in KINDS] == ["1"] * len(KINDS)
    assert figures["kill -9 at a commit or send"] == "10"
    assert int(figures["Runs"]) >= 300


def test_graceful_restarts_a_full_store_and_a_history_outage_leave_nothing_unknown(tmp_path):
    with closing(Trial(tmp_path)) as trial:
        storm = Storm(trial, random.Random(1), outage=0)
        storm.run(240, 6, graceful=True)
        history = trial.finish()

    assert checker.check(history) == {}
    assert storm.done.total() == 6
    assert len(history.arrivals) > 200
    assert history.doubtful_runs() == []


def test_a_failover_loses_no_more_than_the_manual_says(tmp_path):
    with closing(Trial(tmp_path, cluster=failover.Replicated)) as trial:
        history, lost = failover.fail_over(trial, random.Random(1), 90)

    assert checker.check(history) == {}
    assert lost["run.created"] > 0 and len(history.runs) > 45


def test_the_checker_catches_a_broken_gate(tmp_path):
    with closing(Trial(tmp_path, broken_gate=True)) as trial:
        trial.start(Case("resent", ("post",), manner="reset"))
        trial.start(Case("unasked", ("pay",), agent=True, decision="reject"))
        trial.start(Case("paused", ("book", "post"), stop="pause_in_send", pause=(("tool", "post"),)))
        violations = checker.check(trial.finish())

    assert set(violations) == {"duplicate", "unapproved", "sent_after_stop"}
