"""Tools, runs and tasks as a model reads them. None of it holds a link that decides anything."""

from typing import Any

from approval.fields import label
from connectors.common import jsontext
from connectors.common.jsontext import Json, as_text
from connectors.common.text import iso, sentence
from connectors.mcp import wire
from jobs.config import Setup
from jobs.model import Run
from jobs.rules.reports.run_object import RunObject, describe
from jobs.tools import Tool

STATUS_TOOL = "stopline_status"
STATUS_DEFINITION: Json = {
    "name": STATUS_TOOL,
    "description": (
        "Find out how an earlier tool call ended, if its answer was “Not done yet”. It waits a little for the end, "
        "and changes nothing. Use this instead of making that call again."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {"run_id": {"type": "string", "description": "From that answer. It starts with run_."}},
        "required": ["run_id"],
    },
    "annotations": {"readOnlyHint": True},
}
INSTRUCTIONS = (
    "A person may have to approve a call to these tools, and may change it. If the answer is “Not done yet”, the call "
    f"is stored and goes ahead once it is approved: never make it again. Ask {STATUS_TOOL}, or say that it is pending."
)
_REPLAYED = "This same call was made before, so nothing new was started. This is the answer to that first call."
_POLL_MS = 2000


def definition(name: str, tool: Tool) -> Json:
    return {
        "name": name,
        "description": tool.description or label(name),
        "inputSchema": _input_schema(tool),
        "annotations": {"readOnlyHint": tool.read_only},
    }


def of_run(run: Run, setup: Setup, *, replayed: bool = False) -> Json:
    """Some clients give the model only the text, some only the fields, and n8n only an error's first text."""
    told = describe(run, setup)
    news = [_REPLAYED] * replayed + _from_approver(run, told)
    summary = " ".join([told.summary, *news, *_advice(run)])
    if run.status != "completed" or told.result in (None, ""):
        texts = [summary]
    else:
        plain = not news and all(
            e.state == "applied" and not (e.response and e.response.handed_over) for e in run.effects
        )
        texts = [as_text(told.result)] if plain else [as_text(told.result), summary]
    return {
        "content": [{"type": "text", "text": text} for text in texts],
        "structuredContent": {
            "run_id": run.id,
            "status": told.status,
            "stop_reason": told.stop_reason,
            "summary": summary,
            "result": told.result,
            "replayed": replayed,
        },
        "isError": run.settled and run.status != "completed",
    }


def refusal(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def task(task_id: str, run: Run, setup: Setup, *, replayed: bool = False) -> Json:
    """A failure of the run is a task that has `completed` with an error as its result."""
    result = of_run(run, setup, replayed=replayed)
    cancelled = run.stop is not None and run.stop.reason == "cancelled" and run.status == "stopped"
    status = "cancelled" if cancelled else "completed" if run.settled else "working"
    return {
        "taskId": task_id,
        "status": status,
        "statusMessage": result["structuredContent"]["summary"],
        "createdAt": iso(run.created_at),
        "lastUpdatedAt": iso(run.settled_at or run.created_at),
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    } | ({"result": result | {"resultType": "complete"}} if status == "completed" else {})


def _from_approver(run: Run, told: RunObject) -> list[str]:
    said = [
        f"An approver changed the arguments to these: {jsontext.dump(effect.arguments)}."
        for effect in run.effects
        if effect.proposed is not None
    ]
    if told.comment and told.comment not in told.summary:
        said.append(sentence(f"The approver wrote: “{told.comment}”"))
    return said + (["Make those changes, and call the tool again."] if told.changes_requested else [])


def _advice(run: Run) -> list[str]:
    """The summary's own advice is for a person."""
    if not run.settled:
        return [f"It goes ahead by itself. To hear how it ends, call {STATUS_TOOL} with run_id {run.id}."]
    if run.status == "completed" or run.sent_back() or all(effect.read_only for effect in run.effects):
        return []
    return [f"Do not make this call again, or try another way to do it. Tell the user, and name {run.id}."]


def _input_schema(tool: Tool) -> Json:
    """n8n sends only the fields that a schema names, unless it allows others outright. Then it also sends its own."""
    named: Json = {"properties": {name: {} for name in tool.placeholders}} if tool.placeholders else {}
    schema: Json = _unmirrored(tool.parameters or named)
    if "properties" not in schema:
        return {"properties": {}, "additionalProperties": True} | schema | {"type": "object"}
    kept = {name: rule for name, rule in schema.items() if (name, rule) != ("additionalProperties", True)}
    return kept | {"type": "object"}


def _unmirrored(schema: Any) -> Any:
    """A server behind Stopline may want arguments as headers. Stopline sends those itself."""
    if isinstance(schema, dict):
        return {
            n: _unmirrored(inner) for n, inner in schema.items() if not (n == wire.MIRRORED and isinstance(inner, str))
        }
    return [_unmirrored(inner) for inner in schema] if isinstance(schema, list) else schema
