"""Who may vote on an approval, and whose yes counts. A vote counts only for the digest that its voter saw."""

from datetime import UTC, tzinfo

from msgspec import structs

from approval.approvers import is_person, kind_of
from approval.votes import Approval, Decision, Vote, Voter
from connectors.common.problem import Problem


def admits(approval: Approval, voter: Voter) -> bool:
    """Once Slack users are listed, being in the channel is no longer enough."""
    if voter.via == "key" or voter.name.startswith("key:"):
        return True
    kinds = {kind_of(approver) for approver in approval.approvers}
    open_channel = "slack_channel" in kinds and "slack_user" not in kinds
    if voter.via == "slack":
        return open_channel or voter.name in approval.approvers
    return voter.name in approval.approvers and (open_channel or kind_of(voter.name) != "slack_channel")


def counts(approval: Approval, voter: Voter) -> bool:
    return approval.quorum == 1 or voter.via == "slack" or (voter.name in approval.approvers and is_person(voter.name))


def check(approval: Approval, voter: Voter, digest: str | None, now: float, zone: tzinfo = UTC) -> None:
    """Raise unless this voter may vote now, on what they saw."""
    if (state := approval.state_at(now)) != "pending":
        code = "already_decided" if state in ("approved", "rejected") else f"approval_{state}"
        raise Problem(409, code, approval.outcome(now, zone if voter.via == "slack" else UTC))
    if not admits(approval, voter):
        raise Problem(403, "not_an_approver", "Only the people named as approvers of this request can decide it.")
    # Without a digest, the voter can only be taken to have seen the one version there has ever been.
    if digest != approval.shown.digest and (digest or approval.revision):
        raise stale()


def stale() -> Problem:
    detail = "This request has changed since you saw it. Read it again, then decide."
    return Problem(409, "stale_digest", detail, field="digest")


def cast(approval: Approval, voter: Voter, decision: Decision, comment: str | None, now: float) -> None:
    said = (vote.comment for vote in approval.votes if (vote.name, vote.decision) == (voter.name, decision))
    comment = comment or next(said, None)
    vote = Vote(**structs.asdict(voter), decision=decision, counted=counts(approval, voter), comment=comment, at=now)
    approval.votes = [*(earlier for earlier in approval.votes if earlier.name != voter.name), vote]
    if decision != "approve" or len(approval.agreed) >= approval.quorum:
        approval.close("approved" if decision == "approve" else "rejected", now)


def take_back(approval: Approval, voter: Voter) -> bool:
    """Whether there was a yes to take back."""
    before, approval.votes = approval.votes, [vote for vote in approval.votes if vote.name != voter.name]
    approval.amended += before != approval.votes
    return before != approval.votes
