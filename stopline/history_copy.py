"""Starts the copy into the history: in a worker or, under `serve`, in the supervisor, which has nothing else to do."""

import threading

from jobs.history.history import History
from jobs.store.store import Store
from jobs.worker import copying
from jobs.worker.vitals import Vitals
from stopline import wiring
from stopline.config import Settings


def history_of(store: Store) -> History:
    settings = store.settings.current.file
    assert isinstance(settings, Settings)
    return History(wiring.history_url(settings))


def start(store: Store, stop: threading.Event) -> None:
    if (history := history_of(store)).exists:
        Vitals().repeat("history", copying.Copying(store, history, stop).step, copying.EVERY, stop)
