"""What is stored about a run. Changing a name, a meaning or a default here changes the stored format."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, get_args

from msgspec import field, structs

from approval.votes import Approval
from connectors.common.jsontext import Json, digest
from connectors.common.plain import Plain
from connectors.providers.conversation import Call
from jobs.watching import Index, Watched

FORMAT = 2
ERASED = "[erased]"  # stands for a text that an erasure has taken

Status = Literal[
    "queued",  # accepted, and waiting for a worker or for another run's business key
    "running",  # a request or a step is under way, or waits for its next try
    "awaiting_approval",  # only a person's decision, or its time limit, moves it on
    "awaiting_claim",  # its action may go, and only a workflow's claim, or its time limit, moves it on
    "scheduled",  # it may go, and waits for its send_at
    "paused",  # all that it could do next is held by a pause
    "stopping",  # it has a stop, and a request that had already begun has yet to land
    "completed",  # it did all that was asked
    "stopped",  # it ended early, for good, with nothing in doubt
    "needs_review",  # it ended early, and a person must reconcile, resume, retry, undo or cancel it
]
SETTLED: tuple[Status, ...] = ("completed", "stopped", "needs_review")
AT_REST: tuple[Status, ...] = (*SETTLED, "awaiting_claim")  # in these, the caller has something to do
StopReason = Literal[
    "cancelled",  # by a person or a workflow
    "approval_rejected",  # an approver said no
    "approval_expired",  # too few said yes in time
    "claim_expired",  # an action could go, and no workflow claimed it in time
    "effect_failed",  # a request provably did not happen, and will not be tried again
    "duplicate_conflict",  # another effect has the business key
    "model_refused",  # the model declined the task
    "provider_safety_stop",  # the provider's monitor or filter stepped in; never resumed
    "provider_unavailable",  # the provider kept failing, or the account is out of credit
    "provider_error",  # the provider refused the request, or failed in an unknown way
    "time_budget",  # max_seconds or max_step_seconds
    "step_budget",  # max_steps or max_tool_calls
    "token_budget",  # max_tokens or max_output_tokens
    "cost_budget",  # max_cost
    "loop_detected",  # the same calls got the same results three times
    "inconsistent_output",  # a call, a result or an answer does not fit what was declared
    "outcome_unknown",  # a write may or may not have happened
    "internal_error",  # a fault of our own, or the settings lack what the run needs
]
EffectState = Literal[
    "planned",  # its turn has not come, or it waits for a business key
    "awaiting_approval",  # people have been asked
    "ready",  # it may be sent; a worker, a pause, a rate limit or a backoff decides when
    "sending",  # the intent is stored, and its worker, or the workflow that claimed it, records the outcome
    "applied",  # the receiver did it
    "undone",  # it was applied, and an undo run took it back
    "failed",  # it was tried, and provably did not happen
    "unknown",  # it may have happened; a probe, a late outcome or a person settles that
    "not_sent",  # it was rejected, expired or stopped before it could happen
    "duplicate",  # another effect had done the same, and that one's reply stands for it
]
Standing = Literal[
    EffectState,
    "next",  # planned, and nothing keeps it from its turn
    "waiting",  # planned, and it waits for a business key
    "repeating",  # planned, and it waits to see how an equal row fares
    "probing",  # unknown, and its tool's `verify` may yet tell
]
_FEW_EFFECTS = 8  # these are looked through faster than they are indexed
Kind = Literal[
    "agent",  # a model chooses the effects
    "effects",  # the caller listed them
    "action",  # one effect, which the caller's workflow claims and performs
    "question",  # it only asks
    "undo",  # it takes another run's effects back
]
Outcome = Literal[
    "applied",  # the receiver did it
    "unsent",  # the receiver did nothing, and may accept it later
    "refused",  # the receiver did nothing, and would refuse it again
    "unknown",  # nothing proves either
]
# Each lane of a run is leased by itself, so that none waits for another's slow peer.
Lane = Literal[
    "work",  # sends, probes and model steps
    "tell",  # the first attempt of each callback
    "tell_again",  # their retries
    "ask",  # the first attempt of each message to an approver
    "ask_again",  # their retries
]
LANES: tuple[Lane, ...] = get_args(Lane)


class Limits(Plain):
    max_seconds: float | None = None
    max_step_seconds: float | None = None
    max_steps: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    max_output_tokens: int | None = None
    max_cost: float | None = None


class Usage(Plain):
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    cost: float | None = None


class Target(Plain):
    """A tool by name. An inline one also has its place among the run's sealed definitions."""

    tool: str
    inline: int | None = None


