"""The thread that feeds the history. Nothing else in its process touches SQL, or waits for this."""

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
_TIDY_EVERY = 2  # when nothing happens, it asks the database only this often
_BREATH = 0.05  # between two batches of a backlog, in which runs have the process to themselves


class Copying:
    def __init__(self, store: Store, history: History, stop: threading.Event) -> None:
        self._store = store
        self._history = history
        self._stop = stop
        self._purged_at: float | None = None
        self._begun = False
        self._tidied_at = 0.0

    def step(self) -> bool:
        """True if there is more."""
        if not self._begun:  # loading SQLAlchemy must not delay the start
            self._begun = True
            return False
        if self._history.file and self._history.is_blank and not self._store.trail.after(START, 1).full:
            return False
        if self._purged_at is not None and time.monotonic() - self._tidied_at < _TIDY_EVERY:
            more = not self._copier.is_idle() and self._copier.copy()
        else:
            more = self._copier.copy() | self._tidy()
        return more and not self._stop.wait(_BREATH)

    def _tidy(self) -> bool:
        """True if there is more to remove."""
        self._tidied_at, more = time.monotonic(), False
        with suppress(HistoryUnavailable):  # the copier has said so
            every = min(self._store.settings.current.file.history_keep / 2, 60)
            if self._purged_at is None or time.monotonic() - self._purged_at >= every:
                more = self._keeper.purge()
                self._purged_at = None if more else time.monotonic()
            self._history.database.scrub()
        return more

    @cached_property
    def _copier(self) -> "Copier":
        from jobs.history.copier import Copier

        return Copier(self._store, self._history)

    @cached_property
    def _keeper(self) -> "Keeper":
        from jobs.history.keeping import Keeper

        return Keeper(self._store, self._history)
