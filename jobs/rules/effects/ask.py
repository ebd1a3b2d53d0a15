"""Whether an effect has the yes it needs, and putting the question when it has not."""

from functools import partial

from approval.policy import ALWAYS, DEFAULT_EXPIRY, Policy
from approval.question import CHANGED, RESTORED
from approval.totals import Reached
from approval.votes import Approval, Shown
from connectors.common.text import spoken_span
from jobs.config import Setup
from jobs.model import Effect, Message, Run
from jobs.rules import ledger, lifecycle, tallies
from jobs.rules.effects import outgoing
from jobs.rules.world import World


def policy_of(run: Run, effect: Effect, setup: Setup) -> Policy:
    return ALWAYS if run.spec.kind == "question" else setup.tool(run, effect).policy


def patience(run: Run, policy: Policy) -> float:
    """A caller may shorten a tool's own time limit, never lengthen it."""
    return min(filter(None, [policy.expires_in, run.spec.expires_in]), default=DEFAULT_EXPIRY)


def approvers_of(run: Run, effect: Effect, setup: Setup) -> list[str]:
    """Those whom the request named count for as long as its key may name them."""

    space = setup.of(run)

    def allowed(named: list[str]) -> list[str]:
        return [approver for approver in named if setup.may_name(space, run.spec.key_name, approver)]

    own = policy_of(run, effect, setup).approvers
    own = own if effect.inline is None else allowed(own)
    return list(dict.fromkeys(map(space.approver, own or allowed(run.spec.approvers) or space.approvers)))


def reason_to_ask(run: Run, effect: Effect, setup: Setup) -> str | None:
    if run.spec.kind == "question":
        return "the workflow asked for approval"
    if run.spec.agent and any(done.tool == effect.tool for done in run.earlier):
        return "an earlier try of this run already used this tool"
    if effect.revises:
        return "changes were asked for, and this is the new draft"
    # Which call is the new draft is only a guess, so none slips under a threshold.
    if any(old.tool == effect.tool and (old.turn or 0) < (effect.turn or 0) for old in run.sent_back()):
        return "changes were asked for to an earlier use of this tool"
    by_policy = policy_of(run, effect, setup).reason_to_ask(effect.arguments, partial(tallies.reached, run, effect))
    return by_policy or ("the workflow asked for approval" if effect.must_ask else None)


def total_behind(run: Run, effect: Effect, because: str, setup: Setup) -> Reached | None:
    total = next((total for total in policy_of(run, effect, setup).totals if str(total) == because), None)
    return tallies.reached(run, effect, total) if total else None


def cleared(run: Run, effect: Effect, request: Shown, world: World) -> bool:
    """True if exactly this request may be sent. Otherwise people are asked, or asked again."""
    approval = effect.approval
    changed = approval is not None and not outgoing.was_shown(run, effect, request, world.setup)
    if approval and approval.state == "approved" and not changed:
        return True
    because = reason_to_ask(run, effect, world.setup)
    if approval is None and because is None:
        return True
    if effect.doubtful:
        ledger.move(run, effect, "unknown", world, "an earlier try may have arrived, and the tool has changed since")
        return False
    if changed or (approval and approval.shown.headers):
        request = outgoing.shown(run, effect, world.setup, with_headers=True)
    if changed or approval is None or approval.state != "pending":
        put(run, effect, request, CHANGED if changed else because or "", world)
    elif approval.reached:  # an edit may have changed it
        approval.reached = total_behind(run, effect, approval.because, world.setup)
    if effect.state != "awaiting_approval":
        ledger.move(run, effect, "awaiting_approval", world)
    return False


def put(run: Run, effect: Effect, request: Shown, because: str, world: World) -> None:
    policy, before = policy_of(run, effect, world.setup), effect.approval
    restored = run.restored or bool(before and before.restored and before.state != "approved")
    effect.approval = approval = Approval(
        id=effect.id.replace("eff_", "apr_", 1),
        shown=request,
        because=RESTORED if restored and because != CHANGED else because,
        reached=total_behind(run, effect, because, world.setup),
        approvers=approvers_of(run, effect, world.setup),
        quorum=policy.quorum,
        editable=policy.editable,
        asked_at=world.now,
        expires_at=world.now,
        revision=before.revision + 1 if before else 0,
        edited_by=before.edited_by if before else None,
        restored=restored,
    )
    open_for_votes(run, effect, approval, world)


def open_for_votes(run: Run, effect: Effect, approval: Approval, world: World) -> None:
    """Start the approval's clocks, and invite all who have not agreed to it."""
    policy = policy_of(run, effect, world.setup)
    approval.state, approval.asked_at, approval.decided_at = "pending", world.now, None
    approval.expires_at = world.now + patience(run, policy)
    approval.remind_at = policy.remind_after and world.now + policy.remind_after
    lifecycle.begin(run)
    asked = [name for name in approval.approvers if name not in approval.agreed]
    facts = {
        "because": approval.because,
        "approvers": asked,
        "quorum": approval.quorum,
        "digest": approval.shown.digest,
    }
    run.log("approval.requested", effect_id=effect.id, approval_id=approval.id, **facts)
    invite(run, effect, asked, world)


def invite(run: Run, effect: Effect, approvers: list[str], world: World, *, again: bool = False) -> None:
    # A message is worded when it goes, so one that has not been tried yet will say the same as a new one.
    untried = {
        m.to for m in run.messages if m.effect_id == effect.id and m.state == "pending" and not (m.attempts or m.ref)
    }
    for approver in world.setup.of(run).channels.reachable([name for name in approvers if name not in untried]):
        run.messages.append(
            Message(kind="remind" if again else "ask", to=approver, effect_id=effect.id, queued_at=world.now)
        )


def invite_untold(run: Run, effect: Effect, world: World) -> None:
    """Those whose channel had not been set up when the question was put."""
    if (approval := effect.approval) and approval.state == "pending":
        told = {message.to for message in run.messages if message.effect_id == effect.id}
        untold = [name for name in approval.approvers if name not in told and approval.awaits(name, world.now)]
        invite(run, effect, untold, world)


def watch_clocks(run: Run, world: World) -> None:
    for effect in run.having("awaiting_approval"):
        approval = effect.approval
        assert approval is not None
        if world.now >= approval.expires_at:
            approval.close("expired", world.now)
            run.log("approval.expired", effect_id=effect.id, approval_id=approval.id)
            agreed = len(approval.agreed)
            lack = f"only {agreed} of the {approval.quorum} people needed approved it" if agreed else "nobody decided"
            detail = f"{lack} within {spoken_span(approval.expires_at - approval.asked_at)}"
            ledger.move(run, effect, "not_sent", world, detail, "approval_expired")
        elif approval.remind_at and world.now >= approval.remind_at:
            approval.remind_at = None
            run.log("approval.reminded", effect_id=effect.id, approval_id=approval.id)
            invite(run, effect, [name for name in approval.approvers if name not in approval.agreed], world, again=True)