class Engine(Plain):
    """What an agent's steps run on."""

    provider: str | None = None
    model: str
    options: Json = {}


class Agent(Plain):
    input: str | list[Json]
    instructions: str | None = None
    model: str
    provider: str | None = None  # None is the `provider` setting, which has no name
    tools: list[Target] = []
    hosted_tools: list[Json] = []
    output_schema: Json | None = None
    post_to: Target | None = None
    post_field: str = "text"
    safety_identifier: str | None = None
    options: Json = {}
    on_limit: Literal["review", "stop"] = "review"
    on_reject: Literal["stop", "continue"] = "stop"


class Spec(Plain):
    """What was asked for. Only an erasure changes it."""

    kind: Kind
    key_name: str
    workspace: str | None = None
    idempotency_key: str
    key_record: str | None = None  # the shared record of that key, once the key itself is erased
    fingerprint: dict[str, str] = {}
    title: str | None = None
    subject: str | None = None  # whom it is about, for search and erasure
    over_mcp: bool = False  # someone else's agent called a tool
    context: Any = None
    approvers: list[str] = []
    expires_in: float | None = None
    report_within: float | None = None
    inline: list[str] = []
    agent: Agent | None = None
    display: dict[str, str] = {}
    batch: bool = False  # its effects are rows, none of which holds up the others
    together: bool = False  # nothing is sent until all of its effects have the yes that they need
    send_at: float | None = None
    timezone: str | None = None  # in which that is shown, if the request named one
    parent_id: str | None = None
    started_by: str | None = None  # the key that asked for this retry or undo
    test: bool = False  # a dry run: kept only to deliver its sample, and in no list
    local_url: str = ""  # where links lead while there is no public_url
    loopback: bool = False  # accepted by a server that only this machine can reach
    format_1: bool = False  # its key and fingerprint were taken with each number as the nearest float


class Attempt(Plain, frozen=True):  # type: ignore[misc]
    at: float
    request: str | None = None  # the fingerprint of what was sent
    outcome: Outcome | None = None
    reported: bool = False  # by the workflow that claimed it
    assumed: bool = False  # by a restore, which cannot know whether one was made
    cleared: bool = False  # a person found that it did not happen


class Response(Plain):
    status: int | None = None
    body: Any = None
    truncated: bool = False
    handed_over: bool = False


class Undoing(Plain):
    effect_id: str
    response: Any = None
    true_reply: str | None = None  # sealed


class Asked(Plain):
    """The question in which an effect was put together with others."""

    lead: str  # the effect that holds its approval
    at: float  # tells it from a later question with the same lead
    fingerprint: str  # of the request as it was then


class Share(Plain):
    """An effect's part in one of its policy's totals."""

    record: str
    amount: str
    makes: list[tuple[float, str]]  # for each of the total's windows, the sum that it made when it joined
    sent_at: float | None = None  # None while it is on its way
    counts: bool = True


class ErasedKey(Plain):
    """What tells a repeat of an erased effect from another use of its business key."""

    arguments: str  # their digest
    tool: list[str] | None = None


