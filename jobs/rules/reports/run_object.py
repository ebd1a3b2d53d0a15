"""The run object of every answer and callback. Each key is always present, so that field mappings hold."""

from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from approval.votes import Approval, State
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from connectors.common.text import iso
from jobs import model
from jobs.config import Setup
from jobs.model import (
    Effect,
    EffectState,
    Kind,
    Message,
    Run,
    Status,
    StopReason,
)
from jobs.rules import ledger
from jobs.rules.reports import next_actions, summary
from jobs.rules.reports.next_actions import Action

# A workflow editor can only map fields that it has seen a value for.
_SAMPLE = {
    "summary": "This was a test, and the request is valid. Nothing was sent and nobody was asked.",
    "result": {"id": "sample"},
    "decided_by": "approver@example.com",
    "comment": "A sample comment.",
}


# As they are stored, but with every key.


class Limits(model.Limits, omit_defaults=False):
    pass


class Usage(model.Usage, omit_defaults=False):
    pass


class Response(model.Response, omit_defaults=False):
    pass


class EffectApproval(Plain):
    id: str
    state: State
    digest: str
    approvers: list[str]
    decided_by: list[str]
    edited: bool
    comment: str | None
    expires_at: str


class EffectObject(Plain):
    id: Annotated[str, Meta(description="Also sent to the receiver, as Idempotency-Key.")]
    tool: str
    read_only: bool
    arguments: Json
    destination: str | None
    state: EffectState
    detail: Annotated[str | None, Meta(description="Why it is in this state.")]
    attempts: int
    response: Response | None
    approval: EffectApproval | None
    duplicate_of: str | None
    undoes: str | None
    dropped_by: str | None = None


class DeliveryObject(Plain):
    kind: Literal["callback", "ask", "remind", "notice"]
    to: str
    state: Literal["pending", "delivered", "undelivered"]
    attempts: int
    error: str | None


class ProviderObject(Plain):
    response_id: str | None
    code: str | None
    message: str | None
    category: Annotated[str | None, Meta(description="Of a safety stop, if the provider names one.")] = None
    name: Annotated[str | None, Meta(description="The one of `providers` that it runs on.")] = None
    model: Annotated[str | None, Meta(description="With `name`, or after a resume on another model.")] = None


class RunObject(Plain):
    id: str
    kind: Kind
    workspace: str | None = None
    title: str | None
    subject: str | None = None
    status: Status
    stop_reason: StopReason | None
    summary: Annotated[
        str, Meta(description="In plain words: why it stopped, what was done, what was not, what to do next.")
    ]
    safe_to_retry: bool
    next_actions: list[Action]
    output: Annotated[str | None, Meta(description="The agent's final answer, as approved.")]
    output_json: Any
    partial_output: str | None
    result: Annotated[Any, Meta(description="The receiver's reply to the last applied write.")]
    decided_by: str | None
    edited: bool
    comment: str | None
    changes_requested: Annotated[
        bool, Meta(description="It stopped as approval_rejected because an approver asked for changes.")
    ]
    applied_count: int
    unknown_count: int
    not_sent_count: int
    failed_count: int
    effects: list[EffectObject]
    evidence: Annotated[Json | None, Meta(description="The calls behind loop_detected or inconsistent_output.")]
    provider: ProviderObject
    usage: Usage
    limits: Limits
    deliveries: list[DeliveryObject]
    warnings: list[str]
    parent_id: str | None
    retried_as: str | None
    undone_by: str | None
    cannot_undo: list[str]
    idempotency_key: str
    replayed: bool
    test: bool
    context: Any
    url: str
    send_at: str | None = None
    created_at: str
    settled_at: str | None
    erased_at: Annotated[str | None, Meta(description="Since then, what was said in it is blank.")] = None


