"""Erasing a run, together with its retries and its undo, which hold copies of what it said.

This marks a run as erased. Every commit of such a run then stores only what blanking.py keeps, so a report or a repeat
that comes late brings nothing back.
"""

from typing import Literal

from connectors.common import jsontext
from jobs.model import ErasedKey, Run
from jobs.rules import indexes, ledger
from jobs.rules.effects import dedupe
from jobs.rules.runs import retention, start
from jobs.rules.world import World

Why = Literal[
    "unsettled",  # it is still going
    "needs_review",  # a person needs what it says to repair it
    "delivering",  # its result or a notice has yet to arrive
    "related",  # a retry or an undo that belongs to it is in one of those states
    "other_workspace",  # the same subject may be someone else there
    "other_spelling",  # its subject differs in upper and lower case, and so may be someone else's id
    "shared",  # it repeats an erased action, but is also about something or someone else
]


def obstacle(run: Run) -> Why | None:
    if not run.settled:
        return "unsettled"
    if run.status == "needs_review" or indexes.is_failed_undo(run):
        return "needs_review"
    return None if retention.closed_at(run) else "delivering"


def mismatch(run: Run, subject: str, workspace: str) -> Why | None:
    """Of a run that is listed under this subject. An erasure cannot be taken back, so a near miss is only reported."""
    if (run.spec.workspace or "") != workspace:
        return "other_workspace"
    own = indexes.spelled(run.spec.subject or subject)
    is_an_id = "@" not in own and " " not in own
    return "other_spelling" if is_an_id and own != indexes.spelled(subject) else None


def is_shared(copy: Run, subject: str | None) -> bool:
    """Of a run that quotes one with this subject. It goes with that run unless it has more to tell."""
    own = copy.spec.subject
    if own and subject:
        return indexes.subject(own) != indexes.subject(subject)
    return len(copy.effects) > 1 or copy.spec.agent is not None


def relatives(run: Run) -> list[str]:
    return [run_id for run_id in (run.spec.parent_id, run.retried_as, run.undone_by) if run_id]


def mark(run: Run, by: str, now: float) -> None:
    run.erased_at = now
    run.log("run.erased", by=by)


def erase(run: Run, by: str, world: World) -> None:
    """It must have no obstacle. Its keys stay taken, known by their hashes alone."""
    run.spec = run.spec.model_copy(update={"key_record": start.record_name(run.spec)})
    for effect in run.effects:
        if effect.business_key:
            held = world.read(effect.business_key) or {}
            holds = held.get("effect_id") == effect.id
            tool = (holds and held.get("tool")) or dedupe.known_tool(run, effect, world)
            effect.erased_key = ErasedKey(arguments=jsontext.digest(effect.arguments), tool=tool)
            if holds:
                ledger.publish_key(effect, world)
    mark(run, by, world.now)
