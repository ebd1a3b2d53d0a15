"""Each of the checker's rules fires on the history that breaks it, and on no other."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.chaos import checker
from tests.chaos.history import Accepted, Answer, Arrival, Callback, History, Yes

BODY = {"act": "case1.0", "amount": 10}
WRITE = Arrival(101, "pay", "eff_1", BODY)
SENDING = {"type": "effect.sending", "run_id": "run_1", "effect_id": "eff_1", "tool": "pay", "cursor": "100500-0"}
CANCEL = {"type": "review.cancel", "run_id": "run_1"}
PAUSE = {"type": "pause.started", "tool": "pay", "key": None, "note": "pause 1"}
TOLD = Callback("run_1", "/hook/1", "completed", proceed=True)
FIRST, SECOND = Accepted("case1", "run_1", "/hook/1"), Accepted("case1", "run_1", "/hook/2")


def run(state="applied", attempts=1, effects=("eff_1",), **fields):
    ledger = [
        {"id": name, "state": state, "attempts": attempts, "read_only": False, "duplicate_of": None} for name in effects
    ]
    usual = {"id": "run_1", "status": "completed", "stop_reason": None, "idempotency_key": "case1", "parent_id": None}
    return usual | {"kind": "effects", "unknown_count": int(state == "unknown"), "effects": ledger} | fields


def history(**changes):
    """One approved write, sent once and called back, unless changed."""
    sound = History([WRITE], [TOLD], [FIRST], [Yes(100, "eff_1", BODY)], runs={"run_1": run()}, audit=[SENDING])
    made = replace(sound, **changes)
    events = Counter(event.get("run_id") for event in made.audit)
    copied = {run_id: (known["status"], events[run_id]) for run_id, known in made.runs.items()}
    return replace(made, copied=changes.get("copied", copied))


def spent(count):
    """So many writes for one account, none of them asked about."""
    ids = [f"eff_{n}" for n in range(count)]
    arrivals = [Arrival(101, "spend", name, {"act": f"case1.{name}", "amount": 10, "account": "a"}) for name in ids]
    audit = [SENDING | {"effect_id": name} for name in ids]
    return history(arrivals=arrivals, audit=audit, runs={"run_1": run(effects=ids)})


KEYED = replace(WRITE, tool="rough_keyed")
CHANGE = {"type": "settings.changed", "setting": "tools.moving"}
MOVED, RELAYED = replace(WRITE, tool="moving", version=1), replace(WRITE, tool="relay")
SAFETY = {"type": "run.stop_requested", "run_id": "run_1", "reason": "provider_safety_stop"}
DONE = Answer("case1.0", "run_1", "completed", is_error=False)
SOUND = {
    "the settings changed after it began": history(arrivals=[MOVED], audit=[CHANGE, CHANGE, SENDING, CHANGE]),
    "a safety stop after the write": history(audit=[SENDING, SAFETY]),
    "a silent claim in doubt": history(runs={"run_1": run("unknown")}, silent_claims=["eff_1"]),
    "a row dropped": history(rows={"case1": ["case1.0", "case1.1"]}, dropped={"case1.1"}),
    "on time": history(times={"case1": 101}),
    "under the total": spent(2),
    "told twice": history(answers=[DONE, DONE]),
    "resent after a failover forgot it": history(arrivals=[replace(WRITE, forgotten=True), WRITE]),
    "nothing unusual": history(),
    "resent under one key": history(arrivals=[KEYED, KEYED], audit=[SENDING, SENDING]),
    "resent after a 429": history(arrivals=[replace(WRITE, acted=False), WRITE], audit=[SENDING, SENDING]),
    "delivered and unknown": history(runs={"run_1": run("unknown")}),
    "cancelled in flight": history(audit=[SENDING, CANCEL], cancels=[run("sending")]),
    "pause lifted": history(audit=[PAUSE, PAUSE | {"type": "pause.lifted"}, SENDING], pauses=["pause 1"]),
    "another tool paused": history(audit=[PAUSE | {"tool": "post"}, SENDING]),
    "called back twice": history(callbacks=[TOLD, TOLD]),
}
BROKEN = {
    "duplicate": [
        history(arrivals=[WRITE, WRITE], audit=[SENDING, SENDING]),
        history(
            arrivals=[KEYED, replace(KEYED, effect_id="eff_2")],
            audit=[SENDING, SENDING | {"effect_id": "eff_2"}],
            runs={"run_1": run(effects=("eff_1", "eff_2"))},
        ),
    ],
    "unapproved": [
        history(yeses=[]),
        history(yeses=[Yes(102, "eff_1", BODY)]),
        history(yeses=[Yes(100, "eff_1", BODY | {"amount": 7})]),
    ],
    "sent_after_stop": [
        history(audit=[CANCEL, SENDING]),
        history(audit=[PAUSE, SENDING]),
        history(audit=[PAUSE | {"tool": None}, SENDING]),
        history(audit=[SENDING, CANCEL], cancels=[run("not_sent", attempts=0)]),
        history(cancels=[run()]),
        history(pauses=["pause 1"]),
    ],
    "unrecorded": [
        history(runs={"run_1": run("failed")}),
        history(runs={"run_1": run(effects=())}),
        history(audit=[]),
        history(audit=[SENDING | {"cursor": "101500-0"}]),
    ],
    "phantom": [history(arrivals=[]), history(arrivals=[replace(WRITE, acted=False)])],
    "unsettled": [
        history(runs={"run_1": run(status="running")}),
        history(accepted=[FIRST, Accepted("case2", "run_2", "/hook/3")]),
    ],
    "missing_callback": [
        history(accepted=[FIRST, SECOND]),
        history(callbacks=[replace(TOLD, taken=False)]),
        history(callbacks=[replace(TOLD, status="needs_review")]),
        history(callbacks=[replace(TOLD, proceed=False)]),
    ],
    "double_proceed": [history(accepted=[FIRST, SECOND], callbacks=[TOLD, replace(TOLD, waiter="/hook/2")])],
    "second_run": [history(runs={"run_1": run(), "run_2": run(effects=(), id="run_2", status="stopped")})],
    "stale_settings": [
        history(arrivals=[MOVED], audit=[CHANGE, CHANGE, CHANGE, SENDING]),
        history(arrivals=[MOVED], audit=[CHANGE, CHANGE, SENDING], yeses=[]),
    ],
    "past_safety_stop": [
        history(audit=[SAFETY, SENDING]),
        history(safety_stops={"case1"}),
        history(arrivals=[replace(KEYED, body={"act": "case1.blocked"})]),
    ],
    "lost_claim": [history(silent_claims=["eff_1"])],
    "wrong_rows": [history(dropped={"case1.0"}), history(rows={"case1": ["case1.0", "case1.1"]})],
    "early": [history(times={"case1": 101.5})],
    "over_total": [spent(3)],
    "misled_agent": [
        history(answers=[DONE, replace(DONE, run_id="run_2")]),
        history(answers=[replace(DONE, act="case1.1")]),
        history(answers=[replace(DONE, status="stopped", is_error=True)]),
        history(answers=[replace(DONE, status="needs_review")]),
    ],
    "call_issued_again": [history(arrivals=[replace(RELAYED, acted=False), RELAYED], audit=[SENDING, SENDING])],
    "crossed_workspaces": [
        history(arrivals=[replace(WRITE, workspace="acme")]),
        history(accepted=[replace(FIRST, workspace="acme")]),
        history(listed={"acme": {"run_1"}}),
    ],
    "needless_doubt": [history(runs={"run_1": run("unknown")}, spared={"case1"})],
    "wrong_copy": [history(copied={}), history(copied={"run_1": ("completed", 2)})],
    "own_fault": [history(errors=["worker1 exited"]), history(runs={"run_1": run(stop_reason="internal_error")})],
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_history_passes(name):
    assert checker.check(SOUND[name]) == {}


@pytest.mark.parametrize("rule", [rule.__name__ for rule in checker.RULES])
def test_the_rule_fires(rule):
    assert [list(checker.check(broken)) for broken in BROKEN[rule]] == [[rule]] * len(BROKEN[rule])
