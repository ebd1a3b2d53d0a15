"""A run in plain words: why it stopped, what was done, what was not, and what to do next."""

import re
from collections import Counter
from datetime import UTC, tzinfo
from difflib import get_close_matches
from itertools import islice

from approval.fields import leaves
from approval.policy import quorum_fault
from connectors.common.text import counted, sentence, spoken_time
from connectors.mcp.answers import filled_in
from jobs.config import Setup
from jobs.model import Effect, EffectState, Run, Stop, StopReason
from jobs.rules import indexes, ledger, lifecycle
from jobs.rules.reports import next_actions
from jobs.tools import is_host

NOT_DONE = "Not done yet. Do not send this again."
_UNCLAIMED = (
    "It may go, and waits for a workflow to claim it. If none is waiting any more, trigger the workflow again for the "
    "same event."
)
_ENDED: tuple[EffectState, ...] = ("applied", "undone", "failed", "unknown", "not_sent", "duplicate")
_LOOKED_AT = 20  # of a long run's replies
_WAS_IN_DOUBT = "It stopped because a request was in doubt."
_RESTORED = "This is what a backup knew: the run may have been resumed or retried after that was taken."
_NOT_HEARD = {
    "pending": "has not arrived yet",
    "undelivered": "could not be delivered",
    "delivered": "was sent once, and may not have arrived",
}
_ADVICE: dict[StopReason, str] = {
    "approval_expired": "Retry the run to ask again.",
    "claim_expired": "Check that its workflow is switched on and can be called back.",
    "effect_failed": "Mend the cause, then retry the run.",
    "duplicate_conflict": "Look at the other run before you do anything more.",
    "model_refused": "Reword the task before you run it again.",
    "provider_safety_stop": "Check what was done; do not run it again unchanged.",
    "provider_unavailable": "Resume the run once the provider works again, or on another one.",
    "provider_error": "Mend the cause, then resume or retry the run.",
    "loop_detected": "Retry it with clearer instructions, or resume it if the repeats were intended.",
    "inconsistent_output": "Check that answer, then resume the run or retry it with clearer instructions.",
    "outcome_unknown": "That is settled now: resume the run to carry on, or cancel it to close the review.",
    "internal_error": "Then resume the run.",
}


def summarise(run: Run, setup: Setup, zone: tzinfo = UTC) -> str:
    if run.erased_at:
        ended = f"It {'stopped' if run.closed else 'needs review'} ({run.stop.reason})." if run.stop else "Done."
        erased = f"What was said in it was erased on {spoken_time(run.erased_at, zone)}, and it is not run again."
        parts = [ended, _tally(run), _left_standing(run), _sequel(run), erased]
    elif run.status == "awaiting_claim":
        parts = ["Not done yet.", _UNCLAIMED, *warnings(run, setup)]
    elif not run.settled:
        parts = [NOT_DONE, _progress(run, setup, zone), *warnings(run, setup), _tally(run)]
    elif run.stop is None:
        parts = ["Done.", _tally(run) or _without_writes(run, zone), _left_standing(run), _sequel(run)]
    else:
        quiet = "" if run.spec.kind == "question" or run.restored else "Nothing was sent."
        if run.spec.over_mcp and run.effects[0].read_only and run.stop.reason == "effect_failed":
            return f"{run.stop.detail} It was only a lookup, so it can be made again."
        caveat = _RESTORED if run.restored and run.stop.reason != "outcome_unknown" else ""
        parts = [
            _cause(run, run.stop),
            _tally(run) or quiet,
            caveat,
            _left_standing(run),
            _sequel(run) or _advice(run),
        ]
    return " ".join(filter(None, parts))


def rows_in_doubt(run: Run) -> str:
    doubts, total = run.having("unknown"), counted(len(run.effects), "row")
    return f"Stopline cannot tell whether {len(doubts):,} of {total} arrived. {first_of(doubts)}"


def first_of(rows: list[Effect]) -> str:
    return sentence(f"{'The first is row' if rows[1:] else 'It is row'} {rows[0].number}: {rows[0].detail}")


def _cause(run: Run, stop: Stop) -> str:
    """What was in doubt when it stopped may have been reconciled since."""
    if stop.reason != "outcome_unknown" or run.restored:
        return stop.detail
    if not run.has("unknown"):
        return _WAS_IN_DOUBT
    return rows_in_doubt(run) if run.spec.batch else stop.detail


