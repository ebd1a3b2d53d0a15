"""The store's side of an erasure."""

from jobs.rules import indexes
from jobs.rules.runs import erasure
from jobs.rules.runs.erasure import Family
from jobs.store import keys
from jobs.store.store import Store
from jobs.store.transaction import Transaction


def listed(store: Store, label: str) -> list[str]:
    """The ids of all runs that carry it, oldest first."""
    index = keys.index(indexes.within(scope.workspace if (scope := store.read.scope) else None, label))
    return [run_id.decode() for run_id in store.connection.one("ZRANGE", index, 0, -1)]


def erase(store: Store, run_id: str, by: str) -> tuple[Family, list[str]]:
    """Its family, in one commit. Gives that as it then was, and the ids of those that this has erased."""

    def rule(world: Transaction) -> tuple[Family, list[str]]:
        first = world.find(run_id)
        family = erasure.family_of(first, world.find, erasure.obstacle) if first else Family([], {})
        for run in (erased := family.to_erase):
            world.blank_events(run)
            erasure.erase(run, by, world)
        return family, [run.id for run in erased]

    return store.change(rule)
