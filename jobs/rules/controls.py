"""Pauses and subscriptions."""

from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import structs

from connectors.common.problem import Problem
from jobs.config import Setup, Workspace
from jobs.model import Effect, Lifted, Pause, Run, Subscription
from jobs.rules.world import World
from jobs.tools import is_host

MAX_SUBSCRIPTIONS = MAX_PAUSES = 200  # in one workspace
_LIFTED_KEPT = 10


class Hold(NamedTuple):
    """What a pause is of. With none of the three, it is of everything."""

    tool: str | None = None
    key: str | None = None
    workspace: str | None = None


def pause(hold: Hold, by: str, note: str | None, world: World, mark: str | None = None) -> None:
    """Each person's pause stands by itself. Only a key's repeated call to the API replaces its earlier one."""
    controls = world.controls
    if mark and mark in [held.form for held in controls.pauses + [gone.pause for gone in controls.lifted]]:
        return
    others = [held for held in controls.pauses if mark or (_hold(held), held.by, held.form) != (hold, by, None)]
    if hold.workspace and sum(held.workspace == hold.workspace for held in others) >= MAX_PAUSES:
        raise Problem(409, "too_many_pauses", f"{MAX_PAUSES} pauses are on already. Lift some, or pause everything.")
    imposed = bool(hold.workspace) and not world.setup.grant(by).workspace
    pauses = [*others, Pause(**hold._asdict(), imposed=imposed, by=by, note=note, at=world.now, form=mark)]
    event = {"type": "pause.started", **hold._asdict(), "by": by, "note": note}
    world.change_controls(structs.replace(controls, pauses=pauses), event)


def unpause(hold: Hold, by: str, world: World, whose: str | None = None) -> None:
    """Lifts the key's own pauses of just this hold. If it has none, it lifts those of others, but not one that it left
    standing when it lifted its own: this call may be only a repeat of that one."""
    controls = world.controls
    alike = (_hold(held) for held in controls.pauses if (held.tool or "").casefold() == (hold.tool or "").casefold())
    if hold not in (spellings := [other for other in alike if other[1:] == hold[1:]]):
        hold = next(iter(spellings), hold)  # an action is paused however its name is spelt
    named = [held for held in controls.pauses if _hold(held) == hold and may_lift(held, by, world.setup)]
    ended = [held for held in named if held.by == (whose or by)]
    if not ended and not whose:
        own = [gone.at for gone in controls.lifted if gone.by == gone.pause.by == by and _hold(gone.pause) == hold]
        ended = [held for held in named if held.at > max(own, default=0)]
    _lift(ended, hold, by, None, world)


def lift(pause_id: str, by: str, mark: str | None, world: World) -> Lifted | None:
    """Lifts the one pause that a page showed. If someone else was first, that is returned."""
    held = next((held for held in world.controls.pauses if held.id == pause_id), None)
    gone = next((gone for gone in world.controls.lifted if gone.pause.id == pause_id), None)
    if (meant := held or (gone and gone.pause)) and not may_lift(meant, by, world.setup):
        raise Problem(404, "pause_not_found", "There is no such pause that this key can lift.")
    if held:
        _lift([held], _hold(held), by, mark, world)
        return None
    if gone is None:
        raise Problem(409, "stale_form", "That pause has been renewed or lifted since, so nothing was done.")
    return None if mark and gone.form == mark else gone


def may_lift(held: Pause, by: str, setup: Setup) -> bool:
    return not (own := setup.grant(by).workspace) or (held.workspace == own and not held.imposed)


def pauses_in(space: Workspace, pauses: list[Pause]) -> list[Pause]:
    """Those that can hold its runs. The note on one of the server's may be about another workspace."""
    if not space.name:
        return pauses
    hosts = {_plain(urlsplit(tool.url).hostname) for tool in space.tools.values()}
    return [
        held if held.workspace else structs.replace(held, note=None)
        for held in pauses
        if held.workspace == space.name
        or (
            not held.workspace
            and held.key in (None, *space.keys.values())
            and (held.key or held.tool is None or (is_host(held.tool) and _plain(held.tool) in hosts))
        )
    ]