class Effect(Target, Watched, dict=True):
    id: str
    arguments: Json = {}
    proposed: Json | None = None  # the arguments before an approver changed them
    text: str | None = None  # the JSON that the caller's arguments were read from, if Stopline would write it otherwise
    format_1: bool = False  # it was planned, and may have been approved or tried, with its values spelled the old way
    format_1_key: str | None = None  # its business key in that spelling, if that differs
    state: EffectState = "planned"
    read_only: bool = False
    must_ask: bool = False
    display: dict[str, str] = {}
    edited_before: Json | None = None  # the arguments as an approver had changed them in an earlier try
    revises: str | None = None  # the effect that was sent back for changes, of which this is the new draft
    turn: int | None = None
    call_id: str | None = None  # None for a fixed effect and for an agent's post
    undoes: Undoing | None = None
    approval: Approval | None = None
    asked: Asked | None = None
    dropped: str | None = None  # by whom. It is `not_sent` once the rest is approved
    repeats: str | None = None  # the first row of its batch with the same arguments
    shares: list[Share] = []
    destination: str | None = None
    business_key: str | None = None  # the name of the shared record that this effect holds
    erased_key: ErasedKey | None = None
    waiting_until: float | None = None  # for another run's business key
    due_at: float | None = None  # when a workflow's claim is overdue or, once it has claimed, its report
    not_before: float = 0
    throttled: bool = False  # it stands in the line of its tool's rate_limit
    attempts: list[Attempt] = []
    retry_until: float | None = None
    receiver_dedupes: bool = False  # as the tool said at the last attempt
    probes_left: int = 0
    response: Response | None = None
    true_reply: str | None = None  # sealed, if secrets were blanked in `response`
    duplicate_of: str | None = None
    cause: StopReason | None = None
    detail: str | None = None

    @property
    def doubtful(self) -> bool:
        """Some attempt may have arrived."""
        return not self.read_only and any(a.outcome in (None, "unknown") and not a.cleared for a in self.attempts)

    @property
    def in_play(self) -> bool:
        """Only then may a rule change something inside its approval. Its other values are only ever replaced."""
        moving = self.state in ("awaiting_approval", "ready", "sending", "unknown")
        return self.approval is not None and (moving or self.approval.state == "pending")

    @property
    def number(self) -> int:
        return int(self.id.rpartition("_")[2])

    def standings(self) -> tuple[Standing, ...]:
        if self.state == "planned":
            return (
                "planned",
                "waiting" if self.waiting_until else "repeating" if self.repeats and self.detail else "next",
            )
        return (self.state, "probing") if self.state == "unknown" and self.probes_left else (self.state,)

    def amend_attempt(self, number: int, **changes: object) -> None:
        self.attempts = [structs.replace(a, **changes) if n == number else a for n, a in enumerate(self.attempts, 1)]


class Turn(Plain):
    """One completed response, and whatever the model must be told about it besides its effects."""

    text: str = ""
    calls: list[Call] = []
    output: list[Json] = []  # in its provider's own format, with the reasoning. It is only ever replayed
    source: str = ""  # the API, provider and model that can read that
    refusals: dict[str, str] = {}  # by call's id: why the call was not made
    results: dict[str, Json] = {}  # in a turn that a retry has taken over: what the model was told of each call
    feedback: str | None = None


class Step(Plain):
    """The model turn in hand."""

    token: int  # tells a late answer to an abandoned try from an answer to this one
    began: float  # on the run's own clock, which stands still in a pause
    creating: bool = False
    response_id: str | None = None
    created_at: float = 0
    not_before: float = 0
    faults: int = 0
    poll_faults: int = 0


class Abandoned(Plain):
    response_id: str
    engine: Engine | None = None  # if the run has moved to another since
    tries: int = 0
    not_before: float = 0


class Lack(Plain):
    """The settings of whoever last had the run lacked something that it needs."""

    since: float
    again_at: float


class ProviderNote(Plain):
    response_id: str | None = None
    code: str | None = None
    message: str | None = None
    category: str | None = None  # of a safety stop


class Stop(Plain):
    reason: StopReason
    detail: str
    evidence: Json | None = None
    limit: str | None = None  # the one to raise before resuming
    unrecognised: bool = False
    resumable: bool = True


class Waiter(Plain):
    id: str
    url: str  # sealed
    shown_url: str
    on: list[Status]
    one_shot: bool = False
    replayed: bool = False
    context: Any = None
    subscription: bool = False
    key_name: str | None = None  # who asked for it, if that key is of a workspace
    workspace: str | None = None  # that key's, whose secret signs