def describe(run: Run, setup: Setup) -> RunObject:
    done = next_actions.done(run)
    results = [effect for effect in run.having("applied", "duplicate") if not effect.read_only or not run.spec.agent]
    last = max(reversed(results), key=lambda effect: effect.attempts[-1].at if effect.attempts else 0, default=None)
    rejected = run.stop is not None and run.stop.reason == "approval_rejected"
    decision = _last_decision(run, rejected)
    described = RunObject(
        id=run.id,
        kind=run.spec.kind,
        workspace=run.spec.workspace,
        title=run.spec.title,
        subject=run.spec.subject,
        status=run.status,
        stop_reason=run.stop.reason if run.stop else None,
        summary=summary.summarise(run, setup),
        safe_to_retry=next_actions.safe_to_retry(run),
        next_actions=next_actions.available(run, setup),
        output=run.output if run.finished else None,
        output_json=run.output_json if run.finished else None,
        partial_output=None if run.finished else run.partial_output,
        result=last.response.body if last and last.response else None,
        decided_by=", ".join(decision.decided_by) if decision else None,
        edited=bool(decision and decision.edited_by),
        comment=decision.comment if decision else None,
        changes_requested=bool(rejected and decision and decision.changes_requested),
        applied_count=len(done),
        unknown_count=len(run.writes("unknown")),
        not_sent_count=len(ledger.not_sent(run)),
        failed_count=len(run.writes("failed")),
        effects=[_effect(run, effect) for effect in run.effects],
        evidence=run.stop.evidence if run.stop else None,
        provider=_provider(run),
        usage=_usage(run.usage),
        limits=Limits(**structs.asdict(run.limits)),
        deliveries=[_delivery(run, message) for message in run.messages if message.state != "dropped"],
        warnings=summary.warnings(run, setup),
        parent_id=run.spec.parent_id,
        retried_as=run.retried_as,
        undone_by=run.undone_by,
        cannot_undo=run.cannot_undo,
        idempotency_key=run.spec.idempotency_key,
        replayed=False,
        test=run.spec.test,
        context={} if run.spec.context is None else run.spec.context,
        url=console_url(run, setup),
        send_at=iso(run.send_at) if run.send_at else None,
        created_at=iso(run.created_at),
        settled_at=iso(run.settled_at) if run.settled_at else None,
        erased_at=iso(run.erased_at) if run.erased_at else None,
    )
    return structs.replace(described, **_SAMPLE) if run.spec.test else described


def _last_decision(run: Run, rejected: bool) -> Approval | None:
    """Of a run that a no has stopped, that no, whatever was approved after it."""
    decisions = [effect.approval for effect in run.effects if effect.approval and effect.approval.decided_by]
    if rejected:
        revised = {effect.revises for effect in run.effects}
        standing = (effect.approval for effect in run.having("not_sent") if effect.id not in revised)
        decisions = [approval for approval in standing if approval and approval.state == "rejected"] or decisions
    return max(decisions, key=lambda approval: approval.decided_at or 0, default=None)


def console_url(run: Run, setup: Setup) -> str:
    return f"{setup.base_url(run)}/console/runs/{run.id}"


def _usage(used: model.Usage) -> Usage:
    shown = Usage(**structs.asdict(used))
    shown.seconds, shown.cost = round(used.seconds, 1), used.cost and round(used.cost, 8)
    return shown


def _provider(run: Run) -> ProviderObject:
    engine = run.engine if run.spec.agent and (run.moved_to or run.agent.provider) else None
    named = {"name": engine.provider, "model": engine.model} if engine else {}
    return ProviderObject(**structs.asdict(run.provider), **named)


def _effect(run: Run, effect: Effect) -> EffectObject:
    return EffectObject(
        id=effect.id,
        tool=effect.tool,
        read_only=effect.read_only,
        arguments=effect.arguments,
        destination=effect.destination,
        state=run.shown_state(effect),
        detail=effect.detail,
        attempts=len(effect.attempts),
        response=Response(**structs.asdict(effect.response)) if effect.response else None,
        approval=_approval(approval) if (approval := run.approval_of(effect)) else None,
        duplicate_of=effect.duplicate_of,
        undoes=effect.undoes.effect_id if effect.undoes else None,
        dropped_by=effect.dropped,
    )


def _approval(approval: Approval) -> EffectApproval:
    return EffectApproval(
        id=approval.id,
        state=approval.state,
        digest=approval.shown.digest,
        approvers=approval.approvers,
        decided_by=approval.decided_by,
        edited=approval.edited_by is not None,
        comment=approval.comment,
        expires_at=iso(approval.expires_at),
    )


def _delivery(run: Run, message: Message) -> DeliveryObject:
    assert message.state != "dropped"
    to = next((waiter.shown_url for waiter in run.waiters if waiter.id == message.to), message.to)
    return DeliveryObject(
        kind=message.kind,
        to=to,
        state=message.state,
        attempts=message.attempts,
        error=message.error,
    )
