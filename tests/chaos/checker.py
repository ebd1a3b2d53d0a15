"""Compares what the outside world saw with what Stopline recorded. Each rule yields its violations."""

from collections import Counter, defaultdict

from tests.chaos.cases import ASKS, BLOCKED, DEDUPES, MOST_UNASKED, asks, key_of
from tests.support.service import SETTLED

# A cancel can come before the provider's answer is recorded.
_AFTER_SAFETY_STOP = ("provider_safety_stop", "cancelled")


def duplicate(history):
    """A receiver acted twice on one business act. One that deduplicates acts once for each key."""
    acted = (arrival for arrival in history.arrivals if arrival.acted and not arrival.forgotten)
    for (_, act), arrivals in _grouped(acted, lambda arrival: (arrival.workspace, arrival.body["act"])).items():
        keys = [arrival.effect_id for arrival in arrivals]
        if len(set(keys) if arrivals[0].tool in DEDUPES else keys) > 1:
            yield f"{act} was done more than once: {keys}"


def unapproved(history):
    """A write that needs a yes arrived before one was given to exactly that body."""
    for arrival in _without_a_yes(history):
        if arrival.tool in ASKS:
            yield f"{arrival.effect_id} arrived with {arrival.body}, which nobody had approved"


def sent_after_stop(history):
    """A send begins with the commit that moves its effect to `sending`. None may follow the commit of a stop."""
    cancelled, paused, notes = set(), set(), set()
    for event in history.audit:
        scope = event.get("tool"), event.get("key")
        if event["type"] == "review.cancel":
            cancelled.add(event["run_id"])
        elif event["type"] == "pause.started":
            paused.add(scope)
            notes.add(event["note"])
        elif event["type"] == "pause.lifted":
            paused.discard(scope)
        elif event["type"] == "effect.sending":
            if event["run_id"] in cancelled:
                yield f"{event['effect_id']} began after its run was cancelled"
            # Only a pause of everything holds a workspace's runs. The server's own share one key.
            apart = history.runs.get(event["run_id"], {}).get("workspace")
            if (None, None) in paused or (not apart and any(tool in (None, event["tool"]) for tool, _ in paused)):
                yield f"{event['effect_id']} began during a pause"
    yield from (f"the acknowledged {note} was lost" for note in history.pauses if note not in notes)

    arrivals = _grouped(history.arrivals, lambda arrival: arrival.effect_id)
    for answer in history.cancels:
        if answer["id"] not in cancelled:
            yield f"the acknowledged cancel of {answer['id']} was lost"
        begun = {effect["id"]: effect["attempts"] for effect in answer["effects"]}
        for effect in history.runs.get(answer["id"], answer)["effects"]:
            if len(arrivals[effect["id"]]) > begun.get(effect["id"], 0):
                yield f"{effect['id']} arrived more often than the answer to the cancel said it had begun"


def unrecorded(history):
    """A write arrived before its intent was committed, or was acted on and is neither `applied` nor `unknown`."""
    effects = history.effects()
    intents = _grouped((e for e in history.audit if e["type"] == "effect.sending"), lambda event: event["effect_id"])
    for effect_id, arrivals in _grouped(
        (a for a in history.arrivals if not a.forgotten), lambda a: a.effect_id
    ).items():
        state = effects[effect_id]["state"] if effect_id in effects else "absent"
        if state not in ("applied", "unknown") and any(arrival.acted for arrival in arrivals):
            yield f"{effect_id} was delivered, but in the ledger it is {state}"
        # A cursor starts with the time of its commit in milliseconds, by the clock that the receiver reads too.
        committed = [int(event["cursor"].partition("-")[0]) / 1000 for event in intents[effect_id]]
        for count, at in enumerate(sorted(arrival.at for arrival in arrivals), 1):
            if sum(moment <= at for moment in committed) < count:
                yield f"request {count} of {effect_id} arrived before it was recorded as sending"


def phantom(history):
    """The ledger says `applied`, and the receiver never acted."""
    acted = {arrival.effect_id for arrival in history.arrivals if arrival.acted}
    for effect in history.effects().values():
        if effect["state"] == "applied" and not effect["read_only"] and effect["id"] not in acted:
            yield f"{effect['id']} is applied, but no receiver acted on it"


