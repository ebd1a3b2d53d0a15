"""Adding the tools of an MCP server: paste its address, tick them, and choose a policy for each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from flask import request
from werkzeug.wrappers import Response

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.problem import Problem
from connectors.mcp.definitions import Definition, caution
from jobs.tools import Tool
from webhooks import forms
from webhooks.console.routing import go, typed
from webhooks.console.settings.routing import at_its_box, page, show
from webhooks.console.settings.tool_form.draft import refusal
from webhooks.console.settings.tool_form.writing_policy import approvers_in
from webhooks.use_cases import configuring, definitions
from webhooks.use_cases.caller import Caller

_POLICIES = {"always": "Every time", "never": "Never", "lookup": "Never: it only reads"}
_BOXES = {"url": ("url", "Address"), "headers": ("token", "Token")}


@dataclass(frozen=True)
class Offer:
    name: str
    definition: Definition
    caution: str | None
    added_as: str | None

    @property
    def key(self) -> str:
        """It names the row's boxes, so a tick is for the definition that stood beside it and no other."""
        return jsontext.digest(self.name, self.definition.digest)[:12]

    @property
    def own_name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]+", "_", self.name).strip("_")[:64]


@page("/add-mcp", "GET", "POST")
def add_mcp_tools(caller: Caller) -> Response:
    form, problem, offers = typed(), None, None
    if request.method == "POST":
        try:
            server, listed = definitions.offered_at(caller, form.get("url", ""), _headers(form))
            offers = _offers(caller, server, listed)
            if form.get("do") == "save":
                _add(caller, server, offers, form)
                return go("tool_list", saved=1)
        except Problem as fault:
            problem = at_its_box(fault, _BOXES)
    cautions = {offer.caution for offer in offers or []}
    shared = cautions.pop() if len(cautions) == 1 else None
    return show("add_mcp", problem, form=form, offers=offers, shared_caution=shared, policies=_POLICIES)


def _headers(form: Mapping[str, str]) -> Json:
    token, header = form.get("token", "").strip(), form.get("header", "").strip() or "Authorization"
    bare = header.lower() == "authorization" and " " not in token
    return {header: f"Bearer {token}" if bare else token} if token else {}


def _offers(caller: Caller, server: Tool, listed: Mapping[str, Definition]) -> list[Offer]:
    added = {tool.mcp_tool: name for name, tool in caller.space.tools.items() if tool.url == server.url}
    return [Offer(name, known, caution(server.url, name, known), added.get(name)) for name, known in listed.items()]


def _add(caller: Caller, server: Tool, offers: list[Offer], form: Mapping[str, str]) -> None:
    ticked = {box.removeprefix("tick-") for box in form if box.startswith("tick-")}
    if ticked - {offer.key for offer in offers}:
        detail = "The server has changed a tool that you ticked, so nothing was saved. Read the list once more."
        raise Problem(409, "stale_definition", detail)
    if not ticked:
        raise Problem(422, "invalid_field", "Tick the tools that you want to add.")
    tools, boxes = dict[str, tuple[Json, Definition]](), dict[str, str]()
    for offer in (offer for offer in offers if offer.key in ticked):
        box = f"name-{offer.key}"
        if (name := form.get(box, "").strip()) in tools:
            raise refusal(box, "Name", "two of the ticked tools have it. Choose another")
        given = {"url": server.url, "headers": server.headers, "mcp_tool": offer.name} | _policy(form, offer.key)
        tools[name], boxes[name] = (given, offer.definition), box
    try:
        configuring.add_described(caller, tools, forms.submitted())
    except Problem as fault:
        name, _, field = (fault.field or "").rpartition(".")
        if field != "name" or name not in tools:
            raise
        taken = fault.code in ("name_taken", "set_in_file")
        words = "there is a tool of that name already. Choose another" if taken else fault.detail.removeprefix("name: ")
        raise refusal(boxes[name], "Name", words.rstrip(".")) from None


def _policy(form: Mapping[str, str], key: str) -> Json:
    match form.get(f"policy-{key}"):
        case "never":
            return {"approval": "never"}
        case "lookup":
            return {"read_only": True}
    approvers = approvers_in(form.get(f"approvers-{key}", ""), f"approvers-{key}", "Who is asked")
    return {"approval": {"approvers": approvers} if approvers else "always"}
