"""Erasure off the straight path: what is left, what comes late, and runs that only the history still has."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import get_args, get_type_hints

import pytest

from connectors.common import jsontext
from connectors.common.plain import Plain
from connectors.common.problem import Problem
from jobs.history.history import History
from jobs.model import ERASED, Limits, ProviderNote, Run, Spec, Target
from jobs.rules import indexes
from jobs.rules.agent import steps
from jobs.rules.messages import outbox
from jobs.rules.runs import blanking, review, start
from jobs.store import backup, keys
from jobs.tools import Tool
from tests.engine.scene import ASKER, BROKEN, OK, REFUSED, says, setup_of
from tests.history.caller import caller_at
from webhooks.use_cases import erasing, erasure_words

ANNA = {"to": "anna@example.com"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """Here the copier works only when it is told to."""
    monkeypatch.setattr(erasing, "LONGEST_WAIT", 0)


def erase(desk, *run_ids, subject=None):
    return erasing.erase(caller_at(desk), subject, list(run_ids))


def erased(outcome):
    return sorted(run.id for run in outcome.erased)


def everything(desk):
    """In the history's tables."""
    return repr([desk.rows(name) for name in ("runs", "effects", "decisions", "votes", "events")])


def age(desk):
    """Until the store has dropped what is over, and only the history has it."""
    desk.copy()
    desk.store.copied_to, desk.now = None, desk.now + 100  # the copier's mark goes by the real clock
    desk.store.purge(10)


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Plain):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def test_only_what_is_named_is_kept(desk):
    reached, ahead = set(), [Run]
    while ahead:
        reached.add(kind := ahead.pop())
        ahead += [inner for name in blanking.KEPT[kind] for inner in models_in(get_type_hints(kind)[name])]
    assert reached == blanking.KEPT.keys()

    run = desk.run(desk.effects(("refund", ANNA), callback="https://flow.example/anna"))
    run.spec.inline, run.effects[0].true_reply = ["sealed"], "sealed"
    assert run.waiters[0].url not in (blank := jsontext.dump(blanking.run(run, desk.now)))
    assert "sealed" not in blank
    assert blanking.event({"type": "x", "by": "k", "new": "anna", "newer": [1]}) == {
        "type": "x",
        "by": "k",
        "new": ERASED,
        "newer": [],
    }


def test_a_run_that_is_not_over_is_listed_and_left(desk):
    about = {"subject": "customer-7"}
    done, doubtful = desk.send(ANNA, **about), desk.send(ANNA, BROKEN, **about)
    asking, telling = desk.begin(ANNA, "pay", **about), desk.send(ANNA, **about)
    failed = desk.send(ANNA, REFUSED, **about)
    retry = desk.review(failed, review.retry, ASKER, None, None)
    waiter = outbox.new_waiter("https://flow.example/", [], None, desk.store.setup)
    desk.review(telling, review.deliver_again, waiter)

    outcome = erase(desk, **about)
    assert (erased(outcome), outcome.done) == ([done], False)
    assert outcome.reasons == {
        doubtful: "needs_review",
        asking: "unsettled",
        telling: "delivering",
        failed: "related",
        retry: "unsettled",
    }
    assert all(desk.run(run_id).effects[0].arguments == ANNA for run_id in outcome.reasons)
    assert all(erasure_words.why_left(run, why).endswith(".") for run, why in outcome.left)
    desk.go(OK, OK)
    assert erased(erase(desk, **about)) == [telling, failed, retry]


@pytest.mark.parametrize(
    ("stored", "asked", "same"),
    [
        ("Anna@Example.com", "anna@example.com", True),
        ("Eva  Mu\u0308ller", "eva müller", True),
        ("0035000000AbCdE", "0035000000AbCde", False),
    ],
)
def test_a_name_matches_in_any_case_and_an_id_only_as_it_is(desk, stored, asked, same):
    run_id = desk.send(subject=stored)
    outcome = erase(desk, subject=asked)
    assert (erased(outcome), outcome.reasons) == (([run_id], {}) if same else ([], {run_id: "other_spelling"}))


def test_a_copy_in_a_run_that_is_about_more_is_reported(desk):
    desk.restart(setup_of(refund={"dedupe_key": "{{to}}"}))
    first, someone_elses = desk.send(ANNA, subject="anna"), desk.begin(ANNA, subject="ben")
    longer = desk.effects(("refund", ANNA), ("refund", {"to": "ben@example.com"}))
    desk.go(OK)
    outcome = erase(desk, subject="anna")
    assert (erased(outcome), outcome.reasons) == ([first], {someone_elses: "shared", longer: "shared"})


def test_an_erased_run_is_not_retried_undone_or_started_again(desk):
    desk.restart(setup_of(refund={"undo": {"url": "https://shop.example/undo"}}))
    done, failed = desk.send(ANNA), desk.send(ANNA, REFUSED, idempotency_key="anna")
    erase(desk, done, failed)
    for run_id, *action in [
        (done, review.undo, ASKER),
        (failed, review.retry, ASKER, None, None),
        (failed, review.resume, ASKER, Limits()),
        (done, review.deliver_again, None),
    ]:
        with pytest.raises(Problem, match="has been erased"):
            desk.review(run_id, *action)
    assert desk.begin(ANNA, idempotency_key="anna") == failed
    desk.go()
    assert desk.sent() == ["refund", "refund"]


