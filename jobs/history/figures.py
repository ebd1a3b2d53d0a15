"""What a report is made of. reports.py reads these from the tables."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_VERDICTS = {"approve": "approved", "reject": "rejected", "request_changes": "changes_requested"}


class Period(NamedTuple):
    since: float | None
    until: float | None


def outcome(verdict: str, edited: bool) -> str:
    """A yes with changes is told from a plain one."""
    return "edited" if verdict == "approved" and edited else verdict


@dataclass
class Answers:
    counts: Counter[str] = field(default_factory=Counter)  # by outcome
    median: float | None = None  # seconds, of those that a person decided
    longest: float | None = None

    @property
    def total(self) -> int:
        return self.counts.total()

    def add(self, verdict_or_vote: str, edited: bool, count: int) -> None:
        self.counts[outcome(_VERDICTS.get(verdict_or_vote, verdict_or_vote), edited)] += count


@dataclass(frozen=True)
class ModelUse:
    provider: str | None
    model: str
    runs: int
    input_tokens: float
    output_tokens: float
    cost: float | None
    unpriced: int  # runs whose cost is not known


@dataclass(frozen=True)
class Decision:
    run_id: str
    number: int
    approval_id: str
    effect_id: str
    workspace: str
    key_name: str
    tool: str
    effects: int
    approvers: str
    verdict: str
    decided_by: str | None
    edited: bool
    edited_by: str | None
    comment: str | None
    asked_at: float
    decided_at: float | None
    seconds: float | None
    title: str | None
    subject: str | None
    idempotency_key: str
    erased_at: float | None
    request: str | None  # its arguments as they now are, unless it is about several effects

    @property
    def outcome(self) -> str:
        return outcome(self.verdict, self.edited)


@dataclass(frozen=True)
class Figures:
    asked: Answers
    by_tool: dict[str, Answers]
    by_person: dict[str, Answers]
    actions: dict[str, Counter[str]]  # by tool, its writes by state. The busiest comes first
    statuses: Counter[str]
    stop_reasons: Counter[str]
    models: list[ModelUse]
    latest: list[Decision]

    @property
    def cost(self) -> float | None:
        costs = [use.cost for use in self.models if use.cost is not None]
        return sum(costs) if costs else None
