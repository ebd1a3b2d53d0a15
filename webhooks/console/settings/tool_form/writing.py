"""The tool that a form describes. Only what was changed in the form is written anew, so the rest stays as it was."""

import re
from base64 import b64encode

from connectors.common.jsontext import Json
from connectors.common.redact import MASK
from connectors.curl.blanks import BLANK
from webhooks.console.settings.tool_form import writing_fields, writing_policy
from webhooks.console.settings.tool_form.draft import MOST_ROWS, Draft, refusal
from webhooks.console.settings.tool_form.reading import Reading


def write(draft: Draft, before: Reading, *, is_new: bool) -> Json:
    """A Problem names the box that is at fault."""
    if is_new and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", draft.name):
        raise refusal("name", "Name", "use up to 64 letters, digits, - and _, and no spaces, such as send_invoice")
    if max(len(draft.rows), len(draft.headers)) > max(MOST_ROWS, len(before.draft.rows)):
        raise refusal("", "Fields", f"a tool can have {MOST_ROWS} fields and {MOST_ROWS} headers here")
    tool, was = dict(before.tool), before.draft
    if _one_line(draft.description) != _one_line(was.description):
        tool["description"] = draft.description or None
    if not before.is_step:
        _check_filled(draft.url, was.url, "url", "Address")
        tool |= {"url": draft.url, "headers": _headers(draft, was) or None}
        changed = [box for box in ("method", "format", "lists") if getattr(draft, box) != getattr(was, box)]
        tool |= {box: getattr(draft, box) or None for box in changed}
        if draft.read_only != was.read_only:
            tool["read_only"] = bool(draft.read_only) or None
    for key, row in draft.rows.items():
        if row.is_fixed and row.value:
            _check_filled(row.value, was.rows[key].value if key in was.rows else "", f"field-{key}-value", row.name)
    tool |= writing_fields.write(draft, before, tool, is_new=is_new)
    tool |= writing_policy.write(draft, before, is_new=is_new)
    return {name: value for name, value in tool.items() if value is not None and value != before.fetched.get(name)}


def _headers(draft: Draft, was: Draft) -> dict[str, str]:
    headers: dict[str, str] = {}
    stored = {header.name: header.value for header in was.headers.values()}
    for key, header in draft.headers.items():
        if not (header.name or header.value):
            continue
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", header.name):
            raise refusal(f"header-{key}-name", "Header", "write its name with no spaces, such as Authorization")
        if header.name.lower() in map(str.lower, headers):
            raise refusal(f"header-{key}-name", f"Header {header.name}", "it is there twice. Remove one")
        box, value = f"header-{key}-value", header.value
        if value != stored.get(header.name):
            _check_filled(value, "", box, f"Header {header.name}")
            if login := re.fullmatch(r"Basic +(.*:.*)", value, re.I):
                value = f"Basic {b64encode(login[1].encode()).decode()}"
            if not (value.isascii() and value.isprintable()):
                raise refusal(box, f"Header {header.name}", "it can hold only plain letters, digits and punctuation")
        headers[header.name] = value
    return headers


def _check_filled(text: str, was: str, box: str, title: str) -> None:
    if not text:
        raise refusal(box, title, "fill this in")
    if text != was and (blank := BLANK.search(text)):
        raise refusal(box, title, f"put your own value in place of {blank[0]}")
    if text != was and MASK in text:
        raise refusal(box, title, f"{MASK} stands for a secret that is not shown. To change this, enter all of it anew")


def _one_line(text: str) -> str:
    """A box of one line drops line breaks."""
    return "".join(text.split("\n")).strip()
