"""What a trial saw. The checker reads nothing else."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Arrival:
    """A write, as the receiver logged it."""

    at: float
    tool: str
    effect_id: str  # its Idempotency-Key
    body: dict  # `act` names the business act, whichever run or effect carries it
    acted: bool = True  # false if the receiver turned it away
    workspace: str = ""  # whose receiver it is
    version: int | None = None  # of the tool that is changed under live runs
    forgotten: bool = False  # a failover lost the record that it began


@dataclass(frozen=True)
class Callback:
    run_id: str
    waiter: str  # the path of its callback_url
    status: str
    proceed: bool
    taken: bool = True  # false if the waiter answered with an error


@dataclass(frozen=True)
class Accepted:
    """A start that was answered with 200 or 202."""

    key: str
    run_id: str
    waiter: str | None  # a call over MCP has none
    workspace: str = ""


@dataclass(frozen=True)
class Yes:
    """Noted before the decision is posted, since one whose answer is lost may still count."""

    at: float
    effect_id: str
    body: dict


@dataclass(frozen=True)
class Answer:
    """What an agent was told of its call over MCP."""

    act: str
    run_id: str
    status: str
    is_error: bool


@dataclass
class History:
    # Seen from outside.
    arrivals: list[Arrival] = field(default_factory=list)
    callbacks: list[Callback] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)
    yeses: list[Yes] = field(default_factory=list)
    cancels: list[dict] = field(default_factory=list)  # the run object that acknowledged each
    pauses: list[str] = field(default_factory=list)  # the note of each acknowledged pause
    errors: list[str] = field(default_factory=list)  # crashes, tracebacks, and answers that no caller should get
    answers: list[Answer] = field(default_factory=list)
    silent_claims: list[str] = field(default_factory=list)  # the effects that were claimed and never reported
    safety_stops: set[str] = field(default_factory=set)  # the keys for which a provider gave one
    times: dict[str, float] = field(default_factory=dict)  # each send_at, by key
    rows: dict[str, list[str]] = field(default_factory=dict)  # the acts of each batch, by key
    dropped: set[str] = field(default_factory=set)  # the acts that approvers dropped
    spared: set[str] = field(default_factory=set)  # the cases that met only faults which leave no doubt
    listed: dict[str, set[str]] = field(default_factory=dict)  # the runs that each workspace's key is shown
    # Told by Stopline at the end.
    runs: dict[str, dict] = field(default_factory=dict)
    audit: list[dict] = field(default_factory=list)  # in the order of the commits
    lost: Counter = field(default_factory=Counter)  # how many of each run's events a failover has lost
    copied: dict[str, tuple[str, int]] = field(default_factory=dict)  # in SQL: each run's status and number of events

    def effects(self):
        return {effect["id"]: effect for run in self.runs.values() for effect in run["effects"]}

    def doubtful_runs(self):
        """The runs that ended with an unknown effect, or were stopped by one that a late answer has settled since."""
        return [run for run in self.runs.values() if run["unknown_count"] or run["stop_reason"] == "outcome_unknown"]