def _hold(held: Pause) -> Hold:
    return Hold(held.tool, held.key, held.workspace)


def _lift(ended: list[Pause], hold: Hold, by: str, mark: str | None, world: World) -> None:
    controls = world.controls
    pauses = [held for held in controls.pauses if held not in ended]
    lifted = [
        *controls.lifted,
        *(Lifted(pause=structs.replace(held, note=None), by=by, at=world.now, form=mark) for held in ended),
    ]
    event = {"type": "pause.lifted", **hold._asdict(), "by": by, "paused_by": [p.by for p in ended]}
    world.change_controls(structs.replace(controls, pauses=pauses, lifted=lifted[-_LIFTED_KEPT:]), event)


def subscribe(subscription: Subscription, world: World) -> None:
    others = [known for known in world.controls.subscriptions if known.waiter.id != subscription.waiter.id]
    if sum(known.workspace == subscription.workspace for known in others) >= MAX_SUBSCRIPTIONS:
        detail = f"There are already {MAX_SUBSCRIPTIONS} subscriptions. Delete one that is no longer used."
        raise Problem(409, "too_many_subscriptions", detail)
    event = {"type": "subscription.started", "to": subscription.waiter.shown_url, "by": subscription.key_name}
    changed = structs.replace(world.controls, subscriptions=[*others, subscription])
    world.change_controls(changed, event | {"workspace": subscription.waiter.workspace})


def unsubscribe(subscription_id: str, by: str, world: World, *, any_key: bool) -> bool:
    """Whether there was one. It is no error if not: a platform may switch a workflow off twice."""
    found = next((known for known in world.controls.subscriptions if known.waiter.id == subscription_id), None)
    if found and found.key_name != by and world.setup.grant(by).workspace not in ("", found.waiter.workspace):
        raise Problem(404, "subscription_not_found", "There is no such subscription for this key.")
    if found is None or not (any_key or found.key_name == by):
        return False
    event = {"type": "subscription.ended", "subscription_id": subscription_id, "by": by}
    kept = [known for known in world.controls.subscriptions if known is not found]
    changed = structs.replace(world.controls, subscriptions=kept)
    world.change_controls(changed, event | {"workspace": found.waiter.workspace})
    return True


def forget(workspace: str, by: str, world: World) -> None:
    """So that a later workspace of the same name inherits no pause, and tells no stranger of its runs."""
    pauses = [held for held in world.controls.pauses if held.workspace != workspace]
    subscriptions = [known for known in world.controls.subscriptions if known.workspace != workspace]
    changed = structs.replace(world.controls, pauses=pauses, subscriptions=subscriptions)
    if changed != world.controls:
        world.change_controls(changed, {"type": "workspace.cleared", "workspace": workspace, "by": by})


def is_held(run: Run, effect: Effect | None, world: World) -> bool:
    """Whether a pause, or a change to its MCP tool, holds this effect or, given None, the run's steps."""
    if effect and world.setup.awaits_acceptance(run, effect):
        return True
    return any(
        pause.workspace in (None, run.spec.workspace)
        and pause.key in (None, run.spec.key_name)
        and (pause.tool is None or (effect is not None and _names(pause, run, effect, world)))
        for pause in world.controls.pauses
    )


def _names(pause: Pause, run: Run, effect: Effect, world: World) -> bool:
    """A host is the same in every workspace. A name means something in only one."""
    name, same_names = pause.tool or "", pause.workspace == run.spec.workspace or pause.key is not None
    if run.is_action:
        return same_names and name.casefold() == effect.tool.casefold()
    if is_host(name):
        return name == effect.tool or _plain(name) == _plain(world.setup.address(run, effect).hostname)
    return same_names and name == effect.tool


def _plain(host: str | None) -> str:
    """One spelling for each host."""
    host = (host or "").lower().rstrip(".")
    try:
        return host.encode("idna").decode()
    except UnicodeError:
        return host
