"""What MCP servers say of their tools: fetching it, and accepting a change."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from connectors.common import jsontext
from connectors.common.inputs import suggest
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.common.text import sentence
from connectors.mcp.definitions import Definition, Pin, caution
from connectors.mcp.session import Unreached
from jobs.config import Workspace
from jobs.settings.entries import Address
from jobs.store import pins
from jobs.store.live_settings import Outdated
from jobs.tools import Tool
from jobs.worker.transports.base import Courier
from jobs.worker.transports.mcp import Mcp, picked
from webhooks.use_cases import settings_checks
from webhooks.use_cases.caller import Caller

# Seconds that a server gets, while a workflow waits and while an admin does.
_FOR_A_START, _FOR_AN_ADMIN = 5, 15
_AFTER_FAILURE = 20  # so long, a server that gave no definition holds up no further start


@dataclass(frozen=True)
class Review:
    pin: Pin | None
    held: bool
    fault: str | None  # why the server could not be asked just now


def listing(caller: Caller, tool: Tool, *, confined: bool, patience: float = _FOR_AN_ADMIN) -> dict[str, Definition]:
    """All that the tool's server offers. Raises Unreached."""
    service, space, claims = caller.service, caller.space, {"key": caller.name}
    guard = service.outside.guard(service.setup, service.loopback, confined=confined)
    courier = Courier(tool, guard, space.signer, space.secrets, claims, service.outside.send, service.store.read.now)
    with closing(Mcp(courier)) as transport:
        return transport.listing(patience)


def offered_at(caller: Caller, url: str, headers: Json) -> tuple[Tool, dict[str, Definition]]:
    """For a server that is not in the settings yet. It is asked under the rules that it would then be called by."""
    caller.require("configure")
    given = {"url": url, "headers": headers, "mcp_tool": "any"}
    tool, trusted = settings_checks.checked(caller, Address(caller.workspace, "tools"), given)
    try:
        listed = listing(caller, tool, confined=not (trusted or caller.space.private_hosts))
    except Unreached as fault:
        raise invalid("url", sentence(f"no tools could be listed, because {fault.detail}"), "mcp_unreached") from None
    return tool, {name: known for name, known in listed.items() if not known.fault}


def pin_new(caller: Caller, names: Iterable[str]) -> None:
    """Those of these tools that have never been fetched, if their servers answer. The request is then judged anew."""
    space, store = caller.space, caller.service.store
    wanted = {_server(caller, name) for name in names if space.tools[name].mcp_tool and name not in space.pins}
    if not wanted:
        return
    by_server = defaultdict[str, list[str]](list)
    for name in (name for name, tool in space.tools.items() if tool.mcp_tool and name not in space.pins):
        by_server[_server(caller, name)].append(name)
    for server in sorted(wanted):
        failures, seen = f"undescribed:{jsontext.digest(server, by_server[server])}", dict[str, Definition]()
        if store.tally(failures, _AFTER_FAILURE, add=0):
            continue
        with suppress(Unreached):
            seen = _fetch(caller, by_server[server], _FOR_A_START)
        if seen:
            store.change(partial(pins.observe, space, seen))
            raise Outdated
        store.tally(failures, _AFTER_FAILURE)


def review(caller: Caller, name: str) -> Review:
    """It asks the server now."""
    tool, fault = _mcp_tool(caller, name), None
    try:
        seen = picked(tool.mcp_tool or "", listing(caller, tool, confined=caller.space.confines(f"tools.{name}")))
    except Unreached as unreached:
        fault = sentence(f"Its MCP server gave no definition: {unreached.detail}")
    else:  # under whichever settings are current by now, since a save may have come just before this
        caller.service.store.view(None).change(partial(pins.observe, caller.space, {name: seen}))
    space = caller.service.up_to_date().setup.space(caller.workspace)
    return Review(space.pins.get(name), name in space.changed_tools, fault)


def warnings(caller: Caller, name: str) -> list[str]:
    """For a tool that has just been saved, and is pinned by this."""
    fault = review(caller, name).fault
    return [*filter(None, [fault]), *cautions(caller.service.up_to_date().setup.space(caller.workspace), name)]


def cautions(space: Workspace, name: str) -> list[str]:
    if (tool := space.tools.get(name)) is None or not tool.mcp_tool:
        return []
    found = [f"As its server describes it, {fault}"] if (fault := tool.misspelling()) else []
    pin = space.pins.get(name)
    if name in space.changed_tools:
        found.append("Its server has changed this tool. Nothing is sent through it until an admin accepts the change.")
    if pin and tool.parameters is None:
        found.append("Stopline cannot read its list of fields, so only the server checks a call's arguments.")
    return [*found, *filter(None, [caution(tool.url, tool.mcp_tool, pin.definition if pin else None)])]


def accept(caller: Caller, name: str, digest: str) -> Review:
    """Only the definition that the admin was shown. Accepting it twice is harmless."""
    _mcp_tool(caller, name)
    pin = caller.space.pins.get(name)
    if pin and pin.changed and pin.changed.digest == digest:
        caller.service.store.change(partial(pins.accept, caller.workspace, name, pin.changed, caller.name))
        return Review(Pin(source=pin.source, definition=pin.changed), False, None)
    if pin and not pin.changed and pin.definition.digest == digest:
        return Review(pin, False, None)
    detail = "digest: that is not what the server says now, so nothing was accepted. Look at the definition again."
    raise Problem(409, "stale_definition", detail, field="digest")


def _mcp_tool(caller: Caller, name: str) -> Tool:
    caller.require("configure")
    known = {own: tool for own, tool in caller.space.tools.items() if tool.mcp_tool}
    if name not in known:
        raise Problem(
            404, "setting_not_found", f"There is no tool {name[:80]} with an mcp_tool. {suggest(name, known)}"
        )
    return known[name]


def _server(caller: Caller, name: str) -> str:
    tool = caller.space.tools[name]
    return jsontext.digest(caller.workspace, tool.url, tool.headers, tool.auth, caller.space.confines(f"tools.{name}"))


def _fetch(caller: Caller, names: list[str], patience: float) -> dict[str, Definition]:
    """These tools are all on one server."""
    tools, seen = caller.space.tools, dict[str, Definition]()
    listed = listing(caller, tools[names[0]], confined=caller.space.confines(f"tools.{names[0]}"), patience=patience)
    for name in names:
        with suppress(Unreached):
            seen[name] = picked(tools[name].mcp_tool or "", listed)
    return seen
