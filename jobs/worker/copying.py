"""The worker's thread for the history. Nothing else in the worker touches SQL, or waits for this."""

import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from jobs.history.history import History, HistoryUnavailable
from jobs.store.store import Store
from jobs.store.trail import START

if TYPE_CHECKING:
    from jobs.history.copier import Copier
    from jobs.history.keeping import Keeper

EVERY = 0.35
_WHEN_IDLE = 2  # it still looks this often, for what is to be removed, and to notice an outage
_BREATH = 0.05  # between two batches of a backlog, in which runs have the process to themselves


class Copying:
    def __init__(self, store: Store, history: History, stop: threading.Event) -> None:
        self._store = store
        self._history = history
        self._stop = stop
        self._purged_at: float | None = None
        self._begun = False
        self._looked_at = 0.0

    def step(self) -> bool:
        """True if there is more."""
        if not self._begun:  # loading SQLAlchemy must not delay the start
            self._begun = True
            return False
        if self._history.file and self._history.is_blank and not self._store.trail.after(START, 1).full:
            return False
        if time.monotonic() - self._looked_at < _WHEN_IDLE and self._copier.is_idle():
            return False
        self._looked_at = time.monotonic()
        more = self._copier.copy()
        with suppress(HistoryUnavailable):  # the copier has said so
            every = min(self._store.settings.current.file.history_keep / 2, 60)
            if self._purged_at is None or time.monotonic() - self._purged_at >= every:
                more |= (unfinished := self._keeper.purge())
                self._purged_at = None if unfinished else time.monotonic()
            self._history.database.scrub()
        return more and not self._stop.wait(_BREATH)

    @cached_property
    def _copier(self) -> "Copier":
        from jobs.history.copier import Copier

        return Copier(self._store, self._history)

    @cached_property
    def _keeper(self) -> "Keeper":
        from jobs.history.keeping import Keeper

        return Keeper(self._store, self._history)
