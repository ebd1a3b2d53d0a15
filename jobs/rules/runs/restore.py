"""A run that is brought back from a backup."""

from contextlib import suppress

from approval.question import RESTORED
from jobs import templating
from jobs.encoding import Unfillable
from jobs.model import Attempt, Effect, Run, Stop
from jobs.rules import ledger, lifecycle, tallies
from jobs.rules.agent import steps
from jobs.rules.effects import ask
from jobs.rules.reports import next_actions
from jobs.rules.runs import start
from jobs.rules.world import World
from jobs.vault import SetupChanged

_RESTORED = "it was restored from a backup, and may have been sent after that was taken"
_STOP = Stop(
    reason="outcome_unknown", detail="This run was restored from a backup, and may have done more after that was taken."
)


def bring_back(run: Run, world: World) -> None:
    """Nobody knows what happened after the backup was taken, so whatever could still have moved is in doubt."""
    if not run.retried_as:
        start.record_key(run, world)
    for response_id in run.responses:
        world.write(steps.record_name(response_id), {"run_id": run.id})
    for effect in run.having("applied", *ledger.OPEN):
        ledger.publish_key(effect, world)
    for effect in run.effects:
        tallies.bring_back(effect, world)
    for message in run.messages:
        message.attempts += message.state == "pending"  # it may have arrived since, so `proceed` must not move on
    only_reads = run.spec.kind == "effects" and all(effect.read_only for effect in run.effects)
    if run.retried_as or run.undone_by or run.erased_at or (only_reads and run.settled):
        return
    # A repeat of its request would have started it again, with nobody's word.
    if run.status == "stopped" and next_actions.starts_again(run):
        lifecycle.reopen(run, _STOP)
    run.restored = True
    if lifecycle.phase(run) != "finished" and (lifecycle.phase(run), run.status) != ("closed", "stopped"):
        _put_in_doubt(run, world)


def inherit_doubt(parent: Run, child: Run, world: World) -> Run:
    """The same retry or undo may have been made after the backup was taken."""
    if parent.restored:
        child.restored = True
        _put_in_doubt(child, world)
    return child


def _put_in_doubt(run: Run, world: World) -> None:
    run.running_since = None
    if run.spec.kind == "question":
        _ask_again(run, run.effects[0], world)
        return
    for effect in run.writes(*ledger.UNSENT, "sending", *(("failed", "not_sent") if run.stop else ())):
        _hold_key(run, effect, world)
        if not effect.doubtful:
            effect.attempts = [*effect.attempts, Attempt(at=world.now, assumed=True)]
        effect.amend_attempt(len(effect.attempts), outcome="unknown")
        effect.probes_left = 0
        if effect.approval:
            effect.approval.restored = effect.approval.state != "approved"
        ledger.move(run, effect, "unknown", world, _RESTORED)
    lifecycle.halt(run, _STOP)


def _ask_again(run: Run, effect: Effect, world: World) -> None:
    if (approval := effect.approval) and effect.state in ledger.UNSENT:
        approval.votes, approval.because, approval.restored = [], RESTORED, True
        approval.amended += 1
        ask.open_for_votes(run, effect, approval, world)
        if effect.state != "awaiting_approval":
            ledger.move(run, effect, "awaiting_approval", world)


def _hold_key(run: Run, effect: Effect, world: World) -> None:
    """An effect that held no key may have been sent too, so other runs with its business key must wait for it."""
    with suppress(SetupChanged, Unfillable):
        if effect.business_key is None and (template := world.setup.tool(run, effect).dedupe_key):
            effect.business_key = ledger.key_name(run, effect, templating.fill_key(template, effect.arguments))
    if effect.business_key and world.read(effect.business_key) is None:
        ledger.publish_key(effect, world)
