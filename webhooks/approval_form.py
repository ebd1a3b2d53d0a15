"""One approval as a page, and what its form does. A link and the console both lead here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast

from flask import Response, redirect, render_template, request
from markupsafe import Markup
from werkzeug.wrappers import Response as Redirect

from approval import changes, previews, voting
from approval.approvers import is_person
from approval.boxes import Unconfirmed
from approval.brand import Brand
from approval.fields import Field, fields_of
from approval.previews import Pictures
from approval.question import Question
from approval.visible_text import unix_lines
from approval.votes import Decision, Voter
from connectors.common import jsontext, redact
from connectors.common.problem import Problem
from connectors.common.text import sentence, shorten
from jobs.model import Effect
from jobs.rules.effects.decide import MAX_COMMENT, Ballot
from webhooks import approval_table as table
from webhooks import forms
from webhooks.service import service
from webhooks.use_cases import deciding
from webhooks.writing import page_policy

# A browser sends every box back, at up to nine bytes a character, and the form must stay within a request's size.
_LONGEST_BOX, _ROOM_IN_BOXES, _MOST_BOXES = 100_000, 300_000, 500
_AFTERWARDS = {
    "applied": ("It has been sent.", "good"),
    "undone": ("It was sent, and has since been undone.", "plain"),
    "duplicate": ("It had been done already, so it was not sent again.", "good"),
    "unknown": ("Stopline cannot tell whether it arrived. Its reviewers can see that.", "warn"),
}

_AFTER_ACTION = _AFTERWARDS | {
    "sending": ("The workflow is carrying it out.", "good"),
    "applied": ("The workflow has carried it out.", "good"),
    "unknown": ("Stopline cannot tell whether the workflow carried it out. Someone has to check.", "warn"),
}


@dataclass(frozen=True)
class WayBack:
    text: str
    url: str


def respond(approval_id: str, voter: Voter, back: WayBack | None, csrf: str = "") -> Response | Redirect:
    """GET and HEAD only show. The request's body has been read."""
    problem, edit = None, None
    if request.method == "POST" and request.form.get("decision") != "edit" and not table.is_browsing():
        try:
            deciding.vote(approval_id, _ballot(approval_id, voter), service().store)
            return redirect(request.script_root + request.full_path.rstrip("?"), 303)
        except Unconfirmed as unconfirmed:
            edit = unconfirmed.edit
        except Problem as refusal:
            problem = refusal
    question, effect = deciding.open_link(approval_id, voter, service().store)
    pictures = Pictures(service().setup.image_hosts, request.args.get("pictures") == question.approval.shown.digest)
    afterwards, tone = _afterwards(question, effect)
    page = render_template(
        "confirm.html" if edit else "approval.html",
        question=question,
        brand=question.brand,
        table=(shown := table.of(question.sheet) if question.sheet else None),
        previews=_previews(question, shown, pictures),
        pictures=pictures,
        boxes=_boxes(question),
        typed=_carried_over(question),
        mark=_mark,
        comment=comment() or "",
        edit=edit,
        voter=voter,
        personal=is_person(voter.name),
        admitted=voting.admits(question.approval, voter),
        counted=voting.counts(question.approval, voter),
        problem=problem,
        afterwards=afterwards,
        tone=tone,
        fate=table.fate(question.sheet) if question.sheet else effect.state,
        fields_of=fields_of,
        back=back,
        csrf=csrf,
    )
    return page_with(pictures, question.brand, page, problem.status if problem else 200)


def previews_of(fields: Iterable[Field], pictures: Pictures, room: int = previews.LONGEST) -> dict[str, Markup]:
    found = {}
    for field in fields:
        if field.preview and (preview := previews.of(field, pictures, room)):
            found[field.name], room = preview, room - len(field.exact)
    return found


def _previews(question: Question, shown: table.Table | None, pictures: Pictures) -> dict[str, Markup]:
    return previews_of(shown.fields_in_full() if shown else question.fields, pictures)


