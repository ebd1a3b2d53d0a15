"""An approver's change to a request: what it would mean, and making it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from approval import boxes, changes, fields, schemas, send_time, voting
from approval.boxes import Edit
from approval.changes import Change
from approval.fields import SEND_TIME, SendTime
from approval.votes import Approval, Voter
from connectors.common import jsontext, numbers
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.common.text import iso
from jobs.config import Setup
from jobs.model import Effect, Run
from jobs.rules.effects import ask, outgoing, sheets, together
from jobs.rules.world import World


@dataclass(frozen=True)
class Wishes:
    """The changes that come with a yes."""

    boxes: Mapping[str, str] = field(default_factory=dict)  # from a form
    arguments: Json = field(default_factory=dict)  # by name, from the API
    send_at: str | None = None
    timezone: str | None = None
    drop: Sequence[str] = ()


def read(run: Run, effect: Effect, voter: Voter, wishes: Wishes, world: World) -> Edit | None:
    """None if they change nothing."""
    approval, setup = effect.approval, world.setup
    assert approval is not None
    if wishes == Wishes():
        return None
    arguments, made = _arguments(run, effect, wishes, setup)
    send_at, drop, quorum = _send_at(run, effect, wishes, world), _dropped(run, effect, wishes.drop), approval.quorum
    if arguments is not effect.arguments and voting.counts(approval, voter):
        quorum = quorum if ask.reason_to_ask(run, structs.replace(effect, arguments=arguments), setup) else 1
    if (time := send_time_of(run, effect, setup)) and send_at != time.value:
        made.append(Change(time.label, time.text, replace(time, value=send_at).text))
    if drop:
        sheet = sheets.of(run, run.asked_with(effect), setup)
        rest = {field.label: field.text for field in sheet.without(set(drop)).totals}
        made += [Change(f.label, f.text, rest.get(f.label, "0")) for f in sheet.totals if rest.get(f.label) != f.text]
    if arguments is effect.arguments and not made:
        return None
    return Edit(arguments, made, quorum, _consequence(approval, voter, quorum), send_at, drop)


def make(run: Run, effect: Effect, voter: Voter, edit: Edit, world: World) -> None:
    approval, setup = effect.approval, world.setup
    assert approval is not None
    facts: Json = {"drop": edit.drop or None}
    if edit.send_at != approval.shown.send_at:
        facts["send_at"] = iso(edit.send_at) if edit.send_at else "now"
    if run.spec.together:
        same_tool = True  # each effect is held to its own request as it was put
        _change_together(run, effect, voter, edit, world)
    else:
        facts["arguments"], same_tool = edit.arguments, _change_one(run, effect, edit, setup)
    earlier_voters = [name for name in approval.agreed if name != voter.name and name in approval.approvers]
    approval.void = [*approval.void, *(vote for vote in approval.votes if vote.comment)][-20:]
    approval.votes, approval.revision, approval.edited_by = [], approval.revision + 1, voter.name
    approval.quorum = edit.quorum
    run.log("approval.edited", effect_id=effect.id, approval_id=approval.id, by=voter.name, **facts)
    if same_tool and approval.quorum > 1:
        ask.invite(run, effect, earlier_voters, world)


def send_time_of(run: Run, effect: Effect, setup: Setup) -> SendTime | None:
    """As its approval shows it, if its request gave one."""
    if run.spec.send_at is None or effect.call_id is not None or effect.approval is None:
        return None
    return SendTime.of(effect.approval.shown.send_at, setup.zone_of(run))


def _arguments(run: Run, effect: Effect, wishes: Wishes, setup: Setup) -> tuple[Json, list[Change]]:
    """The effect's own, unless they are changed."""
    assert effect.approval is not None
    typed, editable = {box: text for box, text in wishes.boxes.items() if box != SEND_TIME}, effect.approval.editable
    if not typed and not wishes.arguments:
        return effect.arguments, []
    if run.spec.together:
        detail = "arguments: requests that are asked about together cannot be edited. Drop one, or ask for changes."
        raise Problem(422, "not_editable", detail, field="arguments")
    tool, look = None if run.spec.kind == "question" else setup.tool(run, effect), setup.look(run, effect)
    try:
        arguments = _merged(boxes.apply(effect.arguments, editable, typed, look), wishes.arguments, look.schema or {})
        if jsontext.exact_digest(arguments) == jsontext.exact_digest(effect.arguments):
            return effect.arguments, []
        boxes.check_edit(effect.arguments, arguments, editable, look)
        if tool:
            tool.check(arguments)
    except ValueError as error:
        raise _does_not_fit(error) from None
    return arguments, changes.between(*(fields.fields_of(a, None, look) for a in (effect.arguments, arguments)))


