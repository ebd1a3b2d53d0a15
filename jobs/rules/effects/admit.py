"""Whether an effect may go, under today's settings. It is asked when the effect's turn comes, and again at the gate."""

from approval import schemas
from approval.votes import Shown
from jobs.encoding import Unfillable
from jobs.model import Effect, Run
from jobs.rules import ledger, tallies
from jobs.rules.effects import ask, dedupe, outgoing, policy_changes, together
from jobs.rules.world import World
from jobs.vault import SetupChanged


def admit(run: Run, effect: Effect, world: World) -> None:
    """Move a planned effect on, unless it must wait for an equal one to be decided."""
    if vetted(run, effect, world):
        ledger.move(run, effect, "ready", world)


def vetted(run: Run, effect: Effect, world: World) -> Shown | None:
    """The request, if nothing stands in its way. Otherwise the effect has been moved to where it waits or ends."""
    try:
        fit_tool(run, effect, world)
        if not effect.doubtful and not (dedupe.is_new(run, effect, world) and dedupe.takes_key(run, effect, world)):
            if effect.state == "ready":
                ledger.move(run, effect, "planned", world, effect.detail)
            return None
        request = outgoing.shown(run, effect, world.setup)
    except Unfillable as error:
        give_up(run, effect, error, world)
        return None
    if effect.doubtful and not _may_resend(run, effect, request, world):
        return None
    effect.destination = request.destination
    if not effect.undoes:
        tallies.count(run, effect, ask.policy_of(run, effect, world.setup).totals, world)
    if run.spec.together:
        return request if together.cleared(run, effect, request, world) else None
    policy_changes.follow(run, effect, world)
    return request if effect.state != "unknown" and ask.cleared(run, effect, request, world) else None


def give_up(run: Run, effect: Effect, error: Unfillable, world: World) -> None:
    ledger.move(run, effect, "not_sent", world, f"its request could not be built ({error})", "effect_failed")


def recount_lookups(run: Run, world: World) -> None:
    """For a run that stops short of the gate: a lookup whose tool has become a write was tried as a write."""
    for effect in run.having(*ledger.UNSENT):
        if effect.read_only and effect.attempts and (tool := world.setup.find_tool(run, effect)):
            effect.read_only = tool.read_only


def fit_tool(run: Run, effect: Effect, world: World) -> None:
    """What was checked when the effect was planned. Only a configured tool can have changed since."""
    if run.spec.kind == "question" or effect.inline is not None or effect.undoes:
        return
    tool, key = world.setup.tool(run, effect), run.spec.key_name
    if not world.setup.may_use(key, effect.tool):
        raise SetupChanged(f"The key '{key}' may no longer use {effect.tool}. Add it to that key's tools.")
    effect.read_only &= tool.read_only  # a write never becomes a lookup
    if fault := schemas.fault(effect.arguments, tool.parameters):
        raise Unfillable(fault)


def _may_resend(run: Run, effect: Effect, request: Shown, world: World) -> bool:
    """Only the same request, to a receiver that deduplicated then and still does, while it remembers the key."""
    tool, tries = world.setup.tool(run, effect), [attempt for attempt in effect.attempts if not attempt.cleared]
    if not (outgoing.was_tried(effect, request) and effect.receiver_dedupes and tool.receiver_dedupes):
        ledger.move(run, effect, "unknown", world, "an earlier try may have arrived, and the tool has changed since")
    elif world.now > min(effect.retry_until or 0, tries[0].at + tool.retry_for):
        ledger.move(run, effect, "unknown", world, effect.detail)
    return effect.state != "unknown"
