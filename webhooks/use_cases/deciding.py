"""Seeing and deciding approvals: with a key, from a link, or in Slack."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from approval.links import Links, stated_holder
from approval.question import ApprovalObject, Question
from approval.votes import Voter
from connectors.common.problem import Problem
from jobs.config import Grant
from jobs.model import Effect, Run, run_id_of
from jobs.rules import indexes
from jobs.rules.effects import policy_changes
from jobs.rules.effects.decide import Ballot, check_room, decide, locate
from jobs.rules.reports import approval_view
from jobs.rules.scope import Scope
from jobs.store.store import Store
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import ApprovalFilter, Decide
from webhooks.use_cases.responses import ApprovalList
from webhooks.use_cases.service import Service


def question(approval_id: str, store: Store, room: str | None = None) -> Question:
    run, effect = locate(approval_id, store.read.run)
    check_room(run, effect, room)
    _check_not_erased(run, effect, store)
    return approval_view.question(run, effect, store.read.now(), store.setup)


def open_link(approval_id: str, voter: Voter, store: Store) -> tuple[Question, Effect]:
    run, effect = locate(approval_id, store.read.run)
    if not voter.name.startswith("key:") and not policy_changes.still_names(voter.name, run, effect, store.setup):
        detail = "The approvers of this request have changed, so this link no longer opens it. No answer is needed."
        raise Problem(403, "not_an_approver", detail)
    _check_not_erased(run, effect, store)
    return approval_view.question(run, effect, store.read.now(), store.setup), effect


def waiting_for(voter: Voter, store: Store) -> Iterator[Question]:
    now = store.read.now()
    for run in store.read.every(indexes.approver(voter.name)):
        for effect in run.having("awaiting_approval"):
            asked = approval_view.question(run, effect, now, store.setup)
            if asked.awaits(voter.name) and policy_changes.still_names(voter.name, run, effect, store.setup):
                yield asked


def vote(approval_id: str, ballot: Ballot, store: Store) -> Question:
    """For a voter whom a link or Slack has vouched for."""
    decided = store.change(partial(decide, approval_id, ballot), first=run_id_of(approval_id))
    return approval_view.question(*decided, store.read.now(), store.setup)


def vote_with_key(caller: Caller, approval_id: str, fields: Decide) -> ApprovalObject:
    caller.require("decide")
    voter = Voter(name=f"key:{caller.name}", via="key")
    ballot = Ballot(voter, fields.decision, fields.digest, fields.comment, fields.arguments)
    ballot = replace(ballot, send_at=fields.send_at, timezone=fields.timezone, drop=fields.drop)
    return describe(caller, vote(approval_id, ballot, caller.service.store))


def link_holder(token: str, service: Service) -> tuple[str, Voter]:
    """The approval and the voter that a genuine link names.

    A key's link works only while that key may decide, and has the secret that the link was made under.
    """
    links, holder = service.links, stated_holder(token)
    if holder.startswith("key:"):
        caller = Caller.of(holder.removeprefix("key:"), service)
        if not (caller.key.proofs and caller.may("decide")):
            raise _not_valid()
        links, service = links if _is_of_format_1(token, service) else _links_of(caller.key, service), caller.service
    if (found := links.read(token)) is None:
        raise _not_valid()
    if service.store.read.scope and not service.store.read.has(run_id_of(found[0])):  # its key has moved since
        raise _not_valid()
    return found[0], Voter(name=found[1], via="link")


def inbox_holder(token: str, service: Service) -> tuple[Voter, Scope]:
    """Someone who approves for several workspaces has an inbox in each."""
    if (holder := service.links.read_timed("inbox", token, service.store.read.now())) is None:
        raise _not_valid()
    name, _, workspace = holder.partition(" ")
    return Voter(name=name, via="link"), Scope(workspace)


def _check_not_erased(run: Run, effect: Effect, store: Store) -> None:
    if run.erased_at and effect.approval:
        outcome = effect.approval.outcome(store.read.now(), store.setup.of(run).zone)
        raise Problem(410, "approval_erased", f"{outcome} What it was about has been erased since.")


def _links_of(key: Grant, service: Service) -> Links:
    return service.links.bound_to(key.proofs)


def _is_of_format_1(token: str, service: Service) -> bool:
    """Those links knew nothing of a key's secret."""
    found = service.links.read(token)
    run = service.store.read.run(run_id_of(found[0])) if found else None
    return run is not None and run.spec.format_1


def _not_valid() -> Problem:
    detail = "It may have been cut short on its way, or have expired. Open the link in the newest message."
    return Problem(404, "link_not_valid", detail)


def find(caller: Caller, fields: ApprovalFilter) -> ApprovalList:
    found, cursor = questions(caller, fields)
    return ApprovalList(data=[describe(caller, asked) for asked in found], next_cursor=cursor)


def questions(caller: Caller, fields: ApprovalFilter) -> tuple[list[Question], str | None]:
    """And the cursor of the next page."""
    caller.require("decide")
    read, setup = caller.service.store.read, caller.service.setup
    if fields.run_id:
        run, cursor = read.run(fields.run_id), None
        found = [approval_view.question(run, e, read.now(), setup) for e in run.effects if e.approval] if run else []
    else:
        page = read.page([indexes.ASKING], fields.limit, fields.cursor)
        found = [asked for run in page.runs for asked in approval_view.pending(run, read.now(), setup)]
        cursor = page.next_cursor
    return [asked for asked in found if fields.state in (None, asked.state)], cursor


def describe(caller: Caller, asked: Question) -> ApprovalObject:
    """With the link on which this key's holder decides."""
    links = _links_of(caller.key, caller.service)
    return asked.describe(links.approval_url(caller.service.base_url, asked.approval.id, f"key:{caller.name}"))
