"""What people do about a run: cancel, resume, reconcile, retry, undo, and deliver its result again."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import structs

from connectors.common.inputs import suggest
from connectors.common.problem import Problem, invalid
from jobs.model import Agent, Engine, Limits, Message, Response, Run, Spec, Stop, Target, Waiter
from jobs.rules import indexes, ledger, lifecycle
from jobs.rules.agent import transcript
from jobs.rules.effects import outcomes, outgoing
from jobs.rules.messages import outbox
from jobs.rules.reports import callback_body, next_actions
from jobs.rules.reports.next_actions import Action
from jobs.rules.runs import restore, start
from jobs.rules.runs.settle import settle
from jobs.rules.world import World

_DONE_TO = {"cancel": "cancelled", "resume": "resumed", "reconcile": "reconciled", "retry": "retried", "undo": "undone"}
_UNDO_INHERITS = ("key_name", "workspace", "subject", "context", "display", "inline", "local_url", "loopback")


@dataclass(frozen=True)
class Asker:
    name: str
    note: str | None = None
    waiter: Waiter | None = None


def cancel(run: Run, asker: Asker, world: World) -> Run:
    if run.cancelled and run.closed:
        return run
    _permit(run, "cancel", asker, world)
    lifecycle.cancel(run, asker.name)
    return run


def resume(run: Run, asker: Asker, limits: Limits, world: World, engine: Engine | None = None) -> Run:
    _permit(run, "resume", asker, world, **_named(engine))
    assert run.stop is not None
    larger = msgspec.to_builtins(limits)
    if larger and not run.spec.agent:
        raise invalid(next(iter(larger)), "only agent runs have limits. Leave it out.")
    if (name := run.stop.limit) and larger.get(name, 0) <= (getattr(run.limits, name) or 0):
        raise _needs_more(run.stop)
    run.limits = structs.replace(run.limits, **larger)
    if engine:
        run.abandoned = [structs.replace(entry, engine=entry.engine or run.engine) for entry in run.abandoned]
        run.moved_to = engine
    lifecycle.resume(run)
    settle(run, world)
    if run.stop and run.stop.limit:
        raise _needs_more(run.stop)
    if asker.waiter:
        start.attach(run, asker.waiter, world)
    return run


def reconcile_several(run: Run, effect_ids: list[str], happened: bool, asker: Asker, world: World) -> Run:
    """All of them, or none."""
    for effect_id in dict.fromkeys(effect_ids):
        reconcile(run, effect_id, happened, None, asker, world)
    return run


def reconcile(run: Run, effect_id: str, happened: bool, result: Any, asker: Asker, world: World) -> Run:
    _permit(run, "reconcile", asker, world, effect_id=effect_id, outcome="applied" if happened else "not_applied")
    if (effect := run.effect(effect_id)) is None:
        raise Problem(
            404, "effect_not_found", f"{run.id} has no effect {effect_id[:60]}. Take it from the run's `effects`."
        )
    if effect.state != "unknown":
        raise Problem(409, "cannot_reconcile", f"{effect.id} cannot be reconciled: it is {effect.state}, not unknown.")
    lifecycle.restart_review(run, world)  # it could not be closed until now
    run.restored = False
    if happened:
        effect.response, effect.true_reply = Response(body=result), None
        outcomes.apply(run, effect, world, by=asker.name)
    else:
        effect.attempts = [structs.replace(attempt, cleared=True) for attempt in effect.attempts]
        effect.response, effect.retry_until, effect.not_before = None, None, 0
        if effect.turn in (None, len(run.turns) - 1):
            ledger.move(run, effect, "planned", world, by=asker.name)
        else:  # only a restore puts a call in doubt that the model has moved on from
            ledger.move(run, effect, "failed", world, "a person checked", "effect_failed", by=asker.name)
    return run


def retry(
    run: Run,
    asker: Asker,
    instructions: str | None,
    tools: list[str] | None,
    world: World,
    engine: Engine | None = None,
) -> Run:
    if existing := _sequel(run.retried_as, asker, world):
        return existing
    _permit(run, "retry", asker, world, instructions=instructions, tools=tools, **_named(engine))
    if lifecycle.is_safety(run) and not asker.note:
        remedy = "the provider stopped this run for safety. Write down what you checked, and why it may run again."
        raise invalid("note", remedy, "note_required")
    request = structs.replace(start.again_from(run, asker.name), waiter=asker.waiter)
    if instructions or tools is not None or engine:
        agent = structs.replace(_narrowed(run, instructions, tools), **structs.asdict(engine or run.engine))
        request = structs.replace(request, spec=structs.replace(request.spec, agent=agent))
    child = start.follow(run, request, world)
    if engine:
        transcript.hand_down(run, child)
    return restore.inherit_doubt(run, child, world)


def undo(run: Run, asker: Asker, world: World) -> Run:
    if existing := _sequel(run.undone_by, asker, world):
        return existing
    _permit(run, "undo", asker, world)
    newest_first = next_actions.done(run)[::-1]
    possible = [effect for effect in newest_first if next_actions.can_undo(run, effect, world.setup)]
    spec = Spec(
        kind="undo",
        idempotency_key=f"undo:{run.id}",
        title=f"Undo: {run.spec.title or ', '.join(dict.fromkeys(effect.tool for effect in possible))}",
        parent_id=run.id,
        started_by=asker.name,
        batch=run.spec.batch,
        **{name: getattr(run.spec, name) for name in _UNDO_INHERITS},
    )
    steps = [
        start.Planned(Target(tool=effect.tool, inline=effect.inline), effect.arguments, display=effect.display)
        for effect in possible
    ]
    child = start.new_run(start.Start(spec, effects=steps, waiter=asker.waiter), world)
    for original, step in zip(possible, child.effects, strict=True):
        step.undoes, step.format_1 = outgoing.undoing(original), original.format_1
    undone = {effect.id for effect in possible}
    child.cannot_undo = [effect.tool for effect in newest_first if effect.id not in undone]
    lifecycle.undo(run, child)
    return restore.inherit_doubt(run, child, world)


def deliver_again(run: Run, waiter: Waiter | None, world: World) -> Run:
    """Add a waiter; or, for one that is known or for all, send again what failed, or else the latest result."""
    if waiter and all(known.id != waiter.id for known in run.waiters):
        start.attach(run, waiter, world)
        return run
    if run.erased_at:
        raise Problem(409, "nothing_to_deliver", "This run has been erased, so it has no result to deliver again.")
    messages = [message for message in run.messages if waiter is None or message.to == waiter.id]
    stuck = [m for m in messages if m.state == "undelivered" or (m.state == "pending" and m.failures)]
    latest = {message.to: message for message in messages if message.kind == "callback"}
    again = stuck or [message for message in latest.values() if message.status == run.status]
    if not again and waiter is None:
        raise Problem(
            409, "nothing_to_deliver", "This run has no result to deliver again. Send a callback_url to add one."
        )
    return _requeue(run, again, world)


def deliver_failed(run: Run, by: str, world: World) -> Run:
    """For a person's button: nothing that has arrived goes again."""
    if not (failed := list(filter(indexes.is_troubled, run.messages))):
        raise Problem(409, "nothing_to_deliver", "Everything has been delivered meanwhile, so nothing was sent again.")
    run.log("review.deliver", by=by)
    return _requeue(run, failed, world)