def page_with(pictures: Pictures, brand: Brand, page: str, status: int) -> Response:
    """The browser itself then refuses any other picture, and any redirect to one."""
    headers = {
        "Content-Security-Policy": page_policy(
            {*pictures.origins, *([redact.origin(brand.logo)] if brand.logo else [])}
        )
    }
    if request.method == "POST" and "csrf" not in request.form:
        headers["Cache-Control"] = "private, no-cache"  # or Back would lead to the browser's error page
    return Response(page, status, headers)


def decision(*choices: str) -> Decision | Literal["take_back"]:
    chosen = request.form.get("decision")
    if chosen != "take_back" and not request.form.get("confirm"):
        raise Problem(400, "confirmation_required", "Tick the box to confirm that you have read this, then decide.")
    if chosen not in choices:
        raise Problem(400, "decision_required", "Press Approve or Reject.")
    return cast(Decision, chosen)


def comment() -> str | None:
    return unix_lines(request.form.get("comment", "")).strip() or None


def _ballot(approval_id: str, voter: Voter) -> Ballot:
    chosen, form = decision("approve", "reject", "request_changes", "take_back"), request.form
    said = comment()
    if chosen == "request_changes" and (typed := _typed()):
        fields = deciding.question(approval_id, service().store).fields
        wished = [Field(f.name, f.path, f.label, typed[f.name], True) if f.name in typed else f for f in fields]
        said = "\n".join(filter(None, [said, *map(str, changes.between(fields, wished))]))
        said = shorten(said, max(MAX_COMMENT, len(comment() or "")))
    return Ballot(
        voter,
        chosen,
        form.get("digest"),
        said,
        boxes=_typed(),
        confirmed=form.get("confirmed"),
        form=forms.submitted(),
        drop=form.getlist("drop"),
    )


def _typed() -> dict[str, str]:
    """The boxes that were changed. Beside each, the form says which field it was and what it held."""
    form = request.form
    boxes = {box: text for box, text in form.items() if box.startswith("field_")}
    return {box: text for box, text in boxes.items() if _digest(text) != form.get(f"was_{box}", "").partition(" ")[2]}


def _carried_over(question: Question) -> dict[str, str]:
    """What was typed, by today's boxes: in another version of the request, a field may have another place."""
    typed = _typed()
    places = {_digest(field.place): field.name for field in question.fields} if typed else {}
    was = {box: request.form.get(f"was_{box}", "").partition(" ")[0] for box in typed}
    return {places.get(was[box], box): text for box, text in typed.items() if not was[box] or was[box] in places}


def _mark(field: Field) -> str:
    return f"{_digest(field.place)} {_digest(field.in_box)}"


def _digest(text: str) -> str:
    return jsontext.digest(unix_lines(text))[:12]


def _boxes(question: Question) -> list[Field]:
    found, room = list[Field](), _ROOM_IN_BOXES
    for field in question.fields:
        if field.editable and len(found) < _MOST_BOXES and len(field.in_box) <= min(room, _LONGEST_BOX):
            found.append(field)
            room -= len(field.in_box)
    return found


def _afterwards(question: Question, effect: Effect) -> tuple[str, str]:
    """What became of it, and the tone to say that in."""
    if question.state == "approved" and (time := question.send_time) and question.now < (time.value or 0):
        states = {row.state for row in question.sheet.kept} if question.sheet else {effect.state}
        if states & {"planned", "ready"}:
            return f"It is scheduled for {time.text}.", "good"
    if question.sheet:
        return table.progress(question.sheet) if question.state == "approved" else ("", "plain")
    if question.state == "approved" and effect.state == "failed":
        return sentence(f"It did not go through: {effect.detail}"), "bad"
    if question.state == "approved" and (question.step or question.where) and effect.state == "not_sent":
        return sentence(f"In the end it was not {'carried out' if question.step else 'sent'}: {effect.detail}"), "warn"
    if question.state == "approved" and question.step:
        return _AFTER_ACTION.get(effect.state, ("The workflow carries it out next.", "good"))
    if question.state == "approved":
        return _AFTERWARDS.get(effect.state, ("It is in line to be sent.", "good")) if question.where else ("", "good")
    if question.approval.changes_requested and effect.turn is not None:
        return "It was not sent. Any new draft is a request of its own.", "plain"
    unsent = (question.where or question.step) and question.state == "rejected" and effect.state == "not_sent"
    return "It was not sent." if unsent else "", "plain"
