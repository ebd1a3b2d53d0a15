"""The list of tools, and the ways to begin a new one."""

from flask import request, url_for
from werkzeug.wrappers import Response

from connectors.common.problem import Problem
from connectors.presets import presets
from webhooks.console.routing import typed
from webhooks.console.settings import policy_words, tool_page
from webhooks.console.settings.routing import opened, page, show, show_list
from webhooks.console.settings.tool_form import from_curl, reading
from webhooks.use_cases import settings_view
from webhooks.use_cases.caller import Caller

EMPTY = "empty"  # in place of a preset's name


@page("/tools")
def tool_list(caller: Caller) -> Response:
    listed = sorted(settings_view.listed(caller, "tools"), key=lambda shown: shown.name.lower())
    return show_list(caller, "tools", listed=listed, when_it_asks=policy_words.when_it_asks)


@page("/tools/<name>", "GET", "POST")
def edit_tool(caller: Caller, name: str) -> Response:
    if (shown := opened(caller, "tools", name)) is None:
        return tool_page.respond_removed(name)
    return tool_page.respond(caller, reading.read_described(name, shown.value, caller.space.tools[name]), shown)


@page("/add-tool", "GET", "POST")
def add_tool(caller: Caller) -> Response:
    problem = None
    if request.method == "POST":
        try:
            draft, notes = from_curl.draft_of(typed().get("curl", ""))
            return tool_page.begin(draft, reading.read("", {}), notes, url_for(".add_tool_from", preset=EMPTY))
        except Problem as refusal:
            problem = refusal
    return show("add_tool", problem, presets=presets(), form=typed())


@page("/add-tool/<preset>", "GET", "POST")
def add_tool_from(caller: Caller, preset: str) -> Response:
    if preset == EMPTY:
        return tool_page.respond(caller, reading.read("", {}))
    if (chosen := presets().get(preset)) is None:
        raise Problem(404, "preset_not_found", "There is no such preset. “Add a tool” lists them.")
    before, problem = reading.read(chosen.name, chosen.unfilled()), None
    if "do" in request.form or not chosen.blanks:
        return tool_page.respond(caller, before, notes=[chosen.advice])
    if request.method == "POST":
        try:
            return tool_page.begin(reading.read(chosen.name, chosen.filled(typed())).draft, before, [chosen.advice])
        except Problem as refusal:
            problem = refusal
    defaults = {name: blank.default for name, blank in chosen.blanks.items()}
    return show("preset", problem, preset=chosen, form=defaults | typed())
