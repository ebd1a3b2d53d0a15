"""The shape of all I/O that a run causes: record the intent, act, record the outcome."""

from collections.abc import Callable
from typing import NamedTuple

from jobs.model import Run
from jobs.rules.world import World
from jobs.worker.leases import Lease

# Records what came of an errand. It runs again after a conflict, on a run that may have changed in any way.
Finish = Callable[[Run, World], None]
# Does the I/O. It is called once, and only after the intent has been committed.
Act = Callable[[Lease], Finish]


class Errand(NamedTuple):
    name: str  # tells it from the run's other errands
    peer: str
    begin: Callable[[], Act | None]  # changes the run to record the intent; None if there is nothing to do after all
    slots: int | None = None  # how many a worker gives this peer, if not max_sends_per_host
