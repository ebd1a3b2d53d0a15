"""What the console calls things. Beside a name stands its tone, which console.css turns into a colour and a sign."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any

from approval import previews
from approval.fields import Field, Look, fields_of, label
from approval.visible_text import visible
from connectors.common import jsontext
from connectors.common.text import DAY, HOUR, MINUTE, counted, iso, shorten, spoken_span, spoken_time
from jobs.model import Effect, EffectState, Run, Status, StopReason
from jobs.rules import ledger
from jobs.rules.effects.sheets import heading
from jobs.rules.reports.approval_view import title_of
from jobs.tools import is_host

__all__ = ["counted", "is_host", "iso", "label", "shorten", "spoken_span", "spoken_time", "title_of", "visible"]

STATUSES: dict[Status, tuple[str, str]] = {
    "needs_review": ("Needs review", "bad"),
    "awaiting_approval": ("Awaiting approval", "warn"),
    "awaiting_claim": ("Awaiting its workflow", "info"),
    "scheduled": ("Scheduled", "info"),
    "queued": ("Queued", "info"),
    "running": ("Running", "info"),
    "paused": ("Paused", "warn"),
    "stopping": ("Stopping", "info"),
    "completed": ("Completed", "good"),
    "stopped": ("Stopped", "plain"),
}
REASONS: dict[StopReason, str] = {
    "provider_safety_stop": "Safety stop",
    "outcome_unknown": "Outcome unknown",
    "cancelled": "Cancelled",
    "approval_rejected": "Rejected",
    "approval_expired": "Approval expired",
    "claim_expired": "Never claimed",
    "effect_failed": "Action failed",
    "duplicate_conflict": "Conflicts with another run",
    "model_refused": "Model declined",
    "provider_unavailable": "Provider unavailable",
    "provider_error": "Provider error",
    "time_budget": "Time limit",
    "step_budget": "Step limit",
    "token_budget": "Token limit",
    "cost_budget": "Cost limit",
    "loop_detected": "Going in circles",
    "inconsistent_output": "Inconsistent answer",
    "internal_error": "Internal error",
}
STATES: dict[EffectState, tuple[str, str]] = {
    "applied": ("Done", "good"),
    "unknown": ("Unknown", "bad"),
    "failed": ("Failed", "bad"),
    "not_sent": ("Not sent", "plain"),
    "undone": ("Undone", "info"),
    "duplicate": ("Already done", "plain"),
    "awaiting_approval": ("Awaiting approval", "warn"),
    "planned": ("Not sent yet", "plain"),
    "ready": ("Not sent yet", "plain"),
    "sending": ("Sending", "info"),
}
KINDS = {
    "agent": "Agent run",
    "effects": "Workflow request",
    "action": "A step of a workflow",
    "question": "Question",
    "undo": "Undo",
}
LIMITS = {
    "max_steps": "Steps",
    "max_tool_calls": "Tool calls",
    "max_seconds": "Working seconds",
    "max_step_seconds": "Seconds for one step",
    "max_tokens": "Tokens",
    "max_output_tokens": "Tokens for one answer",
    "max_cost": "Cost",
}
MESSAGES = {"callback": "Result", "ask": "Approval request", "remind": "Reminder", "notice": "Notice"}
DELIVERIES = {"pending": ("On its way", "info"), "delivered": ("Delivered", "good"), "undelivered": ("Failed", "bad")}


def state_of(run: Run, effect: Effect) -> tuple[str, str]:
    if effect.state == "applied" and run.spec.kind == "question":
        return "Approved", "good"
    if effect.state == "applied" and effect.read_only:
        return "Looked up", "read"
    if effect.state == "applied" and effect.response and effect.response.handed_over:
        return "Handed over", "good"
    if effect.state == "sending" and run.is_action:
        return "Claimed", "info"
    if effect.state == "not_sent" and run.spec.kind == "question":
        return "Not approved", "plain"
    if effect.dropped and effect.state in ("not_sent", *ledger.UNSENT):
        return "Dropped", "plain"
    return STATES["planned" if run.settled and effect.state in ledger.UNSENT else run.shown_state(effect)]


def tally(run: Run) -> Counter[tuple[str, str]]:
    """How many of its writes are in each state."""
    earlier = {effect.id for effect in run.earlier}
    own = [effect for effect in run.effects if not (run.spec.batch and effect.duplicate_of in earlier)]
    return Counter(state_of(run, effect) for effect in run.earlier + own if not effect.read_only or run.spec.batch)


def name_of(run: Run, effect: Effect) -> str:
    if run.spec.kind == "question":
        return "Question"
    return f"Undo: {heading(run, effect)}" if effect.undoes else heading(run, effect)


def fields(value: Any, look: Look | None = None) -> list[Field]:
    return fields_of(jsontext.parse_or_text(value) if isinstance(value, str) else value, [], look or Look())


def in_a_line(value: Any, look: Look | None = None) -> str:
    said = (f"{field.label}: {shorten(previews.words_of(field), 120)}" for field in fields(value, look)[:8])
    return shorten(" · ".join(said), 240)


def event_of(run: Run, look: Callable[[Run, Effect], Look]) -> str:
    """What tells it from other runs. The key of a call over MCP is only a hash."""
    untitled = run.spec.kind in ("effects", "action") and len(run.effects) == 1 and not run.spec.title
    said = shorten(in_a_line(run.effects[0].arguments, look(run, run.effects[0])), 100) if untitled else ""
    return " · ".join(filter(None, [said, "" if said and run.spec.over_mcp else run.spec.idempotency_key]))


def number(value: float) -> str:
    return f"{value:,.{1 if value >= 100 else 4}f}".rstrip("0").rstrip(".")


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def clock(at: float, beside: float, zone: tzinfo) -> str:
    """The time of day, with the date when that is not the date of `beside`."""
    when, other = datetime.fromtimestamp(at, zone), datetime.fromtimestamp(beside, zone)
    return f"{when:%H:%M:%S}" if when.date() == other.date() else f"{when.day} {when:%b, %H:%M}"


def day(at: float, zone: tzinfo) -> str:
    when = datetime.fromtimestamp(at, zone)
    return f"{when.day} {when:%b %Y}"


def ago(now: float, at: float) -> str:
    for size, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if now - at >= size:
            return f"{counted(int((now - at) // size), unit)} ago"
    return "just now"
