"""An RQ worker with threads. It keeps RQ's queue, job format and registration, and drops its per-job bookkeeping:
a job is only a wake-up call, and the sweeper replaces any that is lost. A job's id says all that its record does, so
that is read only by a stock worker.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import structlog
from rq import SimpleWorker
from rq.serializers import JSONSerializer

from jobs.model import LANES, Lane
from jobs.store import keys
from jobs.store.connection import Command
from jobs.store.faults import StoreFull, StoreUnavailable
from jobs.store.store import Job, Store
from jobs.worker.vitals import Vitals

log = structlog.get_logger()
Advance = Callable[[str, Lane, list[bytes]], None]
# More threads than this that all compute only fight over the interpreter. Those that wait on a peer do not count.
_ACTIVE_THREADS = 5
_MOST_THREADS = 512
# A thread counts as waiting this long into a request to a peer, and in any case this long into a job.
_PEER_IS_SLOW, _JOB_IS_LONG = 0.05, 0.5
_HEARTBEAT = 10
_JOB_ID = re.compile(rf"\d+-(run_\w+)-({'|'.join(LANES)})")
_DELETED_AT_ONCE = 32


class _JobThread(threading.Thread):
    waits_from: float | None = None  # None while it has no job
    with_model = False  # a provider's max_parallel bounds these, so they leave _MOST_THREADS to the sends


@contextmanager
def waiting_on_peer() -> Iterator[None]:
    thread = threading.current_thread()
    if not isinstance(thread, _JobThread) or (before := thread.waits_from) is None:
        yield
        return
    thread.waits_from = min(before, time.monotonic() + _PEER_IS_SLOW)
    try:
        yield
    finally:
        thread.waits_from = before


@contextmanager
def waiting_on_model() -> Iterator[None]:
    thread = cast(_JobThread, threading.current_thread())
    thread.with_model = True
    try:
        yield
    finally:
        thread.with_model = False


class ThreadedWorker(SimpleWorker):
    def __init__(self, store: Store, advance: Advance, stop: threading.Event, vitals: Vitals | None = None) -> None:
        self._store = store
        self._connection = store.connection
        self._advance = advance
        self._stop = stop
        self._vitals = vitals or Vitals()
        self._lock = threading.Lock()
        self._threads: set[_JobThread] = set()
        self._all_busy = threading.Event()
        self._listening = threading.Lock()  # one thread waits on the queue, so that the others hold no connection
        self._taken: list[Job] = []  # for the next threads that are free
        self._done: list[str] = []  # the keys of jobs to delete
        self._idle = False
        super().__init__(
            [keys.QUEUE_NAME], connection=store.connection.client, serializer=JSONSerializer, worker_ttl=30
        )

    def _set_connection(self, connection: Any) -> Any:
        return connection  # RQ would raise the socket timeout to minutes

    def _set_ip_address(self, connection: Any) -> None:
        self.ip_address = "unknown"  # RQ would ask the store, and crash if it were away just then

    def serve(self) -> None:
        """Work until `stop` is set, then finish what is in hand."""
        registered, next_beat = False, 0.0
        while not self._stop.is_set():
            if time.monotonic() >= next_beat:
                with suppress(StoreUnavailable):  # this is only for RQ's own tools
                    self._connection.persist(self.heartbeat if registered else self._register, patience=0)
                    registered = True
                next_beat = time.monotonic() + (_HEARTBEAT if registered else 1)
            self._all_busy.clear()
            if self._staff():
                time.sleep(_PEER_IS_SLOW / 2)
            else:
                self._all_busy.wait(0.5)
        for thread in list(self._threads):
            thread.join()
        with suppress(StoreUnavailable):
            self._connection.ask(*self._deletions(), patience=0)
            self._connection.persist(self.register_death, patience=0)

    def _register(self) -> None:
        self.connection.delete(self.key)  # after a lost reply, RQ would take the first try for another of this name
        self.register_birth()  # type: ignore[no-untyped-call]

    def _active(self) -> int:
        now = time.monotonic()
        return sum(now < (thread.waits_from or now + 1) for thread in self._threads)

    def _staff(self) -> bool:
        """Replace the threads that are waiting. True while every thread had a job."""
        with self._lock:
            all_busy = all(thread.waits_from for thread in self._threads)
            room = _MOST_THREADS - sum(not thread.with_model for thread in self._threads)
            for _ in range(min(_ACTIVE_THREADS - self._active(), room)):
                self._threads.add(thread := _JobThread(target=self._take_jobs, name="job", daemon=True))
                thread.start()
            return all_busy

    def _take_jobs(self) -> None:
        me = cast(_JobThread, threading.current_thread())
        while self._taken or not self._stop.is_set():  # a run that is advanced now goes back to the queue
            job = None
            with self._vitals.attempt("jobs"):
                job = self._dequeue()
            if job:
                self._perform(job, me)
            elif self._vitals.is_failing("jobs"):
                self._stop.wait(0.2)
            with self._lock:
                me.waits_from = None
                if self._active() > _ACTIVE_THREADS * (2 if job else 1):
                    self._threads.remove(me)
                    return

    def _perform(self, job: Job, me: _JobThread) -> None:
        with self._lock:
            me.waits_from = time.monotonic() + _JOB_IS_LONG
            if all(thread.waits_from for thread in self._threads):
                self._all_busy.set()
        try:
            if named := _JOB_ID.fullmatch(job.id):
                self._advance(named[1], cast(Lane, named[2]), job.fields)
            else:
                log.warning("job.unknown", job=job.id)
        except Exception:
            log.exception("job.fault", job=job.id)
        self._done.append(f"rq:job:{job.id}")

    def _dequeue(self) -> Job | None:
        with self._listening:
            if not self._taken and not self._stop.is_set():
                self._take()
            return self._taken.pop(0) if self._taken else None

    def _take(self) -> None:
        """Finished jobs are deleted many at a time, or in a pause, so that no run waits for the disk for it."""
        deletions = self._deletions() if self._idle or len(self._done) >= _DELETED_AT_ONCE else []
        try:
            self._taken = self._store.take_jobs(after=deletions)
        except StoreFull:  # which is no fault of this worker's, and would refuse the job's first commit too
            self._stop.wait(1)
        self._idle = not self._taken

    def _deletions(self) -> list[Command]:
        done = [self._done.pop() for _ in range(len(self._done))]
        return [("DEL", *done)] if done else []
