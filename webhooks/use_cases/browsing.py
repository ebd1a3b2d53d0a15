"""What a key can look at: runs and tools."""

from jobs.model import Run
from jobs.rules import indexes
from jobs.store.reader import Page
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import RunFilter
from webhooks.use_cases.responses import ToolObject


def read_run(caller: Caller, run_id: str) -> Run:
    caller.require("read")
    return caller.visible(caller.service.store.read.run(run_id))


def find_runs(caller: Caller, fields: RunFilter, label: str | None = None) -> Page:
    caller.require("read")
    wanted = [
        label,
        indexes.status(fields.status) if fields.status else None,
        indexes.reason(fields.stop_reason) if fields.stop_reason else None,
        indexes.request(fields.idempotency_key.strip()) if fields.idempotency_key else None,
        indexes.subject(fields.subject) if fields.subject else None,
        indexes.key(name) if (name := key_named(caller, fields.key)) else None,
        None if caller.has("review") else indexes.key(caller.name),
    ]
    return caller.service.store.read.page([*filter(None, wanted)] or [indexes.ALL], fields.limit, fields.cursor)


def key_named(caller: Caller, name: str | None) -> str | None:
    """As the whole server knows it."""
    return name and caller.space.keys.get(name, name)


def tools(caller: Caller) -> list[ToolObject]:
    return [
        ToolObject(
            name=name,
            description=tool.description,
            read_only=tool.read_only,
            parameters=tool.parameters,
            approval="sometimes" if tool.policy.ask == "always" and tool.policy.when else tool.policy.ask,
            performed_by=tool.performed_by,
            can_undo=tool.undo is not None,
        )
        for name, tool in caller.space.tools.items()
        if caller.may_use(name)
    ]