def _send_at(run: Run, effect: Effect, wishes: Wishes, world: World) -> float | None:
    time, typed = send_time_of(run, effect, world.setup), wishes.boxes.get(SEND_TIME, wishes.send_at)
    if time is None and typed is not None:
        raise invalid("send_at", "this request has no set time, so there is none to change. Leave it out.")
    if time is None or typed is None or (typed.strip() == time.in_box and not wishes.timezone):
        return time.value if time else None
    try:
        zone = ZoneInfo(wishes.timezone) if wishes.timezone else time.zone
        moment = None if typed.strip().lower() in ("", "now") else send_time.read(typed, zone)
        if moment and moment != time.value and moment < world.now:
            raise ValueError("that time has passed. Choose a later one, or write now to send at once")
    except ValueError as error:
        name = time.label if SEND_TIME in wishes.boxes else "send_at"
        raise Problem(422, "invalid_edit", f"{name}: {error}.", field="send_at") from None
    return moment


def _dropped(run: Run, lead: Effect, ids: Sequence[str]) -> tuple[str, ...]:
    if not ids:
        return ()
    rows, wanted = run.asked_with(lead), set(ids)
    if not rows:
        raise invalid("drop", "this asks about only one request. To drop that, reject it.")
    if unknown := sorted(wanted - {row.id for row in rows}):
        raise invalid("drop", f"{unknown[0][:60]} is not in this request. Take the ids from the approval's `effects`.")
    if all(row.dropped or row.id in wanted for row in rows):
        raise Problem(422, "nothing_left", "That would drop all of it. To send nothing, reject it.", field="drop")
    return tuple(row.id for row in rows if row.id in wanted and not row.dropped)


def _change_one(run: Run, effect: Effect, edit: Edit, setup: Setup) -> bool:
    """False if the tool has changed too. Nobody has seen that request, so the old digest stays and all are asked."""
    approval = effect.approval
    assert approval is not None
    try:
        same_tool = outgoing.was_shown(run, effect, outgoing.shown(run, effect, setup), setup)
        if edit.arguments is not effect.arguments:
            effect.proposed = effect.arguments if effect.proposed is None else effect.proposed
            effect.arguments, effect.format_1 = edit.arguments, False
        if effect.call_id is None:
            run.send_at = edit.send_at
        request = outgoing.shown(run, effect, setup, with_headers=bool(approval.shown.headers))
    except ValueError as error:
        raise _does_not_fit(error) from None
    if same_tool:
        approval.shown = request
    return same_tool


def _change_together(run: Run, lead: Effect, voter: Voter, edit: Edit, world: World) -> None:
    assert lead.approval is not None
    for effect_id in edit.drop:
        run.known_effect(effect_id).dropped = voter.name
    if edit.send_at != lead.approval.shown.send_at:
        run.send_at = edit.send_at
    lead.approval.shown = together.shown_of(run.asked_with(lead), edit.send_at, lead.approval.shown.method)


def _does_not_fit(error: ValueError) -> Problem:
    return Problem(422, "invalid_edit", f"That change does not fit. {error}.", field="arguments")


def _consequence(approval: Approval, voter: Voter, quorum: int) -> str:
    if quorum < approval.quorum:
        return (
            f"This changes who must agree: it no longer needs {approval.quorum} people. Your approval alone is enough."
        )
    if quorum == 1:
        return "This does not change who must agree: your approval is enough."
    others = ", ".join(name for name in approval.agreed if name != voter.name)
    again = f" The approval from {others} was for the old version, and no longer counts." if others else ""
    return f"This does not change who must agree: it still needs {quorum} people.{again}"


def _merged(arguments: Json, changes: Json, schema: Json) -> Json:
    """Only the fields that are named change, at any depth. An optional one that is emptied is removed."""
    merged, typed = dict(arguments), schemas.coerce(changes, schema)
    for name, change in changes.items():
        if isinstance(change, dict) and isinstance(merged.get(name), dict):
            merged[name] = _merged(merged[name], change, schemas.at(schema, (name,)))
        elif name in typed:
            if name not in merged or not _only_respelled(merged[name], typed[name]):
                merged[name] = typed[name]
        else:
            merged.pop(name, None)
    return merged


def _only_respelled(before: Any, after: Any) -> bool:
    """A workflow that sends 19.90 back untouched sends 19.9."""
    kinds = [[isinstance(leaf, bool) for _, leaf in fields.leaves(value)] for value in (before, after)]
    plain = jsontext.dump(after) == jsontext.dump(numbers.rounded(after))
    return numbers.rounded(before) == numbers.rounded(after) and plain and kinds[0] == kinds[1]