class Message(Plain):
    """Something that someone must be told, at least once."""

    kind: Literal["callback", "ask", "remind", "notice"]
    to: str  # a waiter's id, or an approver
    state: Literal[
        "pending",  # it waits for its first or next attempt
        "delivered",  # the other end took it
        "undelivered",  # it was refused for good, or its retries ran out
        "dropped",  # its question was closed before it went
    ] = "pending"
    queued_at: float
    not_before: float = 0
    effect_id: str | None = None
    status: Status | None = None
    body: Json | None = None  # a callback's run object, until it is delivered. It may be left for outbox.keep_body
    attempts: int = 0
    unheard: int = 0  # how many of the attempts provably did not arrive
    failures: int = 0
    error: str | None = None
    gone: bool = False
    in_digest: bool = False
    line: str | None = None  # it stands in this line, for its channel's pace
    ref: list[str] | None = None
    face: str | None = None  # the state of the approval that a Slack message shows


class Run(Plain, dict=True):
    id: str
    spec: Spec
    created_at: float
    # Only rules/lifecycle.py writes these, down to `told`, and `retried_as` and `undone_by`.
    status: Status = "queued"
    settled_at: float | None = None
    started: bool = False
    finished: bool = False
    closed: bool = False  # its stop is final
    cancelled: bool = False
    stop: Stop | None = None
    told: str | None = None  # the status and reason that waiters were last told of
    proceeds: str | None = None  # the waiter that gets `proceed`
    send_at: float | None = None  # an approver may have changed it
    gathered: bool = False  # all that needs a yes has been put to people together
    leads: list[str] = []  # the effects that hold such a question, until its answer has been passed on
    limits: Limits = field(default_factory=Limits)
    usage: Usage = field(default_factory=Usage)
    running_since: float | None = None
    moved_to: Engine | None = None  # by a resume
    step: Step | None = None
    tries: int = 0
    abandoned: list[Abandoned] = []
    provider: ProviderNote = field(default_factory=ProviderNote)
    watched_from: int = 0  # turns before this one count toward no loop and no inconsistency
    invalid_calls: int = 0  # turns in a row that made no valid call
    faults: int = 0
    lack: Lack | None = None
    received: int = 0  # bytes of replies and of the model's output
    restored: bool = False  # from a backup, and nobody has yet checked what it did after that was taken
    output: str | None = None
    output_json: Any = None
    partial_output: str | None = None
    retried_as: str | None = None
    undone_by: str | None = None
    undo_news: str | None = None  # how that ended, in words
    dismissed: bool = False  # a failed undo that a person has taken off the inbox
    reviews: int = 0  # how often people have acted on it
    forms: list[str] = []  # the marks of the last forms that changed it
    cannot_undo: list[str] = []  # on an undo run: the tools whose effects it has to leave standing
    quotes: list[str] = []  # the runs whose reply or arguments it has taken from a business key
    erased_at: float | None = None  # what is kept from then on is in rules/runs/blanking.py
    # Each item of these lists is stored by itself, so a commit writes only those that changed.
    effects: list[Effect] = []
    earlier: list[Effect] = []  # the applied writes of the runs that this one retries
    inherited: list[Turn] = []  # their turns, if it was retried on a provider or model that someone named
    turns: list[Turn] = []
    responses: list[str] = []
    waiters: list[Waiter] = []
    messages: list[Message] = []
    events: list[Json] = []  # not yet committed

    @property
    def settled(self) -> bool:
        return self.status in SETTLED

    @property
    def is_action(self) -> bool:
        return self.spec.kind == "action"

    @property
    def agent(self) -> Agent:
        assert self.spec.agent is not None
        return self.spec.agent

    @property
    def engine(self) -> Engine:
        agent = self.agent
        return self.moved_to or Engine(provider=agent.provider, model=agent.model, options=agent.options)

    def having(self, *states: EffectState) -> list[Effect]:
        if len(effects := self.effects) > _FEW_EFFECTS:
            return self.standing(*states)
        found = []
        for effect in effects:  # asked dozens of times a run, and in Python 3.11 a comprehension is a call
            if effect.state in states:
                found.append(effect)
        return found

    def standing(self, *standings: Standing) -> list[Effect]:
        if len(self.effects) <= _FEW_EFFECTS:
            return [e for e in self.effects if e.state in standings or e.standings()[-1] in standings]
        return [self.effects[position] for position in sorted(set[int]().union(*self._positions(standings)))]

    def has(self, *standings: Standing) -> bool:
        return bool(self.standing(*standings)) if len(self.effects) <= _FEW_EFFECTS else any(self._positions(standings))

    def first(self, standing: Standing) -> Effect | None:
        return self.effects[min(found)] if (found := self._positions([standing])[0]) else None

    def last(self, standing: Standing) -> Effect | None:
        return self.effects[max(found)] if (found := self._positions([standing])[0]) else None

    def _positions(self, standings: Sequence[Standing]) -> list[set[int]]:
        if len(self.effects) <= _FEW_EFFECTS:
            return [{n for n, effect in enumerate(self.effects) if each in effect.standings()} for each in standings]
        positions = self._index.of(self.effects)
        return [positions[standing] for standing in standings]

    @cached_property
    def _index(self) -> Index[Effect]:
        return Index(Effect.standings)

    def approval_of(self, effect: Effect) -> Approval | None:
        """Its own, or that of the question in which it was put together with others."""
        if effect.asked is None:
            return effect.approval
        approval = self.known_effect(effect.asked.lead).approval
        return approval if approval and approval.asked_at == effect.asked.at else None

    def asked_with(self, lead: Effect) -> list[Effect]:
        question = lead.id, lead.approval and lead.approval.asked_at
        return [effect for effect in self.effects if effect.asked and (effect.asked.lead, effect.asked.at) == question]

    def shown_state(self, effect: Effect) -> EffectState:
        """To people, an effect awaits approval while the question that it is part of does."""
        approval = self.approval_of(effect) if effect.state == "planned" and effect.asked else None
        return "awaiting_approval" if approval and approval.state == "pending" else effect.state

    def time_of(self, effect: Effect) -> float | None:
        """Before which it is not sent. Of an agent's effects, only its post has one."""
        return self.send_at if effect.call_id is None else None

    def of_turns(self, first: int) -> list[Effect]:
        """An agent's effects from this turn on."""
        return self.effects[bisect_left(self.effects, first, key=lambda effect: effect.turn or 0) :]

    def writes(self, *states: EffectState) -> list[Effect]:
        return (found := self.having(*states)) and [effect for effect in found if not effect.read_only]

    def sent_back(self) -> list[Effect]:
        """Those to which an approver asked for changes."""
        return [effect for effect in self.having("not_sent") if effect.approval and effect.approval.changes_requested]

    def effect(self, effect_id: str) -> Effect | None:
        number = effect_id.rpartition("_")[2][:6]
        found = self.effects[int(number) - 1 : int(number)] if number.isdecimal() else []
        return found[0] if found and found[0].id == effect_id else None

    def known_effect(self, effect_id: str | None) -> Effect:
        effect = self.effect(effect_id or "")
        assert effect is not None
        return effect

    def add_effect(self, target: Target, **fields: Any) -> Effect:
        effect_id = f"eff_{self.id.removeprefix('run_')}_{len(self.effects) + 1}"
        self.effects.append(Effect(id=effect_id, tool=target.tool, inline=target.inline, **fields))
        return self.effects[-1]

    def log(self, event: str, **facts: Any) -> None:
        """Add a line to the audit trail. Never pass it a credential or the model's reasoning."""
        self.events.append({"type": event, **{name: fact for name, fact in facts.items() if fact is not None}})


def run_id_of(part_id: str) -> str:
    """Effect and approval ids carry their run's, so finding one needs no index."""
    return "run_" + part_id[4:].partition("_")[0]


class Pause(Plain):
    tool: str | None = None
    key: str | None = None
    workspace: str | None = None
    imposed: bool = False  # on a workspace by the server's admin, so that its own admin cannot lift it
    by: str
    note: str | None = None
    at: float
    form: str | None = None  # the mark of the form that made it

    @property
    def id(self) -> str:
        return digest(self.tool, self.key, self.by, self.at, *filter(None, [self.workspace]))[:16]


class Lifted(Plain):
    pause: Pause
    by: str
    at: float
    form: str | None = None


class Subscription(Plain):
    waiter: Waiter
    key_name: str
    workspace: str | None = None  # the only one whose runs it is told of


class Controls(Plain):
    """What applies to every run. Each commit checks that it read the current version."""

    pauses: list[Pause] = []
    lifted: list[Lifted] = []  # the last few, for a page that still shows one
    subscriptions: list[Subscription] = []
