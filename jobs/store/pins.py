"""Pinning what MCP servers say of their tools. A pin is a stored setting, so each commit is held to the newest."""

from collections.abc import Mapping

from connectors.common import jsontext
from connectors.mcp.definitions import Definition, Pin
from jobs.config import Workspace
from jobs.settings import pins
from jobs.settings.entries import Address, Stored
from jobs.store.live_settings import next_version
from jobs.store.transaction import Transaction

_BY_ITSELF = "Stopline"


def observe(before: Workspace, seen: Mapping[str, Definition], world: Transaction) -> list[str]:
    """Take note of what servers have just said, by the name of each tool. Gives those that this puts on hold.

    What was fetched under other pins than today's may be older than they are, and is dropped.
    """
    space, changes = world.setup.space(before.name), dict[str, Pin]()
    for name, definition in seen.items():
        tool, pin = space.tools.get(name), space.pins.get(name)
        if tool is None or pins.source_of(tool) != pins.source_of(before.tools[name]) or pin != before.pins.get(name):
            continue
        if pin is None:
            changes[name] = Pin(source=pins.source_of(tool), definition=definition)
        elif (changed := None if pin.admits(definition, tool.description) else definition) != pin.changed:
            changes[name] = pin.model_copy(update={"changed": changed})
    for name, pin in changes.items():
        event = "changed" if pin.changed else "restored" if name in space.pins else "pinned"
        _audit(event, space, name, pin.changed or pin.definition, None, world)
    _write(space, changes, _BY_ITSELF, world)
    return [name for name, pin in changes.items() if pin.changed and name not in space.changed_tools]


def accept(workspace: str, name: str, definition: Definition, by: str, world: Transaction) -> None:
    space = world.setup.space(workspace)
    _audit("accepted", space, name, definition, by, world)
    _write(space, {name: Pin(source=pins.source_of(space.tools[name]), definition=definition)}, by, world)


def _audit(event: str, space: Workspace, name: str, definition: Definition, by: str | None, world: Transaction) -> None:
    facts = {"type": f"definition.{event}", "tool": name, "digest": definition.digest, "workspace": space.name}
    world.audit(facts | ({"by": by} if by else {}))


def _write(space: Workspace, changes: Mapping[str, Pin], by: str, world: Transaction) -> None:
    if changes:
        version, seal = next_version(world.settings), world.setup.vault.seal
        written = {
            Address(space.name, "pins", name): Stored(
                sealed=seal(jsontext.stored(pin)), revision=version, by=by, at=world.now, since=world.now, trusted=True
            )
            for name, pin in changes.items()
        }
        world.change_settings(written, version)
