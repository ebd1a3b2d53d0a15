"""API keys. A secret is shown once, by the page that answers the form."""

import re
from typing import Any

from werkzeug.wrappers import Response

from connectors.common.findings import Finding
from connectors.common.jsontext import Json
from jobs.config import UNNAMED
from webhooks.console.settings.editor import Boxes, Editor
from webhooks.console.settings.routing import existing, opened, page, show_list
from webhooks.console.settings.tool_form.draft import refusal
from webhooks.use_cases import engines, settings_view
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.settings_view import Shown

SCOPES = {
    "run": ("Start requests", "What a workflow needs. It sees and cancels only its own."),
    "approve": ("Approve", "It sees and decides every approval, whichever tool that is about."),
    "review": ("Review", "It sees all runs and the audit, and can cancel, retry and undo."),
    "admin": ("Administer", "All of that, and pausing and changing these settings."),
}
_OF_AGENTS = {"web_search": "An agent’s web search", "file_search": "An agent’s file search"}
_TITLES = {
    "scopes": ("", "What it may do"),
    "tools": ("which_tools", "Tools"),
    "providers": ("which_providers", "Providers"),
    "approvers": ("approvers", "Approvers that it may name"),
}


@page("/keys")
def key_list(caller: Caller) -> Response:
    listed = settings_view.listed(caller, "keys")
    made = settings_view.receiver_secrets(caller)
    return show_list(caller, "keys", listed=listed, scopes=SCOPES, receiver_secrets=made)


@page("/add-key", "GET", "POST")
def add_key(caller: Caller) -> Response:
    return _respond(caller, None)


@page("/keys/<name>", "GET", "POST")
def edit_key(caller: Caller, name: str) -> Response:
    return _respond(caller, opened(caller, "keys", name), name)


def _respond(caller: Caller, shown: Shown | None, name: str = "") -> Response:
    tools = {tool: tool for tool in sorted(caller.space.tools)} | _OF_AGENTS
    editor = Editor("keys", "key", _boxes, _key, _TITLES, {"check": _abilities})
    return editor.respond(caller, shown, name, scopes=SCOPES, tools=tools, providers=_providers(caller, shown))


def _providers(caller: Caller, shown: Shown | None) -> dict[str, str]:
    """Titles by name. One that the key lists is always there, or saving the form would drop it."""
    known = {name: "The server’s default" if name == UNNAMED else name for name in engines.grantable(caller)}
    listed = (shown.value["providers"] if shown else None) or []
    return known | {name: f"{name} (not set up here)" for name in listed if name not in known}


def _boxes(stored: Any) -> Boxes:
    key = stored or {"scopes": ["run"], "tools": None, "providers": None, "inline": False, "approvers": []}
    ticks = [*(f"scope-{scope}" for scope in key["scopes"]), *(f"tool-{tool}" for tool in key["tools"] or [])]
    ticks += [f"provider-{provider}" for provider in key["providers"] or []]
    return dict.fromkeys(ticks + ["inline"] * key["inline"], "yes") | {
        "which_tools": "all" if key["tools"] is None else "some",
        "which_providers": "all" if key["providers"] is None else "some",
        "approvers": ", ".join(key["approvers"]),
    }


def _key(boxes: Boxes, stored: Any) -> Json:
    if not (scopes := [scope for scope in SCOPES if f"scope-{scope}" in boxes]):
        raise refusal("", "What it may do", "tick at least one")
    tools = [box.removeprefix("tool-") for box in boxes if box.startswith("tool-")]
    providers = [box.removeprefix("provider-") for box in boxes if box.startswith("provider-")]
    kept = stored["providers"] if stored else None  # if the form had no such box
    return {
        "scopes": scopes,
        "tools": tools if boxes.get("which_tools") == "some" else None,
        "providers": {"all": None, "some": providers}.get(boxes.get("which_providers", ""), kept),
        "inline": "inline" in boxes,
        "approvers": re.findall(r"[^\s,;]+", boxes.get("approvers", "")),
        "new_secret": "new_secret" in boxes,
    }


def _abilities(caller: Caller, name: str, given: Any, _: Boxes) -> list[Finding]:
    key = given or existing(caller, "keys", name).value
    admin = "admin" in key["scopes"]
    runs, approves, reviews = (admin or scope in key["scopes"] for scope in ("run", "approve", "review"))
    tools = "every tool" if key["tools"] is None else ", ".join(key["tools"]) or "no tool that is set up here"
    providers = "every provider" if key["providers"] is None else ", ".join(key["providers"])
    able = {
        f"start requests with {tools}" if runs else "start requests": runs,
        f"run agents on {providers}" if runs and providers else "run agents": runs and bool(providers),
        "send to addresses of its own choosing, once they are approved": runs and (admin or key["inline"]),
        "decide approvals": approves,
        "see the runs of other keys": reviews,
        "pause, or change the settings": admin,
    }
    found = [Finding("ok" if may else "off", f"It {'can' if may else 'cannot'} {what}.") for what, may in able.items()]
    if runs and approves:
        found.append(Finding("warning", "It can approve its own requests, so do not give it to a workflow."))
    if approves and key["tools"] is not None:
        found.append(Finding("warning", "Its list of tools does not limit what it may approve."))
    return found
