"""Everything that an approver is shown, whichever channel carries it."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from approval import changes, previews
from approval.brand import STOPLINE, Brand
from approval.changes import Change
from approval.fields import Field, Look, SendTime, fields_of, label, leaves
from approval.sheet import Sheet
from approval.totals import COUNT, Reached
from approval.votes import Approval, Shown, State, Vote
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from connectors.common.text import counted, iso, shorten, spoken_span, spoken_time

ALWAYS_ASKS = "this action always needs approval"
CHANGED = "the request changed after it was first shown"
REOPENED = "it was approved, but its approvers or their number changed before it was sent"
RESTORED = "Stopline was restored from a backup, and this may have been answered already"


class AskedEffect(Plain):
    id: Annotated[str, Meta(description="For a decision's `drop`.")]
    tool: str
    arguments: Json
    dropped: bool


class ApprovalObject(Plain):
    id: str
    run_id: str
    workspace: str | None = None
    state: State
    title: str
    summary: str
    why: str | None
    because: str
    tool: str
    method: str | None
    destination: str | None
    arguments: Json
    body: Annotated[
        Any, Meta(description="What is sent, when the tool's template makes that differ from the arguments.")
    ]
    text: Annotated[str, Meta(description="The arguments as lines of `Label: value`.")]
    digest: str
    send_at: str | None = None
    effects: Annotated[
        list[AskedEffect], Meta(description="The rows or steps, if it asks about several together.")
    ] = []
    editable: list[str] | None
    approvers: list[str]
    quorum: int
    approved_by: list[str]
    decided_by: list[str]
    edited: bool
    comment: str | None
    changes_requested: Annotated[bool, Meta(description="It was rejected with `request_changes`.")]
    redraft: Annotated[str | None, Meta(description="For an agent's new draft: what was asked for, and what changed.")]
    url: Annotated[str, Meta(description="The approval page. Whoever holds this link can decide.")]
    created_at: str
    expires_at: str


@dataclass(frozen=True)
class Redraft:
    """An earlier draft of the same request, and the vote that sent it back."""

    vote: Vote
    arguments: Json


@dataclass(frozen=True)
class Lookup:
    label: str
    arguments: Json
    result: Any


@dataclass(frozen=True)
class Question:
    approval: Approval
    run_id: str
    tool: str
    title: str
    asker: str  # "An AI agent (n8n)"
    action: str  # what it wants, to follow "wants to"
    why: str | None  # what the run was started with
    arguments: Json
    now: float
    step: str | None = None  # its name, if the workflow performs it
    proposed: Json | None = None  # the arguments before an approver changed them
    edited_before: Json | None = None  # as an approver had changed them in an earlier try
    look: Look = field(default_factory=Look)
    zone: tzinfo = UTC
    brand: Brand = STOPLINE
    workspace: str | None = None
    version: str = ""  # of all that a vote rests on
    repeats: frozenset[tuple[str | int, ...]] = frozenset()  # the parts of the body that are just an argument
    redraft: Redraft | None = None
    lookups: list[Lookup] = field(default_factory=list)
    cancelled: str | None = None  # in a sentence, if that is why it was withdrawn
    second_try: bool = False
    send_time: SendTime | None = None
    sheet: Sheet | None = (
        None  # if it asks about several together. `arguments` are then those of the one named in `row`
    )
    row: int | None = None  # the first that met one of the policy's conditions

    @property
    def state(self) -> State:
        return self.approval.state_at(self.now)

    @property
    def outcome(self) -> str:
        return self.cancelled or " ".join(filter(None, [self.approval.outcome(self.now, self.zone), self._timing]))

    @property
    def _timing(self) -> str:
        if self.state != "pending" or self.send_time is None or self.send_time.value is None:
            return ""
        if self.now >= self.send_time.value:
            return f"It was meant for {self.send_time.text}. That time has passed, so a yes sends it at once."
        return f"It then waits until {self.send_time.text}. A yes after that time sends it at once."

    @property
    def is_abridged(self) -> bool:
        """Its `fields` are only a part of what a yes would send."""
        return self.sheet is not None and self.sheet.is_abridged

    @property
    def heading(self) -> str:
        if self.state == "pending":
            return "Waiting for approval"
        return (
            "Cancelled"
            if self.cancelled
            else "Changes asked for"
            if self.approval.changes_requested
            else self.state.capitalize()
        )

    @property
    def because(self) -> str:
        """A threshold or a total is said in the units in which its field is shown."""
        text, known = self.approval.because, {field.dotted: field for field in self._own_fields}
        found = re.fullmatch(r"(\S+) (is [a-z ]+) (\S+)", text)
        own = known.get(found[1]) if found else None
        if self.approval.reached:
            text = _makes(self.approval.reached, known)
        elif found and own and own.money and (limit := own.money.amount(found[3])) is not None:
            text = f"{own.label} {found[2]} {own.money.spoken(limit)}"
        where = f" (first in {self.sheet.noun} {self.row})" if self.sheet and self.row else ""
        return text[:1].upper() + text[1:] + where + "." * bool(self.approval.reached)

    @property
    def special_reason(self) -> str | None:
        """For a list, where it would be noise on a request that always asks."""
        return None if self.approval.because == ALWAYS_ASKS else self.because

    @property
    def comments(self) -> list[Vote]:
        return [vote for vote in self.approval.void + self.approval.votes if vote.comment]

    @property
    def lead(self) -> str:
        return f"{self.asker} {'wants' if self.state == 'pending' else 'wanted'} {self.action}."

    @property
    def host(self) -> str | None:
        return urlsplit(self.approval.shown.destination or "").hostname

    @property
    def where(self) -> str | None:
        shown = self.approval.shown
        return f"{shown.method} {shown.destination}" if shown.destination else None

    @property
    def expires(self) -> str:
        return spoken_time(self.approval.expires_at, self.zone)

    @cached_property
    def fields(self) -> list[Field]:
        return [*filter(None, [self.send_time]), *(self.sheet.summed_up if self.sheet else self._own_fields)]

    @cached_property
    def _own_fields(self) -> list[Field]:
        return fields_of(self.arguments, self.approval.editable, self.look)

    @cached_property
    def sent_as(self) -> list[Field]:
        """What the tool's template adds to the arguments. Once the tool has changed: all of it, and the headers."""
        repeats = frozenset() if self.approval.because == CHANGED else self.repeats
        return sent_beside(self.approval.shown, self.arguments, repeats)

    @cached_property
    def redrafted(self) -> list[Change]:
        draft = self.arguments if self.proposed is None else self.proposed
        return (
            changes.between(*(fields_of(a, None, self.look) for a in (self.redraft.arguments, draft)))
            if self.redraft
            else []
        )

    @property
    def redraft_lines(self) -> list[str]:
        if self.redraft is None:
            return []
        asked = f"{self.redraft.vote.name} asked for changes: “{self.redraft.vote.comment}”"
        cut = list(map(str, self.redrafted))
        more = [f"And {len(cut) - 10} more."] if cut[10:] else []
        return [asked, *(cut[:10] or ["The new draft is the same as the last."]), *more]

    @cached_property
    def before(self) -> dict[str, str]:
        """What each edited field said at first, by the name of its box."""
        first = {field.path: field.text for field in fields_of(self.proposed, None, self.look)}
        return {f.name: first[f.path] for f in self.fields if first.get(f.path, f.text) != f.text}

    @property
    def gist(self) -> str:
        """One line that tells this request from others like it."""
        filled = [field for field in (self.sheet.totals if self.sheet else self._own_fields) if field.text]
        filled = ([field for field in filled if not field.preview] or filled)[:3]
        words = [(f.label, " ".join(previews.words_of(f)[:1000].split())) for f in filled]
        return " · ".join(f"{shorten(label, 30)}: {shorten(text, 40)}" for label, text in words)

    @property
    def named(self) -> str:
        return f"{self.title} ({self.gist})" if self.gist else self.title

    @property
    def change(self) -> str | None:
        """Why an open request differs from what an approver may have seen before."""
        approval = self.approval
        if self.state == "pending" and approval.restored and not approval.edited_by:
            return (
                "Stopline was restored from a backup, so this may have been answered and carried out already. "
                "Check that before you approve it."
            )
        if self.state == "pending" and self.edited_before is not None and not approval.revision:
            made = changes.between(self._own_fields, fields_of(self.edited_before, None, self.look))
            return (
                f"An earlier try was changed before it was approved ({shorten('; '.join(map(str, made)), 300)}), and "
                "was not carried out. This is the request as it first came: make the change again if it still holds."
            )
        if self.state == "pending" and self.second_try and not approval.revision:
            return "This is a new try of what did not go through before. The earlier answer does not count for it."
        if self.state != "pending" or not approval.revision:
            return None
        if approval.edited_by and approval.because != CHANGED:
            return f"{approval.edited_by} changed this request. Approvals from before the change do not count."
        return (
            "This request changed after it was first shown, so it needs a fresh answer. If its details look the same, "
            "check where it goes and how it is sent."
        )

    def awaits(self, approver: str) -> bool:
        return self.approval.awaits(approver, self.now)

    def describe(self, url: str) -> ApprovalObject:
        approval = self.approval
        return ApprovalObject(
            id=approval.id,
            run_id=self.run_id,
            workspace=self.workspace,
            state=self.state,
            title=self.title,
            summary=f"{self.lead} {replace(self, zone=UTC).outcome}",
            why=self.why,
            because=self.because if approval.reached else approval.because,
            tool=self.tool,
            method=approval.shown.method,
            destination=approval.shown.destination,
            arguments={} if self.sheet else self.arguments,
            send_at=iso(approval.shown.send_at) if approval.shown.send_at else None,
            effects=[
                AskedEffect(id=row.id, tool=row.tool, arguments=row.arguments, dropped=bool(row.dropped))
                for row in (self.sheet.rows if self.sheet else [])
            ],
            body=approval.shown.body,
            text="\n".join(f"{field.label}: {field.text}" for field in self.fields),
            digest=approval.shown.digest,
            editable=[] if self.sheet else approval.editable,
            approvers=approval.approvers,
            quorum=approval.quorum,
            approved_by=approval.agreed,
            decided_by=approval.decided_by,
            edited=approval.edited_by is not None,
            comment=approval.comment,
            changes_requested=approval.changes_requested,
            redraft="\n".join(self.redraft_lines) or None,
            url=url,
            created_at=iso(approval.asked_at),
            expires_at=iso(approval.expires_at),
        )


def _makes(reached: Reached, known: dict[str, Field]) -> str:
    own = known.get(reached.total)
    if reached.total == COUNT:
        total = counted(int(reached.makes), "request")
    elif own and own.money and (amount := own.money.amount(reached.makes)) is not None:
        total = own.money.spoken(amount)
    else:
        total = f"{reached.makes} as the total {(own.label if own else label(reached.total)).lower()}"
    names = [known[name].label if name in known else label(name) for name in reached.by]
    of = " and ".join(name if name[:2].isupper() else name[:1].lower() + name[1:] for name in names)
    return f"this makes {total}{f' for this {of}' if of else ''} in {spoken_span(reached.within)}"


def sent_beside(shown: Shown, arguments: Json, repeats: frozenset[tuple[str | int, ...]]) -> list[Field]:
    headers = [Field("", (name,), f"Header {name}", value, False) for name, value in shown.headers.items()]
    given = {repr(value) for _, value in leaves(arguments)}

    def repeated(part: Field) -> bool:
        return any(part.path[:depth] in repeats for depth in range(len(part.path) + 1)) and repr(part.value) in given

    return [part for part in fields_of(shown.body, []) if not repeated(part)] + headers
