"""Bounds how many of a worker's threads one peer can occupy, so that a slow host holds up only its own runs.

The runs that find no slot stand in that peer's line, in the store, and cost nothing there. Whichever worker has a slot
free pulls the next one.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from connectors.common import jsontext
from jobs.store.faults import StoreUnavailable
from jobs.store.store import Store
from jobs.worker.errands import Errand
from jobs.worker.leases import Lease

# How long a run with one request after another keeps its slot while others wait. Each change costs a load of the run.
_LONGEST_TURN = 1


def line_of(errand: Errand) -> str:
    return _line(errand.peer, errand.slots)


@lru_cache(maxsize=1024)
def _line(peer: str, slots: int | None) -> str:
    """A host's name can come from a secret variable. A line with a number of slots of its own ends in that."""
    return "host:" + jsontext.digest(peer)[:16] + (f"/{slots}" if slots else "")


class HostLimits:
    def __init__(self, slots: int, store: Store, carry: Callable[[Lease], None], draining: threading.Event) -> None:
        self._slots = slots
        self._store = store
        self._carry = carry
        self._draining = draining
        self._lock = threading.Lock()
        self._held: dict[Lease, tuple[str, float]] = {}  # the line, and since when
        self._taken = Counter[str]()
        self._waited_for: set[str] = set()

    def take(self, lease: Lease, line: str) -> bool:
        """A lease has one slot at most, so this may give up the one that it had."""
        held, since = self._held.get(lease, ("", 0))
        in_turn = lease.keeps_slot or line not in self._waited_for or time.monotonic() - since < _LONGEST_TURN
        if held == line and in_turn:
            return True
        self.free(lease)
        return self._reserve(lease, line)

    def free(self, lease: Lease) -> None:
        with self._lock:
            if (line := self._held.pop(lease, ("", 0))[0]) == "":
                return
            self._taken[line] -= 1
            if not self._taken[line]:
                del self._taken[line]
        self._call_next(line)

    def serve(self, lines: Iterable[str]) -> None:
        """Someone stands in each of these."""
        for line in lines:
            self._waited_for.add(line)
            self._call_next(line)

    def _reserve(self, lease: Lease, line: str) -> bool:
        with self._lock:
            if self._taken[line] < int(line.partition("/")[2] or self._slots):
                self._held[lease] = line, time.monotonic()
                self._taken[line] += 1
            return lease in self._held

    def _call_next(self, line: str) -> None:
        if line in self._waited_for and not self._draining.is_set() and self._reserve(lease := Lease("", "work"), line):
            # Not through the queue, where a worker with no free slot might take it. Not a daemon, so that a draining
            # process waits for it.
            threading.Thread(target=self._give_turn, args=(lease, line), name="turn", daemon=False).start()

    def _give_turn(self, lease: Lease, line: str) -> None:
        pulled = None
        try:
            with suppress(StoreUnavailable):
                pulled = self._store.pull(line)
            if pulled:
                lease.run_id, lease.lane = pulled
                self._call_next(line)
                self._carry(lease)
        finally:
            if not pulled:
                self._waited_for.discard(line)  # the next heartbeat tells if someone has joined meanwhile
            self.free(lease)
