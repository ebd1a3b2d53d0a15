"""Queues every run whose timer, lease or lost job is due."""

import threading
import time

import structlog

from jobs.store.faults import StoreFull, StoreUnavailable
from jobs.store.store import Store

log = structlog.get_logger()
TICK, _QUIET_TICK = 0.1, 0.3
# No lease could be renewed while the store was away, so healthy workers get this long to catch up.
_AFTER_OUTAGE = 2
# For this long after a worker has gone, or may have, leases are looked through for its own.
_MOURNING = 4


class Sweeper:
    def __init__(self, store: Store, stop: threading.Event) -> None:
        self._store = store
        self._stop = stop
        self._away = False
        self._present: set[str] = set()
        self._lost_at = time.monotonic()

    def sweep(self) -> bool:
        """True if there may be more."""
        try:
            if self._away:
                self._store.renew([])  # asks for nothing, and does not wait
                self._stop.wait(_AFTER_OUTAGE)
            swept = self._store.sweep(bereft=time.monotonic() < self._lost_at + _MOURNING)
        except StoreUnavailable as error:
            if not self._away and not isinstance(error, StoreFull):
                log.warning("store.away", why=error.cause)
            self._away = True
            raise
        if self._away:
            log.info("store.back")
        if self._present - swept.present:
            self._lost_at = time.monotonic()
        self._away, self._present = False, swept.present
        self._store.presence.follow(swept.present)
        if swept.quiet:
            self._stop.wait(_QUIET_TICK - TICK)
        return swept.more
