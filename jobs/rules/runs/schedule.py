"""What a run needs from a worker, and when."""

from typing import Literal, NamedTuple

from jobs.model import Effect, Lane, Run
from jobs.rules import budgets, controls, lifecycle
from jobs.rules.effects import gate
from jobs.rules.messages import outbox
from jobs.rules.world import World


class Work(NamedTuple):
    at: float
    kind: Literal["cancel", "probe", "send", "offer", "create", "poll"]
    effect: Effect | None = None
    line: str | None = None  # it is woken when its turn in this line comes

    @property
    def name(self) -> str:
        return self.effect.id if self.effect else self.kind


class Plan(NamedTuple):
    """With none of these, only a person or another run can move the lane."""

    errands: list[str]  # the names of those that are due now
    later: float | None  # its next timer
    lines: list[str]  # of the rate limits that it waits for


def work(run: Run, world: World) -> list[Work]:
    """The most pressing first."""
    if _is_done(run):
        return []
    found = [Work(entry.not_before, "cancel") for entry in run.abandoned[:1]]
    if _is_put_off(run, world):
        return found
    found += [Work(effect.not_before, "probe", effect) for effect in run.standing("probing")]
    candidates = [effect for effect in gate.candidates(run, world) if not lifecycle.is_early(run, effect, world)]
    # One effect stands in a tool's line for all of the run's, since the rest could only be refused in turn.
    in_line = {(effect.tool, effect.inline): effect for effect in reversed(candidates) if effect.throttled}
    for effect in candidates:
        if run.is_action:  # a claim takes it through the gate
            if effect.throttled and effect.due_at is None:
                found.append(Work(effect.not_before, "offer", effect, gate.line_of(run, effect, world.setup)))
        elif (first := in_line.get((effect.tool, effect.inline))) is None:
            found.append(Work(effect.not_before, "send", effect))
        elif first is effect:
            found.append(Work(effect.not_before, "send", effect, gate.line_of(run, effect, world.setup)))
    if (step := run.step) and not step.creating and not controls.is_held(run, None, world):
        found.append(Work(step.not_before, "poll" if step.response_id else "create"))
    return sorted(found, key=lambda work: max(work.at, world.now))


def lanes(run: Run) -> set[Lane]:
    return {"work", *map(outbox.lane_of, run.messages)}


def plan(run: Run, lane: Lane, world: World) -> Plan:
    if lane == "work" and _is_done(run):
        return Plan([], None, [])
    if lane == "work":
        errands, times = [(item.name, item.at, item.line) for item in work(run, world)], _timers(run, world)
    else:
        errands, times = [(str(n), at, run.messages[n].line) for at, n in outbox.upcoming(run, lane, world)], []
    due = sorted(name for name, at, line in errands if line is None and at <= world.now)
    times += [at for _, at, line in errands if line is None and at > world.now]
    return Plan(due, min(times, default=None), sorted({line for *_, line in errands if line}))


def _is_done(run: Run) -> bool:
    return run.finished and run.status == "completed" and not (run.abandoned or run.lack)


def _is_put_off(run: Run, world: World) -> bool:
    return run.lack is not None and run.lack.again_at > world.now


def _waiting(run: Run) -> list[Effect]:
    """Of a batch's rows only the last is looked at, and only once no other is on its way."""
    if not run.spec.batch:
        return run.having("planned", "ready")
    return [] if run.leads or run.has("ready") or (row := run.last("waiting")) is None else [row]


def _timers(run: Run, world: World) -> list[float]:
    if run.is_action and (due_at := run.effects[0].due_at):
        return [due_at]
    if run.having("sending") or (run.step and run.step.creating):
        return [world.now]  # unless a worker holds the lease, that one is dead
    in_doubt = run.has("unknown")
    times = [run.lack.again_at] if run.lack and _is_put_off(run, world) else []
    for effect in run.having("awaiting_approval"):
        assert effect.approval is not None
        times += filter(None, [effect.approval.expires_at, effect.approval.remind_at])
    if not run.stop and not in_doubt and not _is_put_off(run, world):
        times += [effect.waiting_until for effect in _waiting(run) if effect.waiting_until]
    if run.status == "scheduled" and run.send_at:
        times.append(run.send_at)
    if run.running_since and not in_doubt and (left := budgets.seconds_left(run)):
        times.append(world.now + max(left[0], 0.01))
    if run.status == "needs_review" and run.settled_at and not in_doubt:
        times.append(run.settled_at + world.setup.review_expires_in)
    return times