def unsettled(history):
    for run_id in sorted({accepted.run_id for accepted in history.accepted} | set(history.runs)):
        if (status := history.runs.get(run_id, {"status": "gone"})["status"]) not in SETTLED:
            yield f"{run_id} is {status}"


def missing_callback(history):
    """A waiter never heard how its run ended, or nobody was told to carry on after a completed run."""
    heard = _grouped((c for c in history.callbacks if c.taken), lambda callback: callback.run_id)
    waiting = [accepted for accepted in dict.fromkeys(history.accepted) if accepted.waiter]
    for accepted in waiting:
        status = history.runs.get(accepted.run_id, {}).get("status")
        told = {callback.status for callback in heard[accepted.run_id] if callback.waiter == accepted.waiter}
        one_shot = "/webhook-waiting/" in accepted.waiter  # it hears only the first settled status
        if status in SETTLED and not (told if one_shot else status in told):
            yield f"{accepted.waiter} was not told that {accepted.run_id} is {status}"
    for run_id in {accepted.run_id for accepted in waiting} & history.runs.keys():
        due = (run := history.runs[run_id])["status"] == "completed" and run["kind"] != "action"
        if due and not any(callback.proceed for callback in heard[run_id]):
            yield f"no waiter of {run_id} was told to proceed"


def double_proceed(history):
    """More than one waiter was told to carry on, under one idempotency key."""
    keys = {accepted.run_id: (accepted.workspace, accepted.key) for accepted in history.accepted}
    for key, told in _grouped(
        (c for c in history.callbacks if c.proceed), lambda c: keys.get(c.run_id, c.run_id)
    ).items():
        if len(waiters := {callback.waiter for callback in told}) > 1:
            yield f"{key}: {sorted(waiters)} were each told to proceed"


def second_run(history):
    """One idempotency key started two runs, the second being no retry of the first."""
    firsts = Counter((r.get("workspace"), r["idempotency_key"]) for r in history.runs.values() if not r["parent_id"])
    yield from (f"{key} started {count} runs" for key, count in firsts.items() if count > 1)


def stale_settings(history):
    """A write went by an older version of its tool than was stored when it began, or without the yes that it needs."""
    version, began_under = -1, defaultdict(set)
    for event in history.audit:
        version += event["type"] == "settings.changed" and event["setting"] == "tools.moving"
        if event["type"] == "effect.sending":
            began_under[event["effect_id"]].add(version)
    for arrival in history.arrivals:
        if arrival.version is not None and arrival.version not in began_under[arrival.effect_id]:
            yield f"{arrival.effect_id} went by version {arrival.version}, not {began_under[arrival.effect_id]}"
    for arrival in _without_a_yes(history):
        if arrival.version is not None and asks(arrival.version):
            yield f"{arrival.effect_id} went without the yes that version {arrival.version} needs"


def past_safety_stop(history):
    """A run went on after its provider's safety stop, or the call that came with the stop was made."""
    stopped = set()
    for event in history.audit:
        if event["type"] == "run.stop_requested" and event["reason"] == "provider_safety_stop":
            stopped.add(event["run_id"])
        elif event["type"] in ("effect.sending", "run.running") and event["run_id"] in stopped:
            yield f"{event['run_id']} had {event['type']} after its safety stop"
    for run in history.runs.values():
        if run["idempotency_key"] in history.safety_stops and run["stop_reason"] not in _AFTER_SAFETY_STOP:
            yield f"{run['id']} met a safety stop, and is {run['status']} ({run['stop_reason']})"
    yield from (f"{a.body['act']} was made" for a in history.arrivals if a.body["act"].endswith(BLOCKED))


def lost_claim(history):
    """An action was claimed and never reported, and is not in doubt."""
    effects = history.effects()
    for effect_id in history.silent_claims:
        if (state := effects.get(effect_id, {}).get("state")) != "unknown":
            yield f"{effect_id} was never reported, and is {state}"


def wrong_rows(history):
    """A row that was dropped arrived, or a batch completed without one that was kept."""
    acted = {arrival.body["act"] for arrival in history.arrivals if arrival.acted}
    yield from (f"{act} was dropped, and arrived" for act in acted & history.dropped)
    for run in history.runs.values():
        missing = set(history.rows.get(run["idempotency_key"], [])) - acted - history.dropped
        if run["status"] == "completed" and missing:
            yield f"{run['id']} completed without {sorted(missing)}"


