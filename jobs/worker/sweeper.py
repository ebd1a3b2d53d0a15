"""Queues every run whose timer, lease or lost job is due."""

import threading
import time
from collections.abc import Callable

import structlog

from jobs.store.faults import StoreFull, StoreUnavailable
from jobs.store.store import Store

log = structlog.get_logger()
TICK, _QUIET_FOR = 0.1, 0.35
# No lease could be renewed while the store was away, so healthy workers get this long to catch up.
_AFTER_OUTAGE = 2
# Even an idle worker hears from the store every second.
_HEARD_WITHIN = 1.5
# For this long after a worker has gone, or may have, leases are looked through for its own.
_MOURNING = 4


class Sweeper:
    def __init__(self, store: Store, stop: threading.Event, worked_at: Callable[[], float]) -> None:
        self._worked_at = worked_at
        self._quiet_at = 0.0
        self._store = store
        self._stop = stop
        self._away = False
        self._present: set[str] = set()
        self._lost_at = time.monotonic()

    def sweep(self) -> bool:
        """True if there may be more. While nothing is near and this worker does nothing, it leaves out some turns."""
        began = time.monotonic()
        if self._worked_at() < self._quiet_at and began < self._quiet_at + _QUIET_FOR:
            return False
        try:
            if self._away:
                self._store.renew([])  # asks for nothing, and does not wait
                self._stop.wait(_AFTER_OUTAGE)
            swept = self._store.sweep(bereft=time.monotonic() < self._lost_at + _MOURNING)
        except StoreUnavailable as error:
            if isinstance(error, StoreFull):
                self._away = True
            elif not (self._away or self._is_still_there()):
                log.warning("store.away", why=error.cause)
                self._away = True
            raise
        if self._away:
            log.info("store.back")
        if self._present - swept.present:
            self._lost_at = time.monotonic()
        self._away, self._present = False, swept.present
        self._store.presence.follow(swept.present)
        self._quiet_at = began if swept.quiet else 0
        return swept.more

    def _is_still_there(self) -> bool:
        """Then only this reply was lost, and leases could be renewed meanwhile."""
        return self._store.presence.holds() and self._store.connection.silent_for() < _HEARD_WITHIN
