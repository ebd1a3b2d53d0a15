"""People go before workers.

A worker that keeps its run in memory commits faster than anyone else can read that run, so in a fair race a cancel
would lose until the run was over. Whoever must win holds the run first, and workers' commits wait until that is done.
"""

import random
import time
from collections.abc import Iterable
from contextlib import suppress

from jobs.store import ids, keys
from jobs.store.connection import Connection
from jobs.store.faults import StoreUnavailable

# A run stands still for this long if its holder dies. A change that needs longer takes the hold again, for more.
_LIFE, _LONGEST_LIFE = 2, 20


class Holds:
    def __init__(self, connection: Connection) -> None:
        self.holder = f"{random.getrandbits(64):x}"
        self._connection = connection
        self._held: set[str] = set()
        self._since: float | None = None

    def take(self, run_ids: Iterable[str], *, from_others: bool) -> None:
        wanted = [keys.hold(run_id) for run_id in run_ids if ids.is_valid(run_id)]
        self._held.update(wanted)
        self._since = self._since or time.monotonic()
        life = min(max(round(2 * (time.monotonic() - self._since)), _LIFE), _LONGEST_LIFE)
        politely = () if from_others else ("NX",)
        self._connection.ask(*[("SET", hold, self.holder, "EX", life, *politely) for hold in wanted])

    def await_others(self, run_ids: Iterable[str]) -> None:
        self.let_go()
        while self._connection.one("EXISTS", *map(keys.hold, run_ids)):
            time.sleep(0.005)

    def let_go(self) -> None:
        if held := list(self._held):
            self._held, self._since = set(), None
            with suppress(StoreUnavailable):
                self._connection.script("let_go", {"holds": held, "holder": self.holder}, patience=0)
