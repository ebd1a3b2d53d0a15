"""What each of MCP's methods does."""

import time
from collections.abc import Callable

from connectors.common.inputs import suggest
from connectors.common.jsontext import Json, as_text
from connectors.common.problem import Problem
from connectors.mcp import wire
from jobs.model import Run
from webhooks.mcp import results
from webhooks.mcp.messages import SUPPORTED, Fault, Request
from webhooks.mcp.results import STATUS_TOOL
from webhooks.use_cases import repairing, starting, tool_calls
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import Cancel

# Gives the result, after waiting until the given time at most. All that is stored has been stored before it is called.
Pending = Callable[[float], Json]
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}  # the tools depend on the key, and can change at any time


def begin(request: Request, caller: Caller, query: Json) -> Pending:
    if request.method == "tools/call":
        return _call(request, caller, query)
    result = _answer(request, caller)
    return lambda _: result


def _answer(request: Request, caller: Caller) -> Json:
    match request.method, request.modern:
        case "initialize", False:
            theirs = request.params.get("protocolVersion")
            return {
                "protocolVersion": theirs if theirs in wire.HANDSHAKE else wire.HANDSHAKE[0],
                "capabilities": {"tools": {}},
                "serverInfo": wire.implementation(),
                "instructions": results.INSTRUCTIONS,
            }
        case "ping", False:
            return {}
        case "server/discover", True:
            capabilities: Json = {"tools": {}, "extensions": {wire.TASKS: {}}}
            about = {"supportedVersions": SUPPORTED, "capabilities": capabilities}
            return about | {"instructions": results.INSTRUCTIONS} | _UNCACHED
        case "tools/list", _:
            offered = tool_calls.offered(caller).items()
            tools = [results.definition(name, tool) for name, tool in offered if name != STATUS_TOOL]
            return {"tools": [*tools, results.STATUS_DEFINITION]} | (_UNCACHED if request.modern else {})
        case "tasks/get" | "tasks/update" | "tasks/cancel", True:
            return _about_task(request, caller)
    raise Fault(wire.NO_SUCH_METHOD, f"There is no method {request.method[:80]} here. Stopline offers only tools.", 404)


def _call(request: Request, caller: Caller, query: Json) -> Pending:
    name, arguments = request.text("name"), request.params.get("arguments")
    if not isinstance(arguments, dict | None):
        raise Fault(wire.INVALID_PARAMS, "params.arguments: write these as an object.")
    if name != STATUS_TOOL and not tool_calls.is_offered(caller, name):
        hint = suggest(name, [*tool_calls.offered(caller), STATUS_TOOL])
        raise Fault(wire.INVALID_PARAMS, f"This key has no tool named '{name[:80]}'. {hint}")
    try:
        if name == STATUS_TOOL:
            run, replayed = tool_calls.latest(caller, as_text((arguments or {}).get("run_id"))), False
        else:
            run, replayed = tool_calls.call(caller, name, arguments or {}, query)
    except Problem as problem:
        refusal = results.refusal(_in_words(problem, name))
        return lambda _: refusal

    def finish(deadline: float) -> Json:
        as_task, store = request.takes_tasks and name != STATUS_TOOL, caller.service.store
        now = (
            run
            if as_task and _waits_for_people(run)
            else starting.wait_for(run, deadline - time.monotonic(), store.read)
        )
        if as_task and not now.settled:
            return results.task(now.id, now, store.setup, replayed=replayed) | {"resultType": "task"}
        return results.of_run(now, store.setup, replayed=replayed)

    return finish


def _waits_for_people(run: Run) -> bool:
    return run.status in ("awaiting_approval", "paused")


def _in_words(problem: Problem, name: str) -> str:
    if name == STATUS_TOOL:
        return problem.detail
    if problem.status >= 500:  # the commit may have landed
        return f"{problem.detail} It is safe to make the same call again, with the same arguments."
    if problem.field and problem.field != "tool" and not problem.field.startswith(("arguments", "approvers")):
        return f"Nothing was done. Whoever built this workflow must mend the MCP address, after its ?. {problem.detail}"
    return f"Nothing was done. {problem.detail}"


def _about_task(request: Request, caller: Caller) -> Json:
    if not request.takes_tasks:
        needed: Json = {"requiredCapabilities": {"extensions": {wire.TASKS: {}}}}
        raise Fault(wire.CAPABILITY_MISSING, f"Declare the extension {wire.TASKS} to use this.", data=needed)
    try:
        run = tool_calls.latest(caller, task_id := request.text("taskId"))
    except Problem as problem:
        if problem.status != 404:
            raise
        raise Fault(wire.INVALID_PARAMS, problem.detail) from None
    if request.method == "tasks/get":
        return results.task(task_id, run, caller.service.setup)
    if request.method == "tasks/cancel" and not run.settled:  # a review is a person's to close
        try:
            repairing.cancel(caller, run.id, Cancel())
        except Problem as problem:
            if problem.status != 409:  # it has ended meanwhile
                raise
    return {}
