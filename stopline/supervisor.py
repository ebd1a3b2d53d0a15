"""`stopline serve`: the store, the web process and a worker, kept running."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from connectors.http import client
from connectors.http.exchange import Outbound
from connectors.http.guard import OPERATOR
from jobs.store.faults import StoreFull, StoreUnavailable
from jobs.store.store import Store
from stopline import address, config, history_copy, program, wiring
from stopline.children import Child
from stopline.config import Settings
from stopline.config_files import ConfigError
from stopline.datadir import DataDir
from stopline.file_watch import FileWatch

log = structlog.get_logger()
_TICK = 0.1
# A child that dies sooner than this after starting waits out the rest, so that a crash loop does not spin.
_SHORTEST_LIFE = 1


class Supervisor:
    def __init__(self, data: DataDir, host: str, port: int) -> None:
        self._data = data
        self._host, self._port = host, port
        self._store: Child | None = None
        self._processes: list[Child] = []
        self._signals = 0
        self._over = threading.Event()

    def run(self, on_ready: Callable[[Settings], None]) -> None:
        given = config.load()
        lock = self._data.lock()
        environ = os.environ | self._data.variables(given, generate=True)
        settings = config.load(environ)
        environ |= {program.KEY_HINT: program.key_hint(), program.KEY_FILE: str(self._data.key_file(settings) or "")}
        address.check_free(self._host, self._port)
        if given.redis.url and not given.secret:
            note = f"The store is external, and its secret is only in {self._data.path}. Set STOPLINE_SECRET to it."
            log.warning("serve.secret_is_local", note=note)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._note_signal)
        try:
            self._store = None if given.redis.url else self._data.start_store(lock)
            store = wiring.store_of(settings, patience=0)
            wait_for_store(store, self._store, self._data)
            self._processes.append(Child("web", address.web_command(self._host, self._port), environ, [lock]))
            worker = [sys.executable, "-P", "-m", "stopline", "worker"]
            self._processes.append(Child("worker", worker, environ | {program.SUPERVISED: "1"}, [lock]))
            url = address.local_url(self._host, self._port)
            self._data.address.write_text(url)
            while not self._signals and not self._is_ready(url):
                time.sleep(_TICK)
            if not self._signals:
                on_ready(settings)
            os.environ.update(environ)  # from which the settings are read again after an edit
            FileWatch(store, "supervisor").start()
            history_copy.start(store, self._over)
            self._watch(store)
        finally:
            self._shut_down()

    def _is_ready(self, url: str) -> bool:
        """A child that fails before Stopline has ever been ready would only fail again."""
        for child in filter(None, [self._store, *self._processes]):
            if not child.alive:
                raise ConfigError(f"The {child.name} process could not start. Its last words are above.")
        reply = client.send(Outbound("GET", f"{url}/readyz", timeout=2), OPERATOR)
        return reply.ok or '"store_full"' in reply.text  # which the console shows, and retention mends

    def _note_signal(self, *_: object) -> None:
        self._signals += 1

    def _watch(self, store: Store) -> None:
        while not self._signals:
            if not all(child.alive for child in self._processes):
                with suppress(StoreUnavailable):
                    store.connection.check_format()  # a child that gave way to a newer release is not restarted
            for child in filter(None, [self._store, *self._processes]):
                _revive(child)
            time.sleep(_TICK)

    def _shut_down(self) -> None:
        """The store goes last, so that what is in flight can be recorded. A later signal ends the waiting."""
        for child in self._processes:
            child.ask_to_stop()
        # One Ctrl-C can arrive twice: from the terminal, and passed on by make.
        patient_until, told = time.monotonic() + 2, False
        while any(child.alive for child in self._processes) and not (told and self._signals):
            if not told and time.monotonic() > patient_until:
                log.warning(
                    "serve.draining", note="Waiting for requests in flight. Press Ctrl-C again to stop at once."
                )
                told, self._signals = True, 0
            if self._store:
                _revive(self._store)
            time.sleep(_TICK / 2)
        for child in self._processes:
            child.kill()
        self._over.set()
        if self._store:
            self._store.stop(patience=30)


def wait_for_store(store: Store, embedded: Child | None, data: DataDir) -> None:
    """An embedded store may take as long as it needs to load; an external one gets ten seconds to answer."""
    deadline = time.monotonic() + 10
    while True:
        try:
            return store.connection.check_format()
        except StoreUnavailable as error:
            if embedded and not embedded.alive:
                with suppress(OSError):
                    sys.stderr.writelines(
                        (data.path / "store" / "valkey.log").read_text().splitlines(keepends=True)[-5:]
                    )
                why = error.cause if isinstance(error, StoreFull) else "Its last words are above; is the disk full?"
                raise ConfigError(f"The embedded store could not start. {why}") from None
            if not embedded and time.monotonic() > deadline:
                raise ConfigError(wiring.store_remedy(error)) from None
            time.sleep(_TICK / 2)


def _revive(child: Child) -> None:
    if not child.alive and time.monotonic() - child.started_at >= _SHORTEST_LIFE:
        log.warning("serve.restarting", child=child.name, exit=child.process.returncode)
        child.kill()
        child.start()
