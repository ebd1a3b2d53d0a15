"""Keeps the leases of this process alive, and knows when one can no longer be trusted."""

import os
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from jobs.model import SETTLED, Lane
from jobs.store.store import Store
from jobs.worker.transports.base import Transport
from jobs.worker.vitals import Vitals

_TICK = 0.25
# One thread renews at each of these ages. The second steps in while the first waits for a reply that was lost.
_RENEW_AT = (0.75, 1.5)
# Short of what the store grants a worker that it sees, and one that it does not. So nobody can have taken the lease.
_TRUSTED_FOR, _TRUSTED_IF_UNSEEN = 3.5, 1.75


@dataclass(eq=False)
class Lease:
    run_id: str
    lane: Lane
    owner: str = field(default_factory=lambda: f"{random.getrandbits(48):012x}")
    renewed_at: float = 0.0  # on the monotonic clock, taken before the store was asked
    is_seen: Callable[[], bool] = lambda: True  # its worker, by the store
    version: int = 0  # of the run, after this lease's last commit
    run_stopped: bool = False
    transport: Transport | None = None  # one that has been described, kept for the run's next sends
    keeps_slot: bool = False  # at its host. A run that gave it up after each handshake might never get to send

    def hang_up(self) -> None:
        if transport := self.transport:
            self.transport = None
            transport.close()

    def trusted(self) -> bool:
        age = time.monotonic() - self.renewed_at
        return age < _TRUSTED_IF_UNSEEN or (age < _TRUSTED_FOR and self.is_seen())


class Keeper:
    def __init__(self, store: Store, vitals: Vitals | None = None) -> None:
        self._store = store
        self._vitals = vitals or Vitals()
        self._lock = threading.Lock()
        self._leases: set[Lease] = set()
        self._running_in: int | None = None

    def __len__(self) -> int:
        return len(self._leases)

    def keep(self, lease: Lease) -> None:
        with self._lock:
            self._leases.add(lease)
            if self._running_in != os.getpid():  # threads do not survive the fork of a stock RQ worker
                self._running_in = os.getpid()
                for age in _RENEW_AT:
                    threading.Thread(target=self._run, args=(age,), name="leases", daemon=True).start()

    def drop(self, lease: Lease) -> None:
        with self._lock:
            self._leases.discard(lease)

    def _run(self, age: float) -> None:
        while True:
            time.sleep(_TICK)
            with self._vitals.attempt("leases"):
                self._renew(age)

    def _renew(self, age: float) -> None:
        started = time.monotonic()
        with self._lock:
            aging = [lease for lease in self._leases if started - lease.renewed_at >= age]
        if aging:
            statuses = self._store.renew([(lease.run_id, lease.lane, lease.owner) for lease in aging])
            for lease, status in zip(aging, statuses, strict=True):
                if status:
                    lease.renewed_at, lease.run_stopped = max(started, lease.renewed_at), status in SETTLED
