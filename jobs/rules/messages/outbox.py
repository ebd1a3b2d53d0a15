"""What people and workflows must be told, and in what order."""

import re
from contextlib import suppress
from copy import copy
from typing import Any

from approval.approvers import kind_of
from approval.votes import Approval
from connectors.common import jsontext, redact
from connectors.common.jsontext import Json
from jobs.config import Setup
from jobs.model import AT_REST, Lane, Message, Run, Status, Waiter
from jobs.rules import indexes
from jobs.rules.reports import callback_body
from jobs.rules.world import World

# How long other waiters are kept from hearing of completion while the first may yet turn out to be gone.
PROCEED_PATIENCE = 10
# A workflow that has heard of an action claims it well within this, unless it has broken down.
_CLAIM_PATIENCE = 60
_SETBACKS = ("effect_failed", "duplicate_conflict")
_ONE_SHOT = re.compile(r"/webhook-waiting/|/hooks/callback/")


def new_waiter(url: str, on: list[Status], context: Any, setup: Setup, key_name: str = "") -> Waiter:
    workspace = setup.grant(key_name).workspace or None
    return Waiter(
        id=jsontext.digest(url),
        url=setup.vault.seal(url),
        shown_url=redact.shown_url(url),
        on=on or list(AT_REST),
        one_shot=bool(_ONE_SHOT.search(url)),
        context=context,
        key_name=workspace and key_name,
        workspace=workspace,
    )


def waiter_of(run: Run, message: Message) -> Waiter:
    return next(waiter for waiter in run.waiters if waiter.id == message.to)


def add_waiter(run: Run, waiter: Waiter, world: World) -> None:
    if all(known.id != waiter.id for known in run.waiters):
        run.waiters.append(waiter)
        if run.told:
            _call_back(run, waiter, world)
    elif run.status == "awaiting_claim" and not waiter.one_shot:
        _offer_again(run, waiter, world)


def announce(run: Run, world: World) -> None:
    """The run has just come to a new status."""
    subscribed = {
        subscription.waiter.id: subscription.waiter
        for subscription in world.controls.subscriptions
        if run.status in subscription.waiter.on
        and subscription.workspace in (None, run.spec.workspace)
        and world.setup.may_read(subscription.key_name, run)
        and not run.spec.test
    }
    if subscribed:
        known = {waiter.id for waiter in run.waiters}
        run.waiters += [copy(waiter) for waiter in subscribed.values() if waiter.id not in known]
    for waiter in run.waiters:
        if not waiter.subscription or waiter.id in subscribed:
            _call_back(run, waiter, world)
    if run.status == "needs_review" or indexes.is_failed_undo(run):
        _notify(run, None, [], world)
    elif run.spec.batch and run.status == "stopped" and run.stop and run.stop.reason in _SETBACKS:
        for lead in [effect for effect in run.effects if effect.approval and effect.approval.agreed][-1:]:
            assert lead.approval is not None
            _notify(run, lead.id, _who_agreed(lead.approval), world)


def tell_of_change(run: Run, world: World) -> None:
    """This run was the first to find that an MCP server has changed its tool. Those that follow tell nobody."""
    _notify(run, None, [], world, "paused")


def tidy(run: Run, world: World) -> None:
    """Bring the messages in line with the run: drop questions that are closed, refresh Slack, assign `proceed`."""
    unclaimed = run.effects[:1] if run.effects and run.effects[0].cause == "claim_expired" else []
    for effect in [] if run.spec.batch else run.having("failed") + unclaimed:  # a batch has one notice, at its end
        approval, about = run.approval_of(effect), effect.asked.lead if effect.asked else effect.id
        noticed = any(message.kind == "notice" and message.effect_id == about for message in run.messages)
        if (approval or unclaimed) and not effect.read_only and not noticed:
            _notify(run, about, _who_agreed(approval) if approval else [], world)
    for message in run.messages:
        if message.kind in ("ask", "remind"):
            if message.ref is None and message.state == "pending" and not _is_awaited(run, message, world):
                message.state = "dropped"
            elif message.ref and message.state == "delivered" and message.face != face(run, message):
                requeue(message, world)
    if run.status == "completed" and not run.is_action:  # only a claim gives an action's
        # `proceed` moves on only from a waiter that provably never heard it.
        holder = _holder(run)
        if holder is None or (holder.state == "undelivered" and holder.attempts == holder.unheard):
            unheard = [m for m in _completions(run) if m.state == "pending" and m.attempts == m.unheard]
            run.proceeds = unheard[0].to if unheard else None


