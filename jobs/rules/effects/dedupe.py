"""Is an effect a duplicate of another in its run, and is its business key free?

A start's own key is judged in runs/start.py.
"""

from contextlib import suppress

from connectors.common.jsontext import Json, as_text, digest, same
from connectors.common.text import shorten
from jobs import templating
from jobs.encoding import Unfillable
from jobs.model import Effect, Response, Run, run_id_of
from jobs.rules import budgets, ledger
from jobs.rules.effects import ask
from jobs.rules.world import World
from jobs.vault import SetupChanged


def mark_duplicate(run: Run, effect: Effect, of: str, response: Response | None, world: World) -> None:
    effect.duplicate_of, effect.response = of, response
    ledger.move(run, effect, "duplicate", world, f"it was already done in {run_id_of(of)}", duplicate_of=of)


def is_new(run: Run, effect: Effect, world: World) -> bool:
    if effect.read_only or effect.undoes or world.setup.tool(run, effect).repeatable:
        return True
    if run.spec.batch:
        return _is_first_row(run, effect, world)
    arguments, further_down = effect.arguments, False
    for other in [e for e in run.earlier + run.effects if e.arguments == arguments or e.proposed == arguments]:
        further_down |= other is effect
        if other is effect or (other.tool, other.inline) != (effect.tool, effect.inline):
            continue
        if not (same(other.arguments, arguments) or same(other.proposed, arguments)):
            continue
        # A planned twin further down waits for this one. One that is past planning goes first, wherever it stands.
        if further_down and other.state == "planned":
            continue
        if other.state == "applied":
            budgets.count_received(run, other.response and other.response.body)
            mark_duplicate(run, effect, other.id, other.response, world)
        elif other.state == "not_sent" and other.dropped:  # the approver was shown the two as one step
            effect.dropped = other.dropped
            ledger.move(run, effect, "not_sent", world, other.detail)
        elif other.state in ("failed", "not_sent") and other.turn == effect.turn and effect.turn is not None:
            ledger.move(run, effect, "not_sent", world, other.detail, other.cause)
        elif other.state not in ledger.OPEN:
            continue
        return False
    return True


def _is_first_row(run: Run, effect: Effect, world: World) -> bool:
    """Rows are never edited, so equal ones were found at the start. One that repeats another shares its fate."""
    if (first := run.effect(effect.repeats or "")) is None:
        return True
    if first.state in ledger.OPEN:
        effect.detail = f"it is the same as row {first.number}"
    elif first.state in ("applied", "duplicate"):
        mark_duplicate(run, effect, first.duplicate_of or first.id, first.response, world)
    else:
        ledger.move(run, effect, "not_sent", world, f"it is the same as row {first.number}", first.cause)
    return False


def seen_done(run: Run, effects: list[Effect], world: World) -> set[str]:
    """The ids of those whose business key seems to belong to something that has been done."""
    names = {}
    for effect in effects:
        with suppress(Unfillable):
            if not effect.read_only and (template := world.setup.tool(run, effect).dedupe_key):
                names[effect.id] = ledger.key_name(run, effect, templating.fill_key(template, effect.arguments))
    held = world.peek(list(names.values()))
    return {effect_id for effect_id, record in zip(names, held, strict=True) if record and "arguments" in record}


def takes_key(run: Run, effect: Effect, world: World) -> bool:
    if effect.read_only or not (tool := world.setup.tool(run, effect)).dedupe_key:
        return True
    key = templating.fill_key(tool.dedupe_key, effect.arguments)
    name = ledger.key_name(run, effect, key)
    if effect.format_1_key and effect.proposed is None and not world.read(name):
        older = ledger.key_name(run, effect, effect.format_1_key)
        if (record := world.read(older)) and record.get("tool") is None:
            name = older
    if effect.business_key != name:  # an edit or the settings can change it
        ledger.release_key(effect, world)
        effect.business_key = None
    held = world.read(name)
    if held is None:
        effect.business_key = name
        world.write(name, {"effect_id": effect.id, "tool": _tool_of(run, effect, world)})
    if held is None or held["effect_id"] == effect.id:
        return True

    other, holder = f"'{shorten(key, 80)}'", run_id_of(held["effect_id"])
    if tool_name := _other_tool(run, effect, held, world):
        # That tool's arguments and reply may be none of this key's business, and are no answer to this request.
        where = " with a different address or method" if tool_name == effect.tool else ""
        detail = (
            f"{other} is held by another tool, {tool_name}{where}, in {holder}. Give each tool a dedupe_key of "
            "its own, such as its name followed by the id"
        )
        ledger.move(run, effect, "not_sent", world, detail, "duplicate_conflict")
    elif held.get("digest") == digest(effect.arguments):
        effect.duplicate_of = held["effect_id"]
        detail = f"it was already done in {holder}, whose reply has been erased"
        ledger.move(run, effect, "duplicate", world, detail, duplicate_of=effect.duplicate_of)
    elif "digest" in held:
        detail = f"{other} was already done in {holder}, with other values, which have been erased"
        ledger.move(run, effect, "not_sent", world, detail, "duplicate_conflict")
    elif same(held.get("arguments"), effect.arguments):
        _quote(run, holder)
        response = Response(**held["response"]) if held["response"] else None
        budgets.count_received(run, response and response.body)
        mark_duplicate(run, effect, held["effect_id"], response, world)
    elif "arguments" in held:
        _quote(run, holder)
        detail = f"{other} was already done in {holder}, {_differences(held['arguments'], effect.arguments)}"
        ledger.move(run, effect, "not_sent", world, detail, "duplicate_conflict")
    elif effect.waiting_until and world.now >= effect.waiting_until:
        detail = f"{other} is held by {holder}, which is still undecided"
        ledger.move(run, effect, "not_sent", world, detail, "duplicate_conflict")
    else:
        effect.waiting_until = effect.waiting_until or world.now + ask.patience(run, tool.policy)
        effect.detail = f"it waits until {other} is decided in {holder}"
        if run.id not in held.get("waiting", []):
            world.write(name, held | {"waiting": [*held.get("waiting", []), run.id]})
    return False


def known_tool(run: Run, effect: Effect, world: World) -> list[str] | None:
    """As a business key's record names it. None if the settings can no longer tell."""
    try:
        return _tool_of(run, effect, world)
    except SetupChanged:
        return None


def _quote(run: Run, holder: str) -> None:
    """So that an erasure of that run finds this copy."""
    if holder != run.id and holder not in run.quotes:
        run.quotes = [*run.quotes, holder]


def _other_tool(run: Run, effect: Effect, held: Json, world: World) -> str | None:
    """The name of the tool that holds the key, if it is not this effect's."""
    theirs = held.get("tool")
    if theirs is None:  # a record of format 1, or from a backup
        holder = world.find(run_id_of(held["effect_id"]))
        if holder is None or holder.erased_at or (first := holder.effect(held["effect_id"])) is None:
            return None
        theirs = _tool_of(holder, first, world)
    return None if theirs == _tool_of(run, effect, world) else str(theirs[0])


def _tool_of(run: Run, effect: Effect, world: World) -> list[str]:
    return [effect.tool] if effect.inline is None else [effect.tool, world.setup.tool(run, effect).identity]


def _differences(first: Json, second: Json) -> str:
    def said(arguments: Json, name: str) -> str:
        text = shorten(as_text(arguments.get(name)), 60) or "empty"
        return text if text == text.strip() else f"“{text}”"

    names = [name for name in {**first, **second} if not same(first.get(name), second.get(name))]
    return "where " + "; ".join(f"{name} was {said(first, name)}, not {said(second, name)}" for name in names[:5])
