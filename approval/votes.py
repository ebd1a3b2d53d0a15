"""One approval and its votes, as they are stored."""

from datetime import UTC, tzinfo
from typing import Any, Literal

from approval.totals import Reached
from connectors.common.plain import Plain
from connectors.common.text import spoken_time

Decision = Literal["approve", "reject", "request_changes"]  # the last is a no, after which an agent drafts again
State = Literal["pending", "approved", "rejected", "expired", "withdrawn"]


class Voter(Plain):
    name: str
    # Slack vouches for its user and a key for its holder; a link shows only that someone had it.
    via: Literal["link", "slack", "key"]


class Vote(Voter):
    decision: Decision
    counted: bool
    comment: str | None = None
    at: float


class Shown(Plain):
    """The request as approvers see it."""

    digest: str
    method: str | None = None
    destination: str | None = None
    body: Any = None  # only when it is not simply the arguments
    headers: dict[str, str] = {}  # without credentials, and only once the request has changed
    # Of the whole request, and the same as `digest`, except in an approval of format 1, whose digest covers no headers.
    fingerprint: str | None = None
    send_at: float | None = None  # the digest covers it, and the fingerprint does not


class Approval(Plain):
    id: str
    state: State = "pending"
    shown: Shown
    because: str
    reached: Reached | None = None  # if it is asked about because of a total
    approvers: list[str] = []
    quorum: int = 1
    editable: list[str] | None = None
    asked_at: float
    expires_at: float
    remind_at: float | None = None
    decided_at: float | None = None
    votes: list[Vote] = []
    void: list[Vote] = []  # those with a comment, from before an edit
    revision: int = 0  # how often the request has changed since it was first asked
    edited_by: str | None = None
    amended: int = 0  # how often it has been reopened, had a yes taken back, or had its approvers or quorum changed
    restored: bool = False  # it may have been answered after a backup was taken

    @property
    def agreed(self) -> list[str]:
        return [vote.name for vote in self.votes if vote.decision == "approve" and vote.counted]

    @property
    def decided_by(self) -> list[str]:
        if self.state == "rejected":
            return [self.votes[-1].name]
        return self.agreed if self.state == "approved" else []

    @property
    def comment(self) -> str | None:
        """A no is never explained by the words of someone who said yes."""
        votes = self.votes[-1:] if self.state == "rejected" else self.votes
        return next((vote.comment for vote in reversed(votes) if vote.comment), None)

    @property
    def changes_requested(self) -> bool:
        return self.state == "rejected" and self.votes[-1].decision == "request_changes"

    def state_at(self, now: float) -> State:
        return "expired" if self.state == "pending" and now >= self.expires_at else self.state

    def awaits(self, approver: str, now: float) -> bool:
        return self.state_at(now) == "pending" and approver in self.approvers and approver not in self.agreed

    def outcome(self, now: float, zone: tzinfo = UTC) -> str:
        """Where it stands, in a sentence."""
        state, sends = self.state_at(now), self.shown.destination is not None
        if state == "pending":
            so_far = f"Approved so far by {_listed(self.agreed)}. " if self.agreed else ""
            needs = f"It needs {self.quorum} people to approve. " if self.quorum > 1 else ""
            return f"{needs}{so_far}Nothing {'is sent' if sends else 'happens'} until it is approved."
        if state == "expired":
            lack = "Too few people approved" if self.agreed else "Nobody decided"
            unsent = " and was not sent" if sends else ""
            return f"{lack} by {spoken_time(self.expires_at, zone)}, so this request expired{unsent}."
        if state == "withdrawn" and self.restored:
            return (
                "This request was withdrawn, because Stopline was restored from a backup. If it turns out not to have "
                "been sent, you will be asked again."
            )
        if state == "withdrawn":
            return "This request was withdrawn, because its run stopped or it was already done. No answer is needed."
        verb = "Approved with changes" if state == "approved" and self.edited_by else state.capitalize()
        verb = "Sent back for changes" if self.changes_requested else verb
        return f"{verb} by {_listed(self.decided_by)} on {spoken_time(self.decided_at or now, zone)}."

    def close(self, state: State, now: float) -> None:
        self.state, self.decided_at, self.remind_at = state, now, None


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
