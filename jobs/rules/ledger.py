"""The life of an effect: the table of its states, and the business key that it holds meanwhile.

No other module writes an effect's state, so a move that is not in TRANSITIONS cannot be stored.
"""

from msgspec import structs

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.model import Effect, EffectState, Run, StopReason
from jobs.rules import tallies
from jobs.rules.world import World

# `applied` can follow almost anything, because a success may be reported late by a worker that was thought dead.
# `unknown` can follow whatever did not happen, because a restored backup does not know what came after it was taken.
TRANSITIONS: dict[EffectState, set[EffectState]] = {
    "planned": {"awaiting_approval", "ready", "duplicate", "not_sent", "unknown", "applied"},
    "awaiting_approval": {"ready", "planned", "duplicate", "not_sent", "unknown", "applied"},
    "ready": {"sending", "planned", "awaiting_approval", "duplicate", "not_sent", "failed", "unknown", "applied"},
    "sending": {"applied", "failed", "unknown", "ready"},
    "unknown": {"applied", "planned", "failed"},
    "failed": {"applied", "unknown"},
    "not_sent": {"applied", "unknown"},
    "applied": {"undone"},
    "undone": set(),
    "duplicate": set(),
}
UNSENT: tuple[EffectState, ...] = ("planned", "awaiting_approval", "ready")
OPEN: tuple[EffectState, ...] = (*UNSENT, "sending", "unknown")


def move(
    run: Run,
    effect: Effect,
    state: EffectState,
    world: World,
    detail: str | None = None,
    cause: StopReason | None = None,
    **facts: object,
) -> None:
    if state in ("failed", "not_sent") and effect.doubtful:  # doubt never washes out
        state, cause, detail = "unknown", None, f"an earlier try may have arrived, and then {detail}"
    change_state(effect, state)
    effect.detail, effect.cause, effect.waiting_until, effect.due_at = detail, cause, None, None
    run.log(f"effect.{state}", effect_id=effect.id, tool=effect.tool, detail=detail, **facts)

    approval = effect.approval
    if approval and approval.state == "pending" and state not in ("awaiting_approval", "planned"):
        approval.close("withdrawn", world.now)
        run.log("approval.withdrawn", effect_id=effect.id, approval_id=approval.id)
    tallies.follow(effect, world)
    if state in ("failed", "not_sent", "undone", "duplicate"):
        release_key(effect, world)
    elif state == "applied":
        publish_key(effect, world)


def change_state(effect: Effect, state: EffectState) -> None:
    """By itself, this is only for a retry's copy of an earlier effect, which has no audit trail and holds no key."""
    if state not in TRANSITIONS[effect.state]:
        raise ValueError(f"{effect.id} cannot go from {effect.state} to {state}")
    effect.state = state


def not_sent(run: Run) -> list[Effect]:
    """The writes that did not go. In a settled run, those that are held for a resume are among them."""
    return run.writes("not_sent", *(UNSENT if run.settled else ()))


def key_name(run: Run, effect: Effect, business_key: str) -> str:
    # A workspace's configured tools share their keys; a caller's own tools share them only with that caller.
    shared = [run.spec.workspace] if run.spec.workspace else None
    return "business:" + jsontext.digest(shared if effect.inline is None else run.spec.key_name, business_key)


def publish_key(effect: Effect, world: World) -> None:
    """Record that this effect holds its business key and, once applied, what it did."""
    if effect.business_key is None:
        return
    held = world.read(effect.business_key) or {}
    if held.get("effect_id", effect.id) != effect.id and "arguments" in held:
        return  # a late success, after another run had done the same
    record: Json = {"effect_id": effect.id, "tool": held.get("tool") if held.get("effect_id") == effect.id else None}
    if (erased := effect.erased_key) and effect.state == "applied":
        record |= {"tool": erased.tool, "arguments": {}, "response": None, "digest": erased.arguments}
    elif effect.state == "applied":
        record |= {
            "arguments": effect.arguments,
            "response": effect.response and structs.asdict(effect.response),
        }
    _replace(effect.business_key, held, record, world)


def release_key(effect: Effect, world: World) -> None:
    if effect.business_key and (held := world.read(effect.business_key)) and held["effect_id"] == effect.id:
        _replace(effect.business_key, held, None, world)


def _replace(name: str, held: Json, record: Json | None, world: World) -> None:
    for run_id in held.get("waiting", []):
        world.wake(run_id)
    world.write(name, record)