def warnings(run: Run, setup: Setup) -> list[str]:
    """Why someone who should have been told has not been, or sees something else than was meant."""
    if (name := run.spec.workspace) and name not in setup.workspaces and not run.settled:
        return [f"Its workspace, {name}, is no longer in the settings. Put that back, or cancel the run."]
    found = []
    for effect in run.having("awaiting_approval"):
        approvers = effect.approval.approvers if effect.approval else []
        if not approvers:
            found.append("No approver is set, so nobody was told: decide it in the console or through the API.")
        for approver in approvers:
            if setting := setup.of(run).channels.missing(approver):
                found.append(f"{approver} was not told, because {setting} is not set: decide it in the console.")
        if ignored := [name for name in run.spec.approvers if name not in approvers]:
            found.append(
                f"The request named {', '.join(ignored)} as approvers, but they were not asked: "
                f"the approvers that are set for {effect.tool} come first."
            )
        found += _misspelt_in_display(run, effect)
        if effect.approval and (fault := quorum_fault(effect.approval.quorum, approvers)):
            found.append(f"It cannot be approved as the settings stand: {fault}.")
    for effect in run.writes("applied")[:_LOOKED_AT]:
        if names := filled_in(effect.response and effect.response.body):
            found.append(f"Zapier's own model filled in {', '.join(names)} for {effect.tool}. No approver saw that.")
    for message in run.messages:
        if indexes.is_troubled(message):
            what = "The callback" if message.kind == "callback" else f"The message to {message.to}"
            found.append(sentence(f"{what} {_NOT_HEARD[message.state]}: {message.error}"))
    return list(dict.fromkeys(found))


def _misspelt_in_display(run: Run, effect: Effect) -> list[str]:
    """A field may well be absent from one request, so only a near miss is worth a word."""
    if not (named := run.spec.display | effect.display):
        return []
    known = {".".join(p for p in path if isinstance(p, str)) for path, _ in islice(leaves(effect.arguments), 200)}
    plain = {name: re.sub(r"\.(\*|\d+)(?=\.|$)", "", name) for name in named}
    known = {name for name in known if len(name) <= 40}
    plain = dict(islice(((name, text) for name, text in plain.items() if len(text) <= 40), 20))
    near = {
        name: get_close_matches(text, known - {*plain.values()}, 1) for name, text in plain.items() if text not in known
    }
    return [
        f"display names '{name}', which is no field here. Did you mean '{like[0]}'?"
        for name, like in near.items()
        if like
    ]


def _progress(run: Run, setup: Setup, zone: tzinfo) -> str:
    if run.status == "awaiting_approval":
        waiting = run.having("awaiting_approval")
        names = [n for e in waiting if e.approval for n in e.approval.approvers if n not in e.approval.agreed]
        what = "" if run.spec.kind == "question" else f" {_names(waiting) if run.is_action else _requests(waiting)}"
        if run.spec.together:
            asked = [effect for lead in waiting for effect in run.asked_with(lead) if not effect.dropped]
            what = f" {counted(len(asked), 'row' if run.spec.batch else 'step')}"
        return f"It is waiting for {', '.join(dict.fromkeys(names)) or 'a person'} to approve{what}."
    if run.status == "scheduled" and run.send_at:
        return (
            f"It is scheduled for {spoken_time(run.send_at, setup.zone_of(run), weekday=True)}, and can be cancelled."
        )
    if run.status == "paused" and (held := run.first("ready")) and setup.awaits_acceptance(run, held):
        return f"The MCP server of {held.tool} has changed that tool. It carries on once an admin accepts the change."
    if run.status == "paused":
        return "It is paused, and carries on when the pause is lifted."
    if run.is_action and run.having("sending"):
        claimed = f"A workflow has claimed “{run.effects[0].tool}”, and has yet to report how it went."
        claimed += f" It has until {spoken_time(due, zone)}." if (due := run.effects[0].due_at) else ""
        return f"{run.stop.detail} {claimed}" if run.stop else claimed
    if run.stop:
        return f"{run.stop.detail} It stops once the action under way has landed."
    if run.spec.batch and (run.has("sending", "next") or run.has("ready")):
        left, row = len(run.having(*ledger.UNSENT, "sending")), run.first("ready")
        slow = f" Row {row.number} is held up: {row.detail}." if row and row.detail else ""
        return f"{left:,} of {counted(len(run.effects), 'row')} {'is' if left == 1 else 'are'} still to go.{slow}"
    if held_up := next((effect for effect in run.having("planned", "ready") if effect.detail), None):
        what = f"“{held_up.tool}”" if run.is_action else f"The request to {held_up.tool}"
        return sentence(f"{what} is held up: {held_up.detail}")
    return "Stopline is working on it."


