"""Tool calls by someone else's agent, which has no idempotency key to give. Each is an ordinary run."""

from functools import partial

from msgspec import structs

from connectors.common.inputs import Input
from connectors.common.jsontext import Json
from connectors.common.problem import invalid
from jobs.model import Run
from jobs.tools import Tool
from webhooks.use_cases import browsing, definitions, idempotency, starting
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import EffectsStart, Subject, validated
from webhooks.use_cases.start_specs.effects import effects

_NO_SCOPE = "mcp call"  # begins the key of a call that names no event
_N8N_CALL_ID = "toolCallId"


class Occasion(Input):
    """What the workflow says of its agent's calls, in the address. The model has no say in it."""

    scope: str | None = None
    subject: Subject | None = None


def offered(caller: Caller) -> dict[str, Tool]:
    """Not one on an MCP server that has yet to say what it takes: a model could only guess."""
    caller.require("start")
    space = caller.space
    definitions.pin_new(caller, names := [name for name in space.tools if is_offered(caller, name)])
    tools = {name: space.tools[name] for name in names}
    return {name: tool for name, tool in tools.items() if not tool.mcp_tool or tool.parameters or name in space.pins}


def is_offered(caller: Caller, name: str) -> bool:
    """Not a step that a workflow performs itself: nobody would come to claim it."""
    tool = caller.space.tools.get(name)
    return tool is not None and tool.performed_by == "stopline" and caller.may_use(name)


def call(caller: Caller, name: str, arguments: Json, query: Json) -> tuple[Run, bool]:
    """The run, and whether an earlier call had started it."""
    caller.require("start")
    occasion, tool = validated(Occasion, query), caller.space.tools[name]
    if _N8N_CALL_ID in arguments and _N8N_CALL_ID not in (tool.parameters or {}).get("properties", {}):
        remedy = (
            f"n8n adds data of its own to each call of a tool that names no fields, so a repeat could not be "
            f"recognised. Whoever set up {name} must list its fields, in Stopline under Settings, Tools."
        )
        raise invalid("arguments", remedy, "invalid_arguments")
    # Taken for absent, an empty one would make different events look the same.
    scope = idempotency.checked("scope", (occasion.scope or "").strip()) if "scope" in query else None
    fields = {"tool": name, "arguments": arguments, "idempotency_scope": scope or _NO_SCOPE}
    wanted = effects(validated(EffectsStart, fields | {"subject": occasion.subject}), caller, None)
    window = None if scope else caller.service.setup.mcp_repeat_window
    joins = partial(_joins, tool, window)
    return starting.commit(
        caller, structs.replace(wanted, spec=structs.replace(wanted.spec, over_mcp=True), joins=joins)
    )


def latest(caller: Caller, run_id: str) -> Run:
    """The run or, if a person has retried it, the try that took its place."""
    run = browsing.read_run(caller, run_id.strip())
    while run.retried_as and (retry := caller.service.store.read.run(run.retried_as)):
        run = retry
    return run


def _joins(tool: Tool, window: float | None, run: Run, now: float) -> bool:
    if tool.read_only:  # one that still waits for its yes will be fresh when it is made
        return run.status == "awaiting_approval"
    if tool.repeatable:
        return not run.settled
    return run.status == "needs_review" or run.settled_at is None or window is None or now < run.settled_at + window