def face(run: Run, message: Message) -> str:
    """Changes whenever a message about this approval would read differently."""
    approval = run.known_effect(message.effect_id).approval
    assert approval is not None
    if message.to not in approval.approvers:
        return "reassigned"
    return f"{approval.state}:{approval.revision}:{len(approval.agreed)}" + "+" * approval.amended


def lane_of(message: Message) -> Lane:
    if message.kind == "callback":
        return "tell_again" if message.failures else "tell"
    return "ask_again" if message.failures else "ask"


def upcoming(run: Run, lane: Lane, world: World) -> list[tuple[float, int]]:
    """When each of the lane's next messages may go, and its place in the list. Each recipient's go in order."""
    holder = _holder(run) if len(run.messages) > 1 else None
    undecided = holder and holder.state == "pending" and holder.failures <= holder.unheard
    first: dict[tuple[str, str | None], tuple[float, int]] = {}
    for position, message in enumerate(run.messages):
        if message.state == "pending":
            at = message.not_before
            if holder and undecided and message is not holder and message in _completions(run):
                at = max(at, holder.queued_at + PROCEED_PATIENCE)
            first.setdefault((message.to, message.effect_id), (max(at, world.now), position))
    return sorted(entry for entry in first.values() if lane_of(run.messages[entry[1]]) == lane)


def carries_proceed(run: Run, message: Message) -> bool:
    return (
        message.status == run.status == "completed"
        and message.to == run.proceeds
        and not (run.spec.test or run.undone_by or run.erased_at)
    )


def body_of(run: Run, message: Message, setup: Setup) -> Json:
    """A callback's run object. Only a run's first message can lack one, and there was no delivery before that."""
    return message.body or callback_body.of(run, setup) | {"deliveries": []}


def keep_body(run: Run, setup: Setup) -> None:
    """Before the run can change."""
    if run.messages and (first := run.messages[0]).kind == "callback" and first.state == "pending":
        with suppress(Exception):
            first.body = body_of(run, first, setup)


def requeue(message: Message, world: World) -> None:
    message.state, message.queued_at, message.not_before, message.failures = "pending", world.now, 0, 0


def _is_awaited(run: Run, message: Message, world: World) -> bool:
    approval = run.known_effect(message.effect_id).approval
    return approval is not None and approval.awaits(message.to, world.now)


def _completions(run: Run) -> list[Message]:
    callers = {waiter.id for waiter in run.waiters if not waiter.subscription}
    return [message for message in run.messages if message.status == "completed" and message.to in callers]


def _holder(run: Run) -> Message | None:
    return next((m for m in _completions(run) if m.to == run.proceeds), None) if run.proceeds else None


def _call_back(run: Run, waiter: Waiter, world: World) -> None:
    spent = waiter.one_shot and any(message.to == waiter.id for message in run.messages)
    if run.status in waiter.on and not spent:
        body = None
        # The rest of this commit changes nothing of a completed run with no other message, so its body can wait.
        if run.messages or run.status != "completed":
            # A fault in the wording comes up again when it is sent, and fails only the message.
            with suppress(Exception):
                body = callback_body.of(run, world.setup)
        run.messages.append(Message(kind="callback", to=waiter.id, status=run.status, body=body, queued_at=world.now))


def _offer_again(run: Run, waiter: Waiter, world: World) -> None:
    """Triggering the workflow again is how a person gets an action going whose callback led to no claim."""
    offers = [message for message in run.messages if message.to == waiter.id and message.status == run.status]
    if offers and world.now >= offers[-1].queued_at + _CLAIM_PATIENCE:
        requeue(offers[-1], world)
        offers[-1].body = callback_body.of(run, world.setup)


def _who_agreed(approval: Approval) -> list[str]:
    """A yes from a Slack channel names the person and not the channel, so the channel is told."""
    in_slack = any(vote.via == "slack" and vote.name not in approval.approvers for vote in approval.votes)
    return [n for n in approval.approvers if n in approval.agreed or (in_slack and kind_of(n) == "slack_channel")]


def _notify(run: Run, effect_id: str | None, voters: list[str], world: World, status: Status | None = None) -> None:
    space = world.setup.of(run)
    for approver in space.channels.reachable(list(dict.fromkeys(space.approvers + voters))):
        run.messages.append(
            Message(kind="notice", to=approver, effect_id=effect_id, status=status, queued_at=world.now)
        )