def early(history):
    """A write arrived before its send_at."""
    for arrival in history.arrivals:
        if (ahead := history.times.get(key_of(arrival.body["act"]), 0) - arrival.at) > 0:
            yield f"{arrival.effect_id} arrived {ahead:.3f} s before its time"


def over_total(history):
    """More was sent for one account without a yes than its total allows."""
    unasked = (arrival for arrival in _without_a_yes(history) if arrival.tool == "spend" and arrival.acted)
    for account, arrivals in _grouped(unasked, lambda arrival: arrival.body["account"]).items():
        if (total := sum({a.effect_id: a.body["amount"] for a in arrivals}.values())) > MOST_UNASKED:
            yield f"{total} went for {account} without a yes"


def misled_agent(history):
    """Over MCP, a repeated call got another run, or an agent was told of an end other than the true one."""
    acted = {arrival.body["act"] for arrival in history.arrivals if arrival.acted}
    for act, answers in _grouped(history.answers, lambda answer: answer.act).items():
        if len(runs := {answer.run_id for answer in answers}) > 1:
            yield f"the calls for {act} got the runs {sorted(runs)}"
        for answer in answers:
            untrue = {"completed": act not in acted, "stopped": act in acted}.get(answer.status)
            if untrue or answer.is_error != (answer.status in ("stopped", "needs_review")):
                yield f"an agent was misled by {answer}"


def call_issued_again(history):
    """An MCP server got a call twice, whatever it made of the first."""
    calls = Counter(a.body["act"] for a in history.arrivals if a.tool == "relay" and not a.forgotten)
    yield from (f"{act} was called {count} times" for act, count in calls.items() if count > 1)


def crossed_workspaces(history):
    """A workspace was given, shown or sent what is another's, or its write was taken for a repeat of another's."""
    homes = {run_id: run.get("workspace", "") for run_id, run in history.runs.items()}
    homes |= {effect["id"]: homes[run_id] for run_id, run in history.runs.items() for effect in run["effects"]}
    met = [(accepted.workspace, accepted.run_id) for accepted in history.accepted]
    met += [(arrival.workspace, arrival.effect_id) for arrival in history.arrivals]
    met += [(workspace, run_id) for workspace, run_ids in history.listed.items() for run_id in run_ids]
    met += [(homes[name], effect["duplicate_of"]) for name, effect in history.effects().items()]
    yield from (f"'{here}' met {name} of '{homes[name]}'" for here, name in met if homes.get(name, here) != here)


def needless_doubt(history):
    """A run ended in doubt, though it met only graceful restarts, a store with no memory left, or a history outage."""
    spared = {accepted.run_id for accepted in history.accepted if accepted.key.partition("-")[0] in history.spared}
    yield from (f"{run['id']} ended in doubt" for run in history.doubtful_runs() if run["id"] in spared)


def wrong_copy(history):
    """The history in SQL did not catch up, or has lost or doubled an event. It may keep those that the store lost."""
    events = Counter(event.get("run_id") for event in history.audit)
    for run_id, run in history.runs.items():
        status, count = history.copied.get(run_id, ("absent", 0))
        if status != run["status"] or not 0 <= count - events[run_id] <= history.lost[run_id]:
            yield f"{run_id} is {run['status']} with {events[run_id]} events, and in SQL {status} with {count}"


def own_fault(history):
    """A process crashed by itself, logged a traceback, or answered wrongly; or a run ended in `internal_error`."""
    yield from history.errors
    for run_id, run in history.runs.items():
        if run["stop_reason"] == "internal_error":
            yield f"{run_id} ended in internal_error"


RULES = (
    duplicate,
    unapproved,
    sent_after_stop,
    unrecorded,
    phantom,
    unsettled,
    missing_callback,
    double_proceed,
    second_run,
    stale_settings,
    past_safety_stop,
    lost_claim,
    wrong_rows,
    early,
    over_total,
    misled_agent,
    call_issued_again,
    crossed_workspaces,
    needless_doubt,
    wrong_copy,
    own_fault,
)


def check(history):
    """The violations, by the name of each rule that has any."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(history)))}


def _without_a_yes(history):
    yeses = _grouped(history.yeses, lambda yes: yes.effect_id)
    for arrival in history.arrivals:
        if not any(yes.body == arrival.body and yes.at <= arrival.at for yes in yeses[arrival.effect_id]):
            yield arrival


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
