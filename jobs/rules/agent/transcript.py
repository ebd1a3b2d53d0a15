"""The conversation for an agent's next step. It is built from our own record, so that any provider can take it."""

from msgspec import structs

from connectors.common import jsontext
from connectors.common.jsontext import Json, as_text
from connectors.common.text import shorten
from connectors.providers.conversation import Conversation, Exchange, Function, Message, Result
from jobs.config import Setup
from jobs.model import Effect, Engine, Run, Turn
from jobs.rules import budgets

MAX_RESULT_CHARACTERS = 100_000
# With more than this left, the model's own ceiling comes first, and some servers refuse a number above it.
_WORTH_CAPPING = 16_000
_NEW_TRY = "The run stopped here, and a person has started it again. Carry on with the task."


def source(api: str, engine: Engine) -> str:
    return f"{api} {engine.provider or ''} {engine.model}"


def conversation(run: Run, setup: Setup) -> Conversation:
    agent, engine = run.agent, run.engine
    given = [{"role": "user", "content": agent.input}] if isinstance(agent.input, str) else agent.input
    messages = [Message(message["role"], message["content"]) for message in given]
    if run.earlier and not run.inherited:
        messages.append(Message("user", _done_before(run.earlier)))
    reader, effects = source(setup.provider_of(run).api, engine), _by_call(run)
    tools = {target.tool: setup.tool(run, target) for target in agent.tools}
    caps = [run.limits.max_output_tokens]
    if run.limits.max_tokens and (left := run.limits.max_tokens - budgets.tokens(run)) < _WORTH_CAPPING:
        caps.append(left)
    return Conversation(
        run_id=run.id,
        model=engine.model,
        messages=messages,
        instructions=agent.instructions,
        exchanges=[_exchange(turn, effects, reader) for turn in (*run.inherited, *run.turns)],
        functions=[
            Function(name, tool.description, {"type": "object", "properties": {}} | (tool.parameters or {}))
            for name, tool in tools.items()
        ],
        hosted_tools=agent.hosted_tools,
        output_schema=agent.output_schema,
        options=engine.options,
        user=agent.safety_identifier,
        max_output_tokens=min(filter(None, caps), default=None),
    )


def size(said: Conversation) -> int:
    turns = [(e.blocks or e.text, e.feedback, [result.text for result in e.results]) for e in said.exchanges]
    return jsontext.size([said.instructions, [message.content for message in said.messages], turns])


def hand_down(parent: Run, child: Run) -> None:
    """The retry gets what was said and done. Reasoning is left behind, as it may be what was stopped."""
    effects = _by_call(parent)
    child.inherited = [
        structs.replace(turn, output=[], results={c.id: _told(turn, c.id, effects) for c in turn.calls})
        for turn in (*parent.inherited, *parent.turns)
    ]
    for last in child.inherited[-1:]:
        last.feedback = "\n\n".join(filter(None, [last.feedback, _NEW_TRY, _done_before(child.earlier)]))
    child.received = jsontext.size(child.inherited)


def result_of(effect: Effect) -> Json:
    """The truth about one call, as the model is told it."""
    told: Json = {"state": effect.state}
    response, approval = effect.response, effect.approval
    if effect.state == "duplicate":
        told["note"] = "This was already done, so it was not sent again. The result is the earlier one."
    elif approval and approval.changes_requested:
        again = "call the tool again" if effect.call_id else "give your whole answer again"
        told["note"] = f"This did not happen: {effect.detail}. Make those changes, and {again}."
    elif effect.state != "applied":
        told["note"] = f"This did not happen: {effect.detail or 'the run stopped first'}."
    elif response and response.handed_over:
        told["note"] = "This was handed over. Whether the receiver then succeeded is not known."
    if effect.proposed is not None:
        told["edited_arguments"] = effect.arguments
    if approval and approval.comment:
        told["approver_comment"] = approval.comment
    if response:
        text = as_text(response.body)
        fits = len(text) <= MAX_RESULT_CHARACTERS
        told |= {"status": response.status, "result": response.body if fits else shorten(text, MAX_RESULT_CHARACTERS)}
        if response.truncated or not fits:
            told["truncated"] = True
    return told


def _by_call(run: Run) -> dict[str | None, Effect]:
    return {effect.call_id: effect for effect in run.effects}


def _exchange(turn: Turn, effects: dict[str | None, Effect], reader: str) -> Exchange:
    told = [(call, _told(turn, call.id, effects)) for call in turn.calls]
    results = [Result(call, jsontext.dump(said), said["state"] not in ("applied", "duplicate")) for call, said in told]
    return Exchange(turn.text, results, turn.feedback, turn.output if turn.source == reader else [])


def _told(turn: Turn, call_id: str, effects: dict[str | None, Effect]) -> Json:
    if refusal := turn.refusals.get(call_id):
        return {"state": "invalid", "note": f"This call was not made: {refusal}."}
    return turn.results.get(call_id) or result_of(effects[call_id])


def _done_before(effects: list[Effect]) -> str:
    done = [{"tool": effect.tool, "arguments": effect.arguments, **result_of(effect)} for effect in effects]
    lead = "An earlier try at this task already did the following. Do not repeat it."
    return f"{lead}\n{jsontext.dump(done)}" if done else ""
