"""Bringing what is stored in line with this release, and with these settings, while the service runs.

Each run is changed by a commit of its own, so either job can be interrupted at any point and run again.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import structs

from jobs.model import LANES
from jobs.rules import indexes
from jobs.rules.runs import settings_change
from jobs.settings.entries import Address, Stored
from jobs.store import keys
from jobs.store.live_settings import next_version
from jobs.store.store import Store
from jobs.store.transaction import Transaction


def is_upgrading(store: Store) -> bool:
    return bool(store.connection.one("EXISTS", keys.UPGRADING))


def reindex(store: Store, give_up: Callable[[], bool] = lambda: False) -> int:
    """Write every run in today's format, and rebuild its index entries and timers from it. Gives how many were left."""
    connection = store.connection
    listed: dict[str, set[str]] = defaultdict(set)
    for index in set(connection.scan("SCAN", match=keys.index("*"))):
        for run_id in connection.one("ZRANGE", index, 0, -1):
            listed[run_id.decode()].add(index.decode().removeprefix(keys.index("")))
    stored = {key.decode().removeprefix(keys.run("")) for key in connection.scan("SCAN", match=keys.run("*"))}
    # Newest first, as those are the ones that are still going.
    left = sorted(stored | listed.keys(), reverse=True)
    while left := [
        run_id for run_id in left if give_up() or not store.change(partial(_rewrite, store, run_id, listed[run_id]))
    ]:
        if give_up():
            return len(left)
        time.sleep(0.5)
    connection.one("DEL", keys.UPGRADING)
    return 0


def met_other_settings(store: Store) -> set[str]:
    """The workspaces where, since this was last asked, a process with other settings has written a waiting run."""
    written = {text.decode() for text in store.connection.one("SMEMBERS", keys.ASKED_UNDER)}
    if others := written - {f"{workspace} {digest}" for workspace, digest in store.setup.digests.items()}:
        store.connection.one("SREM", keys.ASKED_UNDER, *others)
    return {text.partition(" ")[0] for text in others}


def reseal_settings(world: Transaction, stored: Mapping[str, Stored]) -> None:
    """Under the current STOPLINE_SECRET, so that the old one can be dropped. They keep their revisions."""
    vault, changes = world.setup.vault, {}
    for text, setting in stored.items():
        known = world.settings.stored.get(address := Address.read(text))
        same = known and known.stored and not known.fault and known.stored.revision == setting.revision
        if same and vault.needs_resealing(setting.sealed):
            changes[address] = structs.replace(setting, sealed=vault.seal(vault.open(setting.sealed)))
    if changes:
        world.change_settings(changes, next_version(world.settings))


def follow_settings(store: Store, give_up: Callable[[], bool], workspace: str = "") -> None:
    """Nothing wakes a run that waits for a person, a pause or a rate limit, so each is looked at here."""
    lines = store.connection.one("ZRANGEBYSCORE", keys.LINES, "-inf", "(+inf")
    store.connection.ask(*[("ZADD", keys.LINES, "XX", 0, line) for line in lines])
    for label in indexes.PARKED:
        for run_id in store.connection.one("ZRANGE", keys.index(indexes.within(workspace, label)), 0, -1):
            if give_up():
                return
            store.change(partial(settings_change.follow, run_id.decode()))


def _rewrite(store: Store, run_id: str, labels: set[str], world: Transaction) -> bool:
    """False while an older worker has the run in hand: it could not record its outcome in a newer format."""
    if (run := world.find(run_id)) is None:
        world.unlist(run_id, labels)
        return True
    snapshot = world.snapshots[run_id]
    if snapshot.outdated:
        held = [lane for lane in LANES if not world.may_lease(run, lane, "")]
        ends = store.connection.ask(*[("ZSCORE", keys.DUE, f"{run_id} {lane}") for lane in held])
        if any(float(end or 0) > world.now for end in ends):
            return False
    world.relist(run, labels)
    return True
