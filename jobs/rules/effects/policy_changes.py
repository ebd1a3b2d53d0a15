"""An approval follows its tool's policy until the request is sent."""

from contextlib import suppress

from msgspec import structs

from approval import voting
from approval.approvers import kind_of
from approval.policy import quorum_fault
from approval.question import REOPENED
from approval.votes import Approval, Vote
from jobs.config import Setup
from jobs.encoding import Unfillable
from jobs.model import Effect, Run
from jobs.rules import ledger
from jobs.rules.effects import ask, outgoing
from jobs.rules.world import World
from jobs.vault import SetupChanged


def follow(run: Run, effect: Effect, world: World) -> None:
    """Someone removed loses their vote, someone added is asked, and a yes that is no longer enough is reopened."""
    approval, setup = effect.approval, world.setup
    if approval is None or approval.state_at(world.now) not in ("pending", "approved"):
        return
    if run.spec.together and approval.state == "approved":  # each of its effects is judged in its turn
        return
    if approval.shown.fingerprint is None:
        with suppress(Unfillable):
            outgoing.was_shown(run, effect, outgoing.shown(run, effect, setup), setup)
    wanted = _under(setup, run, effect, approval)
    if wanted == approval:
        return
    effect.approval, wanted.amended = wanted, approval.amended + 1
    facts = {"effect_id": effect.id, "approval_id": wanted.id}
    lost = [vote.name for vote in approval.votes if all(kept.name != vote.name for kept in wanted.votes)]
    added = [name for name in wanted.approvers if name not in approval.approvers]
    run.log("approval.amended", **facts, approvers=wanted.approvers, quorum=wanted.quorum, added=added, votes_lost=lost)

    enough = len(wanted.agreed) >= wanted.quorum
    if wanted.state == "pending" and enough:
        wanted.close("approved", world.now)
        run.log("approval.approved", **facts, digest=wanted.shown.digest, by=wanted.decided_by)
        if effect.state == "awaiting_approval":
            ledger.move(run, effect, "ready", world)
    elif wanted.state == "pending":
        ask.invite(run, effect, added, world)
    elif not enough and effect.doubtful:
        wanted.close("withdrawn", world.now)
        ledger.move(run, effect, "unknown", world, "an earlier try may have arrived, and its approvers have changed")
    elif not enough:
        wanted.because = REOPENED
        ask.open_for_votes(run, effect, wanted, world)
        ledger.move(run, effect, "awaiting_approval", world)


def is_enough(run: Run, effect: Effect, approval: Approval, setup: Setup) -> bool:
    """Whether the yes that was given would still do."""
    wanted = _under(setup, run, effect, approval)
    return len(wanted.agreed) >= wanted.quorum


def still_names(approver: str, run: Run, effect: Effect, setup: Setup) -> bool:
    """For a page, which may be opened before any worker has seen the new settings."""
    assert effect.approval is not None
    if effect.approval.state == "pending":
        with suppress(SetupChanged):
            return approver in ask.approvers_of(run, effect, setup)
    return approver in effect.approval.approvers


def _under(setup: Setup, run: Run, effect: Effect, approval: Approval) -> Approval:
    policy, approvers = ask.policy_of(run, effect, setup), ask.approvers_of(run, effect, setup)
    # The higher quorum holds, unless nobody would be asked today, or too few people are left to reach the old one.
    quorum = max(approval.quorum, policy.quorum) if ask.reason_to_ask(run, effect, setup) else approval.quorum
    if quorum_fault(quorum, approvers):
        quorum = min(quorum, policy.quorum)
    wanted = structs.replace(approval, approvers=approvers, quorum=quorum, editable=policy.editable)
    # A vote does not say in which Slack channel it was cast.
    room_closed = any(kind_of(name) == "slack_channel" for name in set(approval.approvers) - set(approvers))

    def stands(vote: Vote) -> bool:
        if vote.name.startswith("key:"):
            return setup.grant(vote.name.removeprefix("key:")).has("approve")
        return voting.admits(wanted, vote) and (vote.name in approvers or not room_closed)

    wanted.votes = [
        structs.replace(vote, counted=voting.counts(wanted, vote)) for vote in approval.votes if stands(vote)
    ]
    return wanted
