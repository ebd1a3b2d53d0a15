"""The tool form, and what its buttons do. Every one of them works without a script."""

import secrets
from collections.abc import Sequence
from copy import deepcopy

from flask import request
from werkzeug.wrappers import Response

from approval.previews import Pictures
from connectors.common.problem import Problem
from jobs.rules.forms import Stale
from webhooks import forms
from webhooks.approval_form import previews_of
from webhooks.console.routing import typed
from webhooks.console.settings import policy_words
from webhooks.console.settings.routing import at_its_box, done, removed, show, version_of
from webhooks.console.settings.tool_form import draft as choices
from webhooks.console.settings.tool_form import nesting, reading, writing
from webhooks.console.settings.tool_form.draft import Draft, Header, Row
from webhooks.console.settings.tool_form.reading import Reading
from webhooks.use_cases import configuring, definitions, previewing
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.configuring import NEW
from webhooks.use_cases.previewing import Preview
from webhooks.use_cases.settings_view import Shown

_BOXES = {
    "name": ("name", "Name"),
    "url": ("url", "Address"),
    "method": ("method", "Method"),
    "format": ("format", "Sent as"),
    "headers": ("", "Headers"),
    "parameters": ("", "Fields"),
    "display": ("", "Fields"),
    "approval": ("quorum", "How many must agree"),
    "approval.approvers": ("approvers", "Who is asked"),
    "approval.when": ("ask", "When to ask"),
    "approval.expires_in": ("expires_in", "How long they have"),
}


def begin(draft: Draft, before: Reading, notes: Sequence[str], action: str | None = None) -> Response:
    """A new tool's form, filled in from a preset or a curl line."""
    return _show(draft, before, None, notes=notes, action=action, version=NEW)


def respond(caller: Caller, before: Reading, shown: Shown | None = None, notes: Sequence[str] = ()) -> Response:
    if request.method != "POST" or (shown and shown.in_file):
        stored = previewing.preview(caller, shown.name, caller.space.tools[shown.name]) if shown else None
        cautions = definitions.cautions(caller.space, shown.name) if shown else []
        return _show(deepcopy(before.draft), before, shown, preview=stored, notes=notes, cautions=cautions)
    draft, (button, _, key) = Draft.typed(typed()), request.form.get("do", "").partition(":")
    draft.name = shown.name if shown else draft.name
    if focus := _change_rows(draft, button, key):
        return _show(draft, before, shown, focus=focus, notes=notes)
    try:
        if shown and version_of(shown) != shown.revision:
            # Its rows are those of another version. Only the form that made this one, sent again, passes.
            if button != "save":
                raise Stale(f"{shown.by} has changed this since you opened the form.")
            given = shown.value
        elif request.form.get("pinned", before.pinned) != before.pinned:
            raise Stale("Its MCP server's fields have changed since you opened the form, so nothing was saved.")
        else:
            given = writing.write(draft, before, is_new=shown is None)
        if button == "save":
            return done(configuring.put(caller, "tools", draft.name, given, forms.submitted()), "tools")
        tool = configuring.check(caller, "tools", draft.name, before.fetched | given)
        preview = previewing.preview(caller, draft.name, tool)
    except Problem as refusal:
        return _show(draft, before, shown, at_its_box(refusal, _boxes(draft)), notes=notes)
    return _show(draft, before, shown, preview=preview, focus="preview", notes=notes)


def respond_removed(name: str) -> Response:
    draft = Draft.typed(typed() | {"name": name})
    before = reading.read(name, {} if "url" in request.form else {"performed_by": "workflow"})
    return _show(draft, before, None, removed())


def _change_rows(draft: Draft, button: str, key: str) -> str | None:
    """What has the focus afterwards, if that is what the button does."""
    new = f"n{secrets.token_hex(4)}"
    match button:
        case "add-field":
            draft.rows[new] = Row()
            return f"field-{new}-name"
        case "add-header":
            draft.headers[new] = Header()
            return f"header-{new}-name"
        case "remove-field":
            draft.rows.pop(key, None)
            return "add-field"
        case "remove-header":
            draft.headers.pop(key, None)
            return "add-header"
        case "add-total":
            draft.add_total(new)
            return f"total-{new}-of"
        case "remove-total":
            draft.remove_total(key)
            return "add-total"
    return None


def _boxes(draft: Draft) -> dict[str, tuple[str, str]]:
    headers = {f"headers.{h.name}": (f"header-{key}-value", f"Header {h.name}") for key, h in draft.headers.items()}
    fixed = {
        f"body.{nesting.dotted(row.name)}": (f"field-{key}-value", f"Value of {row.name}")
        for key, row in draft.rows.items()
        if row.is_fixed
    }
    return _BOXES | headers | fixed


def _show(
    draft: Draft,
    before: Reading,
    shown: Shown | None,
    problem: Problem | None = None,
    *,
    preview: Preview | None = None,
    **values: object,
) -> Response:
    if not (draft.rows or shown or "do" in request.form):
        draft.rows["n"] = Row()
    rendered = previews_of(preview.question.fields, Pictures()) if preview and preview.question else {}
    state = {"shown": shown, "locked": bool(shown and shown.in_file), "version": version_of(shown), "kind": "tools"}
    return show(
        "tool",
        problem,
        form=vars(draft),
        draft=draft,
        before=before,
        unshown=policy_words.any_of(
            before.conditions.unshown, before.tool.get("parameters"), before.tool.get("display", {})
        ),
        choices=choices,
        preview=preview,
        previews=rendered,
        **state | values,
    )
