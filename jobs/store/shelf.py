"""Keeps the long runs that a worker has just put down, so that a poll or a turn in a line does not load one again."""

import threading
import time

from jobs.store.transaction import Snapshot

# A smaller run loads in well under a millisecond.
WORTH_KEEPING = 10_000
_ROOM = 20_000_000
# Longer than the gap between two polls.
_LIFE = 10


class Shelf:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, tuple[Snapshot, float]] = {}  # oldest first
        self._bytes = 0

    def put(self, snapshot: Snapshot) -> None:
        """Just after its commit. Whoever puts it here no longer touches it."""
        if snapshot.encoder.size >= WORTH_KEEPING and snapshot.run.status in ("running", "queued"):
            with self._lock:
                self._remove(snapshot.run.id)
                self._kept[snapshot.run.id] = snapshot, time.monotonic()
                self._bytes += snapshot.encoder.size
            self.tidy()

    def take(self, run_id: str) -> Snapshot | None:
        """It may be out of date: check its version."""
        with self._lock:
            return self._remove(run_id)

    def tidy(self) -> None:
        with self._lock:
            while self._kept:
                run_id, (_, since) = next(iter(self._kept.items()))
                if self._bytes <= _ROOM and time.monotonic() - since < _LIFE:
                    break
                self._remove(run_id)

    def _remove(self, run_id: str) -> Snapshot | None:
        if run_id not in self._kept:
            return None
        snapshot = self._kept.pop(run_id)[0]
        self._bytes -= snapshot.encoder.size
        return snapshot
