"""Accepting a start. The same key and content lead to the same run, however often and whenever they come."""

from collections.abc import Callable
from copy import copy, deepcopy

from msgspec import Struct, field, structs

from approval import schemas
from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.problem import Problem
from jobs.model import Effect, Limits, Run, Spec, Target, Waiter
from jobs.rules import indexes, ledger, lifecycle
from jobs.rules.effects import dedupe
from jobs.rules.messages import outbox
from jobs.rules.reports import next_actions
from jobs.rules.world import World

MAX_WAITERS = 100
_PLURALS = {"items": "list of items", "arguments": "set of arguments", "steps": "list of steps"}


class Planned(Struct, frozen=True):
    target: Target
    arguments: Json
    read_only: bool = False
    must_ask: bool = False
    text: str | None = None
    format_1_key: str | None = None
    display: dict[str, str] = {}


class Start(Struct, frozen=True):
    spec: Spec
    limits: Limits = field(default_factory=Limits)
    effects: list[Planned] = []
    waiter: Waiter | None = None
    return_first: bool = False
    format_1: Spec | None = None  # with the key that format 1 gave this request, if that differs
    format_1_fingerprint: Callable[[], dict[str, str]] | None = None
    # For a caller who cannot name its event: whether, at this time, the key's run is the one that it means.
    joins: Callable[[Run, float], bool] | None = None


def record_name(spec: Spec) -> str:
    return spec.key_record or "request:" + jsontext.digest(spec.key_name, spec.idempotency_key)


def accept(request: Start, world: World) -> tuple[Run, bool]:
    """The run, and whether its key had been seen before."""
    run = _started_by(request.spec, world)
    if run is None and request.format_1 and (older := _started_by(request.format_1, world)) and older.spec.format_1:
        run = older
    if run is None or (request.joins and not request.joins(run, world.now)):
        return begin(request, world), False
    if request.joins:
        return run, True

    first, second = run.spec.fingerprint, request.spec.fingerprint
    if first != second and run.spec.format_1 and request.format_1_fingerprint:
        second = request.format_1_fingerprint()
    differing = sorted(name for name in first | second if first.get(name) != second.get(name))
    if run.is_action and request.spec.kind == "action" and next_actions.starts_again(run):
        differing = []  # its key is free, and mending the cause may well have changed its arguments
    if differing and not request.return_first:
        what = ", ".join(_PLURALS.get(name, name) for name in differing)
        remedy = (
            "Under a new key, rows that it has sent would be sent again, so give that only new or corrected rows."
            if run.spec.batch
            else "Use a new key for a new event, or add on_conflict: return_first to get the first run's answer."
        )
        detail = f"The key '{request.spec.idempotency_key}' started {run.id} with a different {what}. {remedy}"
        raise Problem(422, "idempotency_key_reused", detail, field="idempotency_key")
    waiter = structs.replace(request.waiter, replayed=True) if request.waiter else None
    if next_actions.starts_again(run):
        # Where the content is the same, the new request is used: it may carry a mended credential.
        again = again_from(run) if differing else request
        return follow(run, Start(_as_narrowed(again.spec, run), again.limits, again.effects, waiter), world), True
    if waiter:
        attach(run, waiter, world)
    return run, True


def _as_narrowed(spec: Spec, last: Run) -> Spec:
    """A person's retry may have narrowed the task, as after a safety stop. A repeat must not widen it again."""
    if not (spec.agent and last.spec.parent_id):
        return spec
    narrowed = {name: getattr(last.agent, name) for name in ("instructions", "tools", "hosted_tools")}
    return structs.replace(spec, agent=structs.replace(spec.agent, **narrowed))


def _started_by(spec: Spec, world: World) -> Run | None:
    record = world.read(record_name(spec))
    return world.find(record["run_id"]) if record else None


def rehearse(request: Start, world: World) -> Run:
    """A dry run: complete from the start, with sample output and no key."""
    run = new_run(request, world)
    for effect in run.effects:
        ledger.move(run, effect, "not_sent", world, "this was a test")
    lifecycle.finish(run)
    run.events = []
    for waiter in run.waiters:
        waiter.on = ["completed"]
    if run.spec.kind == "question":
        run.output_json = run.effects[0].arguments
    elif agent := run.spec.agent:
        run.output_json = schemas.sample(agent.output_schema) if agent.output_schema else None
        run.output = jsontext.dump(run.output_json) if agent.output_schema else "A sample answer."
    return run