def _tally(run: Run) -> str:
    if not (run.settled or run.earlier or run.has(*_ENDED)):
        return ""
    done = next_actions.done(run)
    handed_over = [effect for effect in done if effect.response and effect.response.handed_over]
    groups = [
        (
            [effect for effect in done if not (effect.response and effect.response.handed_over)],
            "{was} undone" if run.spec.kind == "undo" else "{was} done",
        ),
        (handed_over, "{was} handed over, with no word on how it went"),
        *(_not_done(run) if len(done) < len(run.effects) + len(run.earlier) else []),
    ]
    phrases: list[str] = []
    for effects, words in groups:
        if effects:
            count = f"{len(effects):,}" if phrases else counted(len(effects), "row" if run.spec.batch else "action")
            names = "" if run.spec.batch else f" ({_names(effects)})"
            phrases.append(f"{count} {words.format(was='was' if len(effects) == 1 else 'were')}{names}")
    return sentence(", ".join(phrases))


def _not_done(run: Run) -> list[tuple[list[Effect], str]]:
    redrafted, earlier = {effect.revises for effect in run.effects}, {effect.id for effect in run.earlier}
    return [
        (run.writes("unknown"), "may or may not have happened"),
        (run.writes("undone") + [effect for effect in run.earlier if effect.state == "undone"], "{was} undone"),
        (run.writes("failed"), "failed"),
        ([e for e in ledger.not_sent(run) if e.id not in redrafted and not e.dropped], "{was} not sent"),
        ([effect for effect in ledger.not_sent(run) if effect.dropped], "{was} dropped"),
        ([effect for effect in run.having("not_sent") if effect.id in redrafted], "{was} replaced by a new draft"),
        (
            [e for e in run.writes("duplicate") if e.duplicate_of not in earlier],
            "{was} skipped as already done",
        ),
    ]


def _without_writes(run: Run, zone: tzinfo) -> str:
    approval = run.effects[0].approval if run.spec.kind == "question" else None
    return approval.outcome(run.settled_at or 0, zone) if approval else "Nothing was changed."


def _left_standing(run: Run) -> str:
    stuck = ", ".join(dict.fromkeys(run.cannot_undo))
    return f"Stopline cannot undo {stuck}: take that back by hand." if stuck else ""


def _sequel(run: Run) -> str:
    if run.retried_as:
        return f"It was retried as {run.retried_as}."
    return run.undo_news or (f"An undo was started as {run.undone_by}." if run.undone_by else "")


def _advice(run: Run) -> str:
    assert run.stop is not None
    if run.spec.batch and len(run.having("unknown")) > 1:
        return "Find out from the receiver which happened, then reconcile them. Do not send them again before that."
    if run.having("unknown"):
        return "Find out from the receiver whether it happened, then reconcile it. Do not send it again before that."
    if run.stop.reason == "provider_safety_stop":
        return _ADVICE[run.stop.reason]
    if run.is_action and next_actions.starts_again(run):
        mend = _ADVICE["claim_expired"] if run.stop.reason == "claim_expired" else "Mend the cause."
        return f"{mend} The next trigger for the same event starts it again."
    if run.is_action and run.stop.reason == "outcome_unknown" and run.has("planned"):
        return "That is settled now. To have it done, resume the run and then trigger the workflow again."
    if run.spec.batch and run.stop.reason == "effect_failed":
        return "Mend the cause, then retry the run: only the rows that did not go are sent."
    if run.stop.limit:
        return f"{'Start it again' if run.closed else 'Resume it'} with a larger {run.stop.limit}, if it should go on."
    if not run.stop.resumable or (run.closed and run.stop.reason not in lifecycle.FINAL):
        all_done = not run.spec.agent and run.having("applied", "duplicate") == run.effects
        return "" if all_done else "Retry the run if it is still needed."
    return _ADVICE.get(run.stop.reason, "")


def _requests(effects: list[Effect]) -> str:
    """A host is where a request goes, not its name."""
    return f"the request to {_names(effects)}" if is_host(effects[0].tool) else _names(effects)


def _names(effects: list[Effect]) -> str:
    tally = Counter(effect.tool for effect in effects)
    return ", ".join(tool if count == 1 else f"{tool} ×{count}" for tool, count in tally.items())
