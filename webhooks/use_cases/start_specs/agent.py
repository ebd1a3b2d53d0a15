"""An agent's start: its provider, task, tools and options."""

import hashlib
from collections.abc import Container
from typing import Any

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.problem import invalid
from jobs.model import Agent, Engine, Target
from jobs.rules.runs.start import Start
from webhooks.use_cases import engines
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    InlineTool,
    RunStart,
    validated,
)
from webhooks.use_cases.start_specs.common import start_of
from webhooks.use_cases.targets import Targets, not_alone

# The provider runs its own tools where no gate can see them, so only the two that merely read are passed on.
_HOSTED = ("web_search", "file_search")


def agent(body: RunStart, caller: Caller, header_key: str | None) -> Start:
    targets = Targets(caller, body.approvers)
    task = _input(body.input)
    if _is_empty(jsontext.parse_or_text(task) if isinstance(task, str) else task):
        remedy = "this is empty, so the model would have no task. Check that the field you mapped has a value."
        raise invalid("input", remedy)
    if body.send_at and body.post_to is None:
        raise invalid(
            "send_at", "this is the time of the post, so it needs `post_to`. The agent itself starts at once."
        )
    provider_name, provider = engines.for_start(body.provider, body.dry_run, caller)
    model = engines.model_of(body.model, provider_name, provider)
    options, limits = engines.options_for(provider, body.model_options), body.limits(caller.service.setup.limits)
    limits.max_output_tokens = options.pop("max_output_tokens", limits.max_output_tokens)
    if limits.max_cost:
        engines.check_priced(Engine(provider=provider_name, model=model), provider)
    tools, hosted = _tools(body.tools, targets, caller.space.tools)
    engines.check_hosted(hosted, provider)
    plan = Agent(
        input=task,
        model=model,
        provider=provider_name,
        tools=tools,
        hosted_tools=hosted,
        post_to=_post_to(body, targets),
        safety_identifier=hashlib.sha256(body.user.encode()).hexdigest() if body.user else None,
        options=options,
        **body.model_dump(include={"instructions", "output_schema", "post_field", "on_limit", "on_reject"}),
    )
    return start_of(body, caller, header_key, limits, [], body, kind="agent", agent=plan, inline=targets.sealed())


def _tools(entries: list[Any], targets: Targets, configured: Container[str]) -> tuple[list[Target], list[Json]]:
    tools: dict[str, Target] = {}
    hosted: list[Json] = []
    for position, entry in enumerate(entries):
        field = f"tools.{position}"
        if entry in _HOSTED and entry not in configured:
            entry = {"type": entry}
        if isinstance(entry, dict) and "action" in entry:
            raise not_alone(field)
        if isinstance(entry, str):
            target = targets.for_a_model(entry, "tools")
        elif isinstance(entry, dict) and (kind := entry.get("type", "function")) != "function":
            if kind not in _HOSTED:
                remedy = (
                    "the provider would run this tool itself, past every approval. Only web_search and file_search may."
                )
                raise invalid(field, remedy, "hosted_tool_refused")
            targets.check_allowed(kind, field)
            if kind == "file_search" and not entry.get("vector_store_ids"):
                raise invalid(field, 'say where to search: {"type": "file_search", "vector_store_ids": ["vs_…"]}.')
            hosted.append(entry)
            continue
        else:
            inline = validated(InlineTool, entry, field)
            if not inline.name:
                raise invalid(f"{field}.name", "give the tool a name for the model to call it by.")
            if inline.mcp_tool and inline.parameters is None:
                remedy = (
                    "only a configured tool's are fetched from its MCP server. Give them, or add the tool in Settings."
                )
                raise invalid(f"{field}.parameters", remedy)
            target = targets.inline(dict(inline), inline.name, f"{field}.url")[0]
        if tools.setdefault(target.tool, target) != target:
            raise invalid(field, f"two different tools are named {target.tool}. Rename one.")
    return list(tools.values()), hosted


def _post_to(body: RunStart, targets: Targets) -> Target | None:
    if body.post_to is None:
        return None
    if isinstance(body.post_to, str) and "://" not in body.post_to:
        target, tool = targets.named(body.post_to.strip(), "post_to")
    else:
        inline = validated(
            InlineTool, {"url": body.post_to} if isinstance(body.post_to, str) else body.post_to, "post_to"
        )
        target, tool = targets.inline(dict(inline), inline.name, "post_to")
    required = (tool.parameters or {}).get("required", [])
    if not body.output_schema and (needed := [name for name in required if name != body.post_field]):
        remedy = f"{target.tool} needs {', '.join(needed)}, and a text answer fills only {body.post_field}."
        raise invalid("post_field", f"{remedy} Change post_field, or give an output_schema with those fields.")
    return target


def _input(given: Any) -> str | list[Json]:
    """Text, or a list of messages. Any other data is handed to the model as its JSON."""
    value = jsontext.parse_or_text(given) if isinstance(given, str) and given.lstrip().startswith("[") else given
    if (
        isinstance(value, list)
        and value
        and all(isinstance(item, dict) and {"role", "content"} <= item.keys() for item in value)
    ):
        return [{"role": message["role"], "content": message["content"]} for message in value]
    return jsontext.as_text(given)


def _is_empty(value: Any, *, in_message: bool = False) -> bool:
    """Whether it holds nothing to read. A message's role and the types of its parts are only its wrapping."""
    if isinstance(value, dict):
        if value.keys() == {"role", "content"} or value == {"role": "user"}:
            return _is_empty(value.get("content"), in_message=True)
        value = [inner for name, inner in value.items() if not (in_message and name == "type")]
    if isinstance(value, list):
        return all(_is_empty(inner, in_message=in_message) for inner in value)
    return value is None or (isinstance(value, str) and not value.strip())
