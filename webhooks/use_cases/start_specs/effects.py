"""Starts that need no model: requests, steps, actions and questions."""

import re
from collections.abc import Mapping
from typing import cast

from connectors.common.problem import invalid
from jobs.model import Limits, Target
from jobs.rules.runs.start import Planned, Start
from jobs.tools import Tool
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    EffectsStart,
    QuestionStart,
)
from webhooks.use_cases.start_specs.batch import batch
from webhooks.use_cases.start_specs.common import start_of
from webhooks.use_cases.start_specs.step import check_bare, fitted_to, given_in, plan_step, tightened
from webhooks.use_cases.targets import Targets, not_alone


def effects(body: EffectsStart, caller: Caller, header_key: str | None) -> Start:
    targets = Targets(caller, body.approvers)
    body.steps[:] = [step for step in body.steps if given_in(step, but=set())]  # a blank row is no step
    if body.steps and (places := [f"steps.{n}.action" for n, step in enumerate(body.steps) if step.action]):
        raise not_alone(places[0])
    if body.steps and body.action:
        raise not_alone("action")
    if body.action:
        body.action = _as_configured(body.action, caller.space.tools)
    configured = caller.space.tools.get((body.action or body.tool or "").strip())
    if body.items:
        return batch(body, targets, caller, header_key)
    if body.ask and not body.steps:
        body.ask = None  # one request has one question either way
    if not body.steps and ((configured and configured.performed_by == "workflow") or body.action):
        return _action(
            body, configured is not None and configured.performed_by == "workflow", targets, caller, header_key
        )
    if body.steps and (beside := given_in(body, but={"approval", "display"})):
        raise invalid(beside[0], "with `steps`, this belongs inside each step.")
    planned, read_before = [], []
    for position, step in enumerate(body.steps or [body]):
        if step.approval is None:
            step.approval = body.approval
        effect, old_arguments = plan_step(step, targets, f"steps.{position}." if body.steps else "")
        planned.append(effect)
        if step.tool:  # so that the fingerprint is of what was meant, not of how it was typed
            step.arguments = effect.arguments
        read_before.append(step.model_copy(update={"arguments": old_arguments}) if step.tool else step)
    before = body.model_copy(update={"steps": read_before}) if body.steps else cast(EffectsStart, read_before[0])
    together = len(planned) > 1 and (body.ask or ("together" if body.send_at else "each")) == "together"
    parts = {"kind": "effects", "inline": targets.sealed(), "together": together}
    return start_of(body, caller, header_key, Limits(), planned, before, **parts)


def question(body: QuestionStart, caller: Caller, header_key: str | None) -> Start:
    Targets(caller, body.approvers)
    details = (
        body.details if isinstance(body.details, dict) else {} if body.details is None else {"details": body.details}
    )
    planned = [Planned(Target(tool="approval"), details, read_only=True)]
    return start_of(body, caller, header_key, Limits(), planned, body, kind="question")


def _as_configured(action: str, tools: Mapping[str, Tool]) -> str:
    """People read send_invoice as "Send invoice", and will write it so."""
    alike = (name for name, tool in tools.items() if tool.performed_by == "workflow" and _bare(name) == _bare(action))
    return action if action in tools else next(alike, action)


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _action(body: EffectsStart, configured: bool, targets: Targets, caller: Caller, header_key: str | None) -> Start:
    """An action that has a configured tool's name is that tool, so no spelling gets round the operator's policy."""
    name = (body.action or body.tool or "").strip()
    if configured:
        check_bare(body, name, "", but={"action", "performed_by", "report_within"})
    target, tool = targets.named(name, "tool", alone=True) if configured else targets.action(dict(body), name)
    body.arguments = fitted_to(body.arguments, tool, "arguments")
    planned = Planned(target, body.arguments, must_ask=configured and tightened(body, name, tool, ""))
    # Both spellings have one fingerprint, so that a key still replays after the action has been configured.
    body.tool, body.action = name, None
    parts = {"kind": "action", "inline": targets.sealed()}
    within = body.report_within if "report_within" in body.model_fields_set else None
    return start_of(body, caller, header_key, Limits(), [planned], body, report_within=within, **parts)