def attach(run: Run, waiter: Waiter, world: World) -> None:
    if len(run.waiters) >= MAX_WAITERS and all(known.id != waiter.id for known in run.waiters):
        detail = f"callback_url: {run.id} already has {MAX_WAITERS} callback addresses. Read it at /v1/runs/{run.id}."
        raise Problem(422, "too_many_waiters", detail, field="callback_url")
    outbox.add_waiter(run, waiter, world)


def begin(request: Start, world: World) -> Run:
    if not world.has_room(indexes.ACTIVE, world.setup.max_active_runs):
        detail = (
            f"{world.setup.max_active_runs:,} runs are already under way, which is this server's max_active_runs. "
            "Nothing was started: send the same request again in a while."
        )
        raise Problem(429, "too_many_active_runs", detail, retry_after=10)
    run = new_run(request, world)
    _lead_key_to(run, world)
    return run


def record_key(run: Run, world: World) -> None:
    """For a run from a backup. Of several calls with one key, the key leads to the latest."""
    if (world.read(record_name(run.spec)) or {}).get("run_id", "") < run.id:
        _lead_key_to(run, world)


def _lead_key_to(run: Run, world: World) -> None:
    """An undo's key is only a name: no start may lead to it."""
    if run.spec.kind != "undo":
        world.write(record_name(run.spec), {"run_id": run.id})


def new_run(request: Start, world: World) -> Run:
    spec, starter = request.spec, request.spec.started_by or request.spec.key_name
    run = Run(id=world.new_run_id(), spec=spec, created_at=world.now, limits=copy(request.limits))
    run.send_at, firsts = spec.send_at, dict[str, str]()
    run.log("run.created", by=starter, kind=spec.kind, idempotency_key=spec.idempotency_key, parent_id=spec.parent_id)
    for step in request.effects:
        effect = run.add_effect(step.target, arguments=step.arguments, read_only=step.read_only, must_ask=step.must_ask)
        effect.text, effect.format_1_key, effect.display = step.text, step.format_1_key, step.display
        if spec.batch and (first := firsts.setdefault(jsontext.exact_digest(step.arguments), effect.id)) != effect.id:
            effect.repeats = first
        run.log("effect.planned", effect_id=effect.id, tool=effect.tool, arguments=effect.arguments, by=starter)
    if request.waiter:
        run.waiters.append(request.waiter)
    world.add(run)
    return run


def again_from(run: Run, by: str | None = None) -> Start:
    """The run's own request, from our record of it."""
    steps = [] if run.spec.agent else [_as_asked(effect) for effect in run.effects]
    agent = structs.replace(run.agent, **structs.asdict(run.moved_to)) if run.moved_to else run.spec.agent
    return Start(structs.replace(run.spec, started_by=by, agent=agent), run.limits, steps)


def follow(parent: Run, request: Start, world: World) -> Run:
    """Close a run and start its one child, to which the request's key leads from now on."""
    child = begin(
        Start(structs.replace(request.spec, parent_id=parent.id), request.limits, request.effects, request.waiter),
        world,
    )
    lifecycle.retry(parent, child)
    child.cannot_undo = parent.cannot_undo
    child.earlier = [deepcopy(effect) for effect in [*parent.earlier, *parent.writes("applied")]]
    for old, new in zip(parent.effects, child.effects, strict=False):
        new.undoes, new.format_1 = old.undoes, old.format_1 and old.undoes is not None
        new.dropped = old.dropped
        if jsontext.same(new.arguments, old.arguments if old.proposed is None else old.proposed):
            new.edited_before = old.edited_before if old.proposed is None else old.arguments
        if old.state in ("applied", "duplicate") and not old.read_only:
            dedupe.mark_duplicate(child, new, old.duplicate_of or old.id, old.response, world)
    for waiter in parent.waiters:
        spent = waiter.one_shot and ("stopped" in waiter.on or any(m.to == waiter.id for m in parent.messages))
        if not spent and not waiter.subscription:
            outbox.add_waiter(child, copy(waiter), world)
    return child


def _as_asked(effect: Effect) -> Planned:
    arguments = effect.arguments if effect.proposed is None else effect.proposed
    target = Target(tool=effect.tool, inline=effect.inline)
    return Planned(
        target, arguments, effect.read_only, effect.must_ask, effect.text, effect.format_1_key, effect.display
    )