def dismiss(run: Run, by: str, world: World) -> Run:
    """Take a failed undo off the inbox. It can still be retried."""
    if indexes.is_failed_undo(run):
        run.dismissed, run.reviews = True, run.reviews + 1
        run.log("review.dismiss", by=by)
    return run


def _requeue(run: Run, messages: list[Message], world: World) -> Run:
    for message in messages:
        outbox.requeue(message, world)
        if message.kind == "callback":
            message.body = message.body or callback_body.of(run, world.setup)
    return run


def _permit(run: Run, action: Action, asker: Asker, world: World, **facts: object) -> None:
    if why := next_actions.obstacle(run, action, world.setup):
        raise Problem(409, f"cannot_{action}", f"This run cannot be {_DONE_TO[action]}: {why}.")
    run.reviews += 1
    run.log(f"review.{action}", by=asker.name, note=asker.note, **facts)


def _sequel(run_id: str | None, asker: Asker, world: World) -> Run | None:
    """Asking again for a retry or an undo leads to the one that was already started."""
    run = world.find(run_id) if run_id else None
    if run and asker.waiter:
        start.attach(run, structs.replace(asker.waiter, replayed=True), world)
    return run


def _named(engine: Engine | None) -> dict[str, str | None]:
    return {"provider": engine.provider, "model": engine.model} if engine else {}


def _needs_more(stop: Stop) -> Problem:
    detail = f"{stop.detail} To resume it, send a larger {stop.limit}."
    return Problem(409, "larger_limit_required", detail, field=stop.limit)


def _narrowed(run: Run, instructions: str | None, tools: list[str] | None) -> Agent:
    if run.spec.agent is None:
        raise invalid("instructions" if instructions else "tools", "only agent runs have this. Leave it out.")
    agent = copy(run.agent)
    if instructions:
        agent.instructions = "\n\n".join(filter(None, [agent.instructions, instructions]))
    if tools is not None:
        offered = [target.tool for target in agent.tools] + [tool["type"] for tool in agent.hosted_tools]
        if extra := next((name for name in tools if name not in offered), None):
            raise invalid(
                "tools",
                f"a retry can drop tools but not add them, and the run had no '{extra}'. {suggest(extra, offered)}",
            )
        agent.tools = [target for target in agent.tools if target.tool in tools]
        agent.hosted_tools = [tool for tool in agent.hosted_tools if tool["type"] in tools]
    return agent
