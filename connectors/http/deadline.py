"""Cuts sockets that outstay their deadline. A socket timeout cannot: a peer that drips bytes keeps resetting it."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_TICK = 0.1
_LINGER = 2  # seconds without a request, after which the watchdog's thread ends


class Watch:
    """One connection's deadline. `expired` says afterwards whether it was cut."""

    def __init__(self, timeout: float, give_up: Callable[[], bool] = lambda: False) -> None:
        self.deadline = time.monotonic() + timeout
        self.expired = False
        self._give_up = give_up
        self._descriptor: int | None = None

    def attach(self, connected: socket.socket) -> None:
        with _watchdog.lock:
            self._detach()  # from an earlier try, which the proxy refused
            self._descriptor = socket.dup(connected.fileno())  # which stays valid when TLS takes the original over
        _watchdog.add(self)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        with _watchdog.lock:
            _watchdog.watches.discard(self)
            self._detach()

    def _detach(self) -> None:
        if (descriptor := self._descriptor) is not None:
            self._descriptor = None
            socket.close(descriptor)

    def cut_if_due(self) -> None:
        if self._descriptor is not None and (time.monotonic() >= self.deadline or self._give_up()):
            self.expired = True
            with suppress(OSError):
                connection = socket.socket(fileno=self._descriptor)
                try:
                    connection.shutdown(socket.SHUT_RDWR)
                finally:
                    connection.detach()


class _Watchdog:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.watches: set[Watch] = set()
        self._running_in: int | None = None
        self._needed_at = 0.0

    def add(self, watch: Watch) -> None:
        with self.lock:
            self.watches.add(watch)
            self._needed_at = time.monotonic()
            if self._running_in != os.getpid():  # threads do not survive the fork of a stock RQ worker
                self._running_in = os.getpid()
                threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(_TICK)
            with self.lock:
                for watch in self.watches:
                    watch.cut_if_due()
                if not self.watches and time.monotonic() > self._needed_at + _LINGER:
                    self._running_in = None
                    return


_watchdog = _Watchdog()