def test_keys_and_totals_hold_after_a_backup_and_a_restore_and_go_with_retention(desk):
    total = {"total": "count", "by": ["to"], "within": "1d", "value": 1}
    desk.restart(setup_of(mail={"approval": {"when": [total]}}))
    own = desk.store.setup.seal(Tool(url="https://shop.example/own", approval="never", dedupe_key="{{to}}"))

    def inline(key):
        spec = Spec(kind="effects", key_name="k", idempotency_key=key, inline=[own])
        planned = [start.Planned(Target(tool="shop.example", inline=0), ANNA)]
        return desk.store.change(partial(start.accept, start.Start(spec, Limits(), planned)))[0].id

    first = inline("anna")
    desk.go(OK)
    erase(desk, first, desk.send(ANNA, tool="mail"))
    lines = list(backup.dump(desk.store))
    assert "anna" not in "".join(lines)
    desk.client.flushall()
    backup.restore(desk.store, lambda: lines)

    assert inline("anna") == first
    assert desk.states(second := inline("another event")) == ["duplicate"]
    assert desk.run(second).effects[0].detail.endswith("whose reply has been erased")
    assert desk.states(desk.begin(ANNA, "mail")) == ["awaiting_approval"]
    desk.store.copied_to, desk.now = None, desk.now + 100
    desk.store.purge(10)
    assert desk.client.keys(keys.record("business:*")) == [] and inline("anna") != first


def test_what_comes_late_is_not_kept_but_a_safety_alert_is_still_reviewed(desk):
    desk.restart(setup_of(step={"performed_by": "workflow"}))
    step = desk.action("step", ANNA)
    desk.claim(step)
    desk.report(step, "unknown")
    desk.review(step, review.reconcile, desk.run(step).effects[0].id, False, None, ASKER)
    desk.review(step, review.cancel, ASKER)
    agent = desk.agent(tools=[])
    desk.go(says("Dear anna"))
    erase(desk, step, agent)

    desk.report(step, "applied", result=ANNA)
    note = ProviderNote(code="safety_alert", message="about anna")
    desk.store.change(lambda world: steps.alerted(world.find(agent), note, world))
    assert (desk.states(step), desk.described(agent).next_actions) == (["applied"], ["cancel"])
    desk.review(agent, review.cancel, review.Asker("k", "anna is fine"))
    assert "anna" not in "".join(backup.dump(desk.store))
    assert all(desk.is_stored_whole(desk.run(run_id)) for run_id in (step, agent))


def test_erasing_twice_at_once_erases_and_audits_each_run_once(desk):
    run_ids = [desk.send(ANNA, subject="anna") for _ in range(15)]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda _: erase(desk, subject="anna"), range(2)))
    assert sorted(erased(outcomes[0]) + erased(outcomes[1])) == run_ids
    assert [event["type"] for event in desk.store.read.audit("0-0", 1000)[0]].count("run.erased") == 15
    assert erasure_words.summary(erase(desk, run_ids[0]), by_subject=False, dry_run=False).startswith("That has been")


def test_more_than_one_request_can_take_is_carried_on_by_the_next(desk, monkeypatch):
    run_ids = [desk.send(subject="anna") for _ in range(5)]
    seconds = count(step=erasing.LONGEST_WORK / 3.5)
    monkeypatch.setattr(erasing, "monotonic", lambda: next(seconds))
    first, second = erase(desk, subject="anna"), erase(desk, subject="anna")
    assert (first.more, second.more, erased(first) + erased(second)) == (True, False, run_ids)


def test_the_answer_says_whether_the_history_has_followed(desk):
    desk.send(ANNA, subject="anna")
    desk.copy()
    desk.now += 5
    outcome = erase(desk, subject="anna")
    assert (outcome.history, outcome.done, "anna" in everything(desk)) == ("pending", False, True)
    assert erase(desk, subject="anna").history == "pending"
    desk.copy()
    assert erase(desk, subject="anna").done and "anna" not in everything(desk)


def test_runs_that_only_the_history_has_are_erased_with_their_retries_and_copies(desk):
    desk.restart(setup_of(refund={"dedupe_key": "{{to}}"}))
    failed = desk.send(ANNA, REFUSED, subject="anna", idempotency_key="key")
    retry, other = desk.begin(ANNA, idempotency_key="key"), desk.begin({"to": "ben@example.com"})
    desk.go(OK, OK)
    copy = desk.begin(ANNA)
    age(desk)
    assert desk.store.read.counts([indexes.ALL]) == [0]

    assert erased(erase(desk, subject="anna")) == [failed, retry, copy]
    assert "anna" not in everything(desk) and desk.find("anna") == [] and desk.find("ben") == [other]
    assert [row["type"] for row in desk.rows("events")].count("run.erased") == 3
    audited = desk.store.read.audit("0-0", 1000)[0][-1]
    assert (audited["type"], audited["by"], sorted(audited["runs"])) == ("history.erased", "k", [failed, retry, copy])
    assert erased(erase(desk, failed)) == []


def test_while_the_history_is_away_the_store_is_erased_and_the_answer_says_what_is_not(desk, tmp_path):
    old = desk.send(ANNA, subject="anna")
    age(desk)
    new = desk.send(ANNA, subject="anna")
    (broken := tmp_path / "broken.sqlite").write_text("This is no database. " * 100)
    without = caller_at(desk, history=History(f"sqlite:///{broken}"))
    outcome = erasing.erase(without, "anna", [])
    assert (erased(outcome), outcome.history, outcome.done) == ([new], "unavailable", False)
    with pytest.raises(Problem, match="cannot reach its history"):
        erasing.erase(without, None, [old])
    assert erased(erase(desk, subject="anna")) == [old]


def test_with_no_history_the_store_alone_is_erased(desk):
    run_id = desk.send(ANNA, subject="anna")
    outcome = erasing.erase(caller_at(desk, history=History()), "anna", [])
    assert (erased(outcome), outcome.history, outcome.files, outcome.done) == ([run_id], None, None, True)
