"""Erasing a run, together with its retries and its undo, which hold copies of what it said.

This marks a run as erased. Every commit of such a run then stores only what blanking.py keeps, so a report or a repeat
that comes late brings nothing back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec import structs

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
Doubt = Callable[[Run], Why | None]  # whether a run is to be left as it is


@dataclass(frozen=True)
class Family:
    """A run with its retries and its undo. Either all of them are erased or none is, so that none is lost track of."""

    runs: list[Run]
    left: dict[str, Why]

    @property
    def to_erase(self) -> list[Run]:
        return [] if self.left else [run for run in self.runs if not run.erased_at]


def family_of(first: Run, find: Callable[[str], Run | None], obstacle: Doubt) -> Family:
    runs, seen = [first], {first.id}
    for run in runs:
        others = {run_id for run_id in (run.spec.parent_id, run.retried_as, run.undone_by) if run_id} - seen
        runs += filter(None, map(find, sorted(others)))
        seen |= others
    blocked = {run.id: why for run in runs if (why := obstacle(run))}
    held_up: dict[str, Why] = {run.id: "related" for run in runs if blocked and not run.erased_at}
    return Family(runs, held_up | blocked)


def obstacle(run: Run) -> Why | None:
    if not run.settled:
        return "unsettled"
    if run.status == "needs_review" or indexes.is_failed_undo(run):
        return "needs_review"
    return None if retention.closed_at(run) else "delivering"


def no_doubt(run: Run) -> None:
    return None


def is_someone_else(subject: str, workspace: str, run: Run) -> Why | None:
    """Of a run that is listed under this subject. An erasure cannot be taken back, so a near miss is only reported."""
    if (run.spec.workspace or "") != workspace:
        return "other_workspace"
    own = indexes.spelled(run.spec.subject or subject)
    is_an_id = "@" not in own and " " not in own
    return "other_spelling" if is_an_id and own != indexes.spelled(subject) else None


def is_shared(subject: str | None, copy: Run) -> Why | None:
    """Of a run that quotes one with this subject. It goes with that run unless it has more to tell."""
    if own := copy.spec.subject:
        return None if subject and indexes.spelled(own) == indexes.spelled(subject) else "shared"
    return "shared" if len(copy.effects) > 1 or copy.spec.agent else None


def erase(run: Run, by: str, world: World) -> None:
    """Its keys stay taken, known by their hashes alone."""
    run.spec = structs.replace(run.spec, key_record=start.record_name(run.spec))
    for effect in run.effects:
        if effect.business_key:
            held = world.read(effect.business_key) or {}
            holds = held.get("effect_id") == effect.id
            tool = (holds and held.get("tool")) or dedupe.known_tool(run, effect, world)
            effect.erased_key = ErasedKey(arguments=jsontext.digest(effect.arguments), tool=tool)
            if holds:
                ledger.publish_key(effect, world)
    run.erased_at = world.now
    run.log("run.erased", by=by)
