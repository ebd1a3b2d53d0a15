"""Bursts of approval messages: they queue, or become one digest, as their channel asks. A lone one is never delayed."""

from typing import Literal

from approval.channels.base import Gathered, Spaced
from connectors.common import jsontext
from jobs.model import Message, Run
from jobs.rules import indexes, rates
from jobs.rules.world import World
from jobs.tools import Rate

# This many requests are mailed one by one; more, while those are still unanswered, are a burst.
SINGLES = 3
# Longer than a mail may take, so that only a dead worker's turn to send the digest is taken over.
_TURN = 25
_REMEMBERED = 32 * 86400  # longer than any digest window that makes sense


Way = Literal["single", "digest", "later"]


def choose(run: Run, message: Message, pace: Spaced | Gathered | None, world: World) -> Way:
    """How this message goes out now. On "later", it has been put off or is covered by a digest."""
    if isinstance(pace, Gathered) and message.kind != "notice":
        return _gather(run, message, world)
    return "later" if isinstance(pace, Spaced) and not _has_turn(message, pace, world) else "single"


def _gather(run: Run, message: Message, world: World) -> Way:
    name, window = _record(run, message), world.setup.digest_after
    record = world.read(name) or {}
    if message.attempts and not message.in_digest:
        return "single"
    if record.get("covers", 0) >= message.queued_at:
        message.state, message.error = "delivered", None
    elif not message.in_digest:
        recent = [at for at in record.get("singles", []) if at > world.now - window]
        gathering = record.get("digest_at", 0) > world.now - window
        if (len(recent) < SINGLES and not gathering) or _few_are_waiting(run, message, world):
            world.write(name, record | {"singles": [*recent, world.now][-SINGLES:]}, _REMEMBERED)
            return "single"
        if record.get("digest_at", 0) <= world.now:
            world.write(name, record := record | {"digest_at": world.now + window}, _REMEMBERED)
        message.in_digest, message.not_before = True, record["digest_at"]
    elif record.get("turn_ends", 0) > world.now:
        message.not_before = world.now + 2
    else:
        world.write(name, record | {"turn_ends": world.now + _TURN}, _REMEMBERED)
        return "digest"
    return "later"


def digest_sent(run: Run, message: Message, covers: float | None, world: World) -> None:
    """`covers` is when the digest's list was drawn up; None if it could not be delivered."""
    record = world.read(name := _record(run, message)) or {}
    world.write(name, record | {"turn_ends": 0, "covers": covers or record.get("covers", 0)}, _REMEMBERED)


def _has_turn(message: Message, pace: Spaced, world: World) -> bool:
    if message.not_before:  # it had its turn, and has waited out a fault since
        return True
    line = f"rate:{pace.line}"
    allowed = rates.take_turn(line, Rate(pace.messages, pace.period), world, in_line=message.line is not None)
    message.line = None if allowed else line
    return allowed


def _few_are_waiting(run: Run, message: Message, world: World) -> bool:
    in_this_run = len(run.having("awaiting_approval"))
    return in_this_run <= SINGLES and world.has_room(
        indexes.within(run.spec.workspace, indexes.approver(message.to)), SINGLES + 1
    )


def _record(run: Run, message: Message) -> str:
    return "mail:" + jsontext.digest(indexes.within(run.spec.workspace, message.to))
