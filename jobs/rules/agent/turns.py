"""Taking a completed response: its calls become planned effects, or its text becomes the answer."""

import re
from typing import Any

from msgspec import structs

from approval import schemas
from connectors.common import jsontext
from connectors.common.inputs import suggest
from connectors.common.jsontext import Json
from connectors.common.text import shorten
from connectors.providers.base import Answer
from connectors.providers.conversation import Call
from jobs.model import Run, Stop, Target, Turn
from jobs.rules import budgets, lifecycle
from jobs.rules.agent import redrafts, transcript
from jobs.rules.effects import result_checks
from jobs.rules.world import World

INVALID_TURNS = 3
# One that is never closed matches too, or the rest of the text would be searched again for each.
_FENCED = re.compile(r"^[ \t]*```[\w-]*[ \t]*\r?\n(.*?)(```[ \t]*\r?$|\Z)", re.S | re.M)


def take(run: Run, answer: Answer, world: World) -> None:
    earlier = [call for turn in (*run.inherited, *run.turns) for call in turn.calls]
    used, given = {call.id for call in earlier}, {(call.id, call.name, call.arguments) for call in earlier}
    source = transcript.source(world.setup.provider_of(run).api, run.engine)
    run.turns.append(turn := Turn(text=answer.text, output=answer.blocks, source=source))
    budgets.count_received(run, answer.blocks)
    for position, call in enumerate(answer.calls):
        # Some servers number their calls afresh in each turn, and some not at all.
        own = call.id if call.id and call.id not in used else f"call_{run.id[-6:]}_{len(run.turns)}_{position}"
        turn.calls.append(made := structs.replace(call, id=own))
        try:
            _plan_call(run, made, world, repeated=(call.id, call.name, call.arguments) in given)
        except ValueError as error:
            turn.refusals[own] = str(error)
            run.log("step.invalid_call", tool=shorten(call.name, 64), detail=str(error))
        used.add(own)
        given.add((call.id or own, call.name, call.arguments))
    if turn.calls:
        _count_invalid(run, turn)
    else:
        _conclude(run, turn, answer.text, world)
    redrafts.link(run)


def _plan_call(run: Run, call: Call, world: World, *, repeated: bool) -> None:
    offered = {target.tool: target for target in run.agent.tools}
    if (name := call.name) not in offered:
        raise ValueError(f"there is no tool named {shorten(name, 64)!r}. {suggest(name, offered).rstrip('.')}")
    # Any other tool finds for itself that it is a duplicate, or does no harm.
    if repeated and world.setup.tool(run, offered[name]).repeatable:
        raise ValueError("it has the id and the arguments of an earlier call, and a call is made only once")
    try:
        arguments = jsontext.parse(call.arguments or "{}")
    except ValueError as error:
        raise ValueError(f"its arguments are not valid JSON ({error})") from None
    _plan(run, offered[name], arguments, call.id, world)


def _plan(run: Run, target: Target, arguments: Any, call_id: str | None, world: World) -> None:
    tool = world.setup.tool(run, target)
    if not isinstance(arguments, dict):
        raise ValueError("its arguments must be a JSON object")
    arguments = _forgiven(arguments, tool.parameters)
    tool.check(arguments)
    effect = run.add_effect(
        target, arguments=arguments, read_only=tool.read_only, turn=len(run.turns) - 1, call_id=call_id
    )
    run.log("effect.planned", effect_id=effect.id, tool=effect.tool, arguments=arguments, by="model")


def _count_invalid(run: Run, turn: Turn) -> None:
    """By turns, since the model hears of a mistake only in the next."""
    run.invalid_calls = run.invalid_calls + 1 if len(turn.refusals) == len(turn.calls) else 0
    if run.invalid_calls >= INVALID_TURNS:
        call = turn.calls[-1]
        name, fault = shorten(call.name, 64), turn.refusals[call.id]
        evidence = [{"tool": name, "arguments": shorten(call.arguments, 1000), "result": fault}]
        detail = f"The model's tool calls were invalid {INVALID_TURNS} times in a row. The last was to {name}: {fault}."
        lifecycle.halt(run, result_checks.inconsistent(detail, evidence))


def _conclude(run: Run, turn: Turn, text: str, world: World) -> None:
    agent = run.agent
    try:
        if not text.strip():
            raise ValueError("it was empty")
        run.output, run.output_json = text, _structured(text, agent.output_schema) if agent.output_schema else None
        dropped = next((effect for effect in redrafts.unanswered(run) if effect.call_id), None)
        if dropped and agent.on_reject == "stop":
            detail = f"The request to {dropped.tool} was not sent: {dropped.detail}, and the agent made no new draft."
            run.partial_output = text
            lifecycle.halt(run, Stop(reason="approval_rejected", detail=detail))
        elif agent.post_to:
            arguments = run.output_json if isinstance(run.output_json, dict) else {agent.post_field: text}
            _plan(run, agent.post_to, arguments, None, world)
        else:
            lifecycle.finish(run)
    except ValueError as error:
        turn.feedback = f"That answer could not be used: {error}. Answer again."
        lifecycle.halt(run, result_checks.inconsistent(f"The model's final answer could not be used: {error}.", []))


def _structured(text: str, schema: Json) -> Any:
    fenced = [] if text.lstrip()[:1] in '{["' else [inner for inner, closed in _FENCED.findall(text) if closed]
    try:
        value = jsontext.parse(fenced[0] if len(fenced) == 1 else text)
    except ValueError as error:
        raise ValueError(f"it is not the JSON that output_schema asks for ({error})") from None
    if fault := schemas.fault(value := _forgiven(value, schema), schema):
        raise ValueError(f"it does not fit output_schema ({fault})")
    return value


def _forgiven(value: Any, schema: Json | None) -> Any:
    """What fits is left as it is. Otherwise a model is forgiven the slips that a caller is, such as "5" for 5."""
    if schema and schemas.fault(value, schema):
        return schemas.coerce(value, schema)
    return schemas.with_integers(value, schema)
