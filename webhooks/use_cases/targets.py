"""Turns the tools and URLs that a request names into targets, refusing what its key or the address guard forbids."""

from typing import Any
from urllib.parse import urlsplit

from approval.policy import quorum_fault
from connectors.common.inputs import field_names, suggest
from connectors.common.problem import Problem, invalid
from jobs.model import Target, Waiter
from jobs.rules.messages import outbox
from jobs.tools import Tool
from webhooks.use_cases import definitions
from webhooks.use_cases.addresses import check_address
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import Callback

_BLANK = Tool.model_construct()  # copying it is cheaper than constructing one


def waiter_for(fields: Callback, caller: Caller) -> Waiter | None:
    if fields.callback_url is None:
        return None
    check_address(fields.callback_url, "callback_url", caller.service, confined=caller.is_confined)
    return outbox.new_waiter(fields.callback_url, fields.callback_on, fields.context, caller.service.setup, caller.name)


def not_alone(field: str) -> Problem:
    remedy = (
        "a step that the workflow performs itself stands alone, so it cannot be one of `steps` or an agent's tool. "
        "Start it by itself at /v1/effects."
    )
    return invalid(field, remedy, "action_stands_alone")


class Targets:
    """The tools of one request."""

    def __init__(self, caller: Caller, approvers: list[str]) -> None:
        self._caller = caller
        self._setup = caller.service.setup
        self._approvers = approvers
        self._inline: list[Tool] = []
        self._checked: set[tuple[str, bool]] = set()
        self._fetched: set[str] = set()
        self._check_approvers(approvers, "approvers")

    def sealed(self) -> list[str]:
        return [self._setup.seal(tool) for tool in self._inline]

    def named(self, name: str, field: str, *, alone: bool = False) -> tuple[Target, Tool]:
        space = self._caller.space
        tools = space.tools
        if name not in tools:
            usable = [known for known in tools if self._caller.may_use(known)]
            hint = suggest(name, usable) if usable else "Add tools in the console, under Settings."
            raise invalid(field, f"there is no tool named '{name[:80]}'. {hint}", "unknown_tool")
        self.check_allowed(name, field)
        if tools[name].performed_by == "workflow" and not alone:
            raise not_alone(field)
        self._check(tools[name], field, confined=space.confines(f"tools.{name}"))
        if name not in self._fetched:
            self._fetched.add(name)
            definitions.pin_new(self._caller, [name])
        return Target(tool=name), tools[name]

    def for_a_model(self, name: str, field: str) -> Target:
        target, tool = self.named(name, field)
        if tool.mcp_tool and tool.parameters is None and name not in self._caller.space.pins:
            detail = (
                f"{field}: the MCP server of {name} has not yet said what that tool takes, so no model can use it. "
                "See why in the console, under Settings, Tools. Then send this again."
            )
            raise Problem(503, "tool_not_described", detail, field=field, retry_after=20)
        return target

    def inline(self, fields: dict[str, Any], name: str | None, field: str) -> tuple[Target, Tool]:
        """`fields` have been validated, and may hold more than a tool's."""
        caller = self._caller
        tool = _BLANK.model_copy(update={name: fields[name] for name in field_names(Tool)})
        if tool.performed_by == "workflow":
            raise not_alone(field.removesuffix(".url"))
        if not caller.may_name_urls:
            detail = (
                f"{field}: the key '{caller.own_name}' may not name URLs itself. Use a configured tool, "
                f"or set keys.{caller.own_name}.inline to true: in the console, “It may name addresses itself”."
            )
            raise Problem(403, "inline_not_allowed", detail, field=field)
        plain_lookup = tool.read_only and tool.method == "GET" and tool.approval is None
        if not (tool.policy.always_asks or plain_lookup):
            caller.require("decide", to="send to a URL of its own without approval")
        if tool.undo:
            caller.require("decide", to="define an undo of its own, which is sent without approval")
        if tool.auth:  # a receiver takes the token as proof that the operator chose it
            caller.require("decide", to="have a token signed for a URL of its own")
        return self._keep(tool, name or urlsplit(tool.url).hostname or "", field)

    def action(self, fields: dict[str, Any], name: str) -> tuple[Target, Tool]:
        """Any key may, with any approval: its workflow could do the step without asking."""
        kept = {field: fields[field] for field in ("description", "parameters", "approval", "dedupe_key", "rate_limit")}
        return self._keep(Tool.model_construct(None, performed_by="workflow", **kept), name, "action")

    def check_allowed(self, name: str, field: str) -> None:
        if not self._caller.may_use(name):
            key = self._caller.own_name
            detail = f"{field}: the key '{key}' may not use {name}. Add it to keys.{key}.tools."
            raise Problem(403, "tool_not_allowed", detail, field=field)

    def _keep(self, tool: Tool, name: str, field: str) -> tuple[Target, Tool]:
        self._check_approvers(tool.policy.approvers, "approval.approvers")
        self._check(tool, field, confined=self._caller.is_confined)
        if tool not in self._inline:
            self._inline.append(tool)
        return Target(tool=name, inline=self._inline.index(tool)), tool

    def _check(self, tool: Tool, field: str, *, confined: bool) -> None:
        for url in [endpoint.url for endpoint in (tool, tool.verify, tool.undo) if endpoint and endpoint.url]:
            if (url, confined) not in self._checked:  # or each row of a batch would look its host up
                check_address(url, field, self._caller.service, confined=confined)
                self._checked.add((url, confined))
        if fault := quorum_fault(
            tool.policy.quorum, tool.policy.approvers or self._approvers or self._caller.space.approvers
        ):
            raise invalid("approvers", f"{fault}.")

    def _check_approvers(self, approvers: list[str], field: str) -> None:
        for approver in approvers:
            if not self._caller.may_name(approver):
                detail = (
                    f"{field}: the key '{self._caller.own_name}' may not name {approver}. "
                    f"Add it, or a pattern such as *@example.com, to keys.{self._caller.own_name}.approvers."
                )
                raise Problem(403, "approver_not_allowed", detail, field=field)
