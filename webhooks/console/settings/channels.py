"""Who is asked, and how they are reached: the default approvers, the time zone, mail and Slack."""

import re
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from werkzeug.wrappers import Response

from connectors.common.findings import Finding
from connectors.common.jsontext import Json
from connectors.http.guard import is_loopback
from jobs.settings.entries import SINGLE
from webhooks import forms
from webhooks.console.settings.editor import Boxes, Editor, with_boxes
from webhooks.console.settings.routing import page, show_list
from webhooks.console.settings.tool_form.draft import refusal
from webhooks.console.settings.tool_form.writing_policy import approvers_in
from webhooks.use_cases import settings_view, trying
from webhooks.use_cases.caller import Caller

_MAIL = {
    "url": ("host", "Server"),
    "user": ("user", "User"),
    "password": ("password", "Password"),
    "from": ("from", "Sender"),
}
_SLACK = {
    "webhook_url": "Webhook address",
    "bot_token": "Bot token",
    "signing_secret": "Signing secret",
    "app_token": "App token",
}


@page("/channels")
def channel_list(caller: Caller) -> Response:
    found = {section: settings_view.find(caller, section) for section in SINGLE}
    return show_list(caller, "channels", found=found, mail_boxes=_mail_boxes)


@page("/approvers", "GET", "POST")
def edit_approvers(caller: Caller) -> Response:
    editor = Editor(
        "approvers",
        "approvers",
        lambda stored: {"approvers": "\n".join(stored or [])},
        lambda boxes, _: approvers_in(boxes.get("approvers", ""), "approvers", "Default approvers"),
        {"approvers": ("approvers", "Default approvers")},
        {"check": _who_is_reached},
    )
    return editor.respond(caller, settings_view.find(caller, "approvers"))


@page("/timezone", "GET", "POST")
def edit_timezone(caller: Caller) -> Response:
    editor = Editor(
        "timezone",
        "timezone",
        lambda stored: {"timezone": stored or str(caller.space.zone)},
        lambda boxes, _: boxes.get("timezone", "").strip(),
        {"timezone": ("timezone", "Time zone")},
    )
    return editor.respond(caller, settings_view.find(caller, "timezone"), zones=zones())


@page("/mail", "GET", "POST")
def edit_mail(caller: Caller) -> Response:
    tests = {"check": lambda caller, _, given, __: trying.check_channel(caller, "email", given), "send": _test_mail}
    editor = Editor("email", "mail", _mail_boxes, _mail, _MAIL, tests)
    return editor.respond(caller, settings_view.find(caller, "email"))


@page("/slack", "GET", "POST")
def edit_slack(caller: Caller) -> Response:
    editor = Editor(
        "slack",
        "slack",
        lambda stored: {name: (stored or {}).get(name, "") for name in _SLACK},
        _slack,
        {name: (name, title) for name, title in _SLACK.items()},
        {"check": lambda caller, _, given, __: trying.check_channel(caller, "slack", given), "send": _test_message},
    )
    return editor.respond(caller, settings_view.find(caller, "slack"))


@cache
def zones() -> list[str]:
    return ["UTC", *sorted(zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/"))]


def _who_is_reached(caller: Caller, _: str, given: Any, __: Boxes) -> list[Finding]:
    def reached(approver: str) -> Finding:
        if setting := caller.space.channels.missing(approver):
            return Finding("warning", f"{approver} is told nothing until {setting} is set up.")
        if channel := caller.space.channels.of(approver):
            return Finding("ok", f"{approver} is asked by {'Slack' if channel.name == 'slack' else channel.name}.")
        key = caller.service.setup.grant(caller.space.approver(approver).removeprefix("key:"))
        if not key.has("approve") or key.workspace not in ("", caller.workspace):
            return Finding("fault", f"{approver} is no key that may approve.")
        return Finding("ok", f"{approver} gets no message, and decides in the console.")

    approvers = caller.space.approvers if given is None else given
    found, url = list(map(reached, approvers)), caller.service.base_url
    if any(map(caller.space.channels.of, approvers)) and is_loopback(urlsplit(url).hostname or ""):
        remedy = "Whoever runs Stopline must set STOPLINE_PUBLIC_URL to an address that they can reach."
        found.append(
            Finding("warning", f"Their links lead to {url}, which opens only on Stopline’s own computer. {remedy}")
        )
    return found or [Finding("off", "Nobody is told. Requests wait in the console.")]


def _mail_boxes(stored: Any) -> Boxes:
    url = urlsplit(re.sub(r"//.*@", "//", (stored or {}).get("url", "")))
    boxes = {name: (stored or {}).get(name, "") for name in ("user", "password", "from")}
    return boxes | {"host": url.hostname or "", "port": str(url.port or (465 if url.scheme == "smtps" else 587))}


def _mail(boxes: Boxes, stored: Any) -> Json:
    host, port, was = boxes.get("host", "").strip(), boxes.get("port", "").strip(), _mail_boxes(stored)
    setting = with_boxes(stored, boxes, "user", "from")
    setting["password"] = boxes.get("password") or None  # it may end in a space
    if setting["password"] and "user" not in setting and "@" not in setting.get("url", ""):
        raise refusal("user", "User", "a password needs one. It is often the mail address")
    if stored and (host, port) == (was["host"], was["port"]):
        return setting
    if not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", host):
        raise refusal("host", "Server", "write only its name, such as smtp.gmail.com")
    if not re.fullmatch(r"[1-9][0-9]{0,4}", port) or int(port) > 65535:
        raise refusal("port", "Port", "write a number. Most servers use 587, and some 465")
    return setting | {"url": f"{'smtps' if port in ('465', '2465') else 'smtp'}://{host}:{port}"}


def _test_mail(caller: Caller, _: str, given: Any, boxes: Boxes) -> list[Finding]:
    to = approvers_in(boxes.get("to", ""), "to", "Send it to")
    if len(to) != 1 or "@" not in to[0]:
        raise refusal("to", "Send it to", "write one mail address")
    return trying.send_test(caller, "email", given, to[0], forms.submitted())


def _slack(boxes: Boxes, stored: Any) -> Json:
    setting = with_boxes(stored, boxes, *_SLACK)
    if not setting.keys() & {"webhook_url", "bot_token"}:
        raise refusal("webhook_url", "Webhook address", "give this or a bot token")
    return setting


def _test_message(caller: Caller, _: str, given: Any, boxes: Boxes) -> list[Finding]:
    to = boxes.get("to", "").strip().removeprefix("slack:")
    if not re.fullmatch(r"(#[\w.-]{1,80}|[CGUW][A-Z0-9]{2,20})?", to):
        raise refusal("to", "Post it to", "write a channel, such as #ops, or a member ID, such as U123ABC")
    return trying.send_test(caller, "slack", given, f"slack:{to}" if to else "slack", forms.submitted())
