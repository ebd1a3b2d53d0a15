"""Random faults under a random load. The seed fixes the cases and the order of the faults, but not their timing."""

import resource
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.chaos import cases
from tests.chaos.cluster import PATIENCE
from tests.support.waiting import until

# Each kind: its method below, whom it hits, and its share.
KINDS = {
    "kill -9 of a worker": ("kill", "workers", 27),
    "kill -9 of a web process": ("kill", "webs", 6),
    "kill -9 of the store": ("kill", "store", 4),
    "worker frozen past its lease": ("freeze", "workers", 13),
    "store frozen": ("freeze", "store", 1),
    "store away": ("stay_away", "store", 0.3),
    "store's disk full": ("fill_disk", "store", 2),
    "store's memory full": ("fill_memory", "store", 2),
    "kill -9 of the history": ("take_away", "database", 2),
    "history frozen": ("freeze", "database", 1),
    "replies lost to a worker": ("lose_replies", "workers", 24),
    "replies lost to a web process": ("lose_replies", "webs", 11),
    "graceful restart of a worker": ("restart", "workers", 10),
    "graceful restart of a web process": ("restart", "webs", 2),
}
if not hasattr(resource, "prlimit"):  # only Linux can limit a process that is already running
    del KINDS["store's disk full"]
# None of these may leave a run in doubt.
GENTLE = [kind for kind in KINDS if kind.startswith("graceful") or "memory" in kind or "history" in kind]
_PAST_THE_LEASE = 5.5


class Storm:
    def __init__(self, trial, random, outage):
        self.done = Counter()
        self.store_trouble = []  # from when to when
        self._trial, self._cluster, self._random, self._outage = trial, trial.cluster, random, outage
        self._lock = threading.Lock()

    def run(self, runs, faults, *, graceful):
        """Every kind comes once before any comes twice. Each fault strikes in the middle of its share of the runs."""
        kinds = GENTLE if graceful else list(KINDS)
        shares = {kind: KINDS[kind][2] for kind in kinds}
        plan = kinds[:faults]
        while len(plan) < faults:
            plan.append(min(kinds, key=lambda kind: plan.count(kind) / shares[kind]))
        self._random.shuffle(plan)
        first = len(self._trial.cases)
        load = [cases.draw(self._random, number, rough=not graceful) for number in range(first, first + runs)]
        self._trial.history.spared |= {case.key for case in load if graceful and "perform" not in case.tools}
        with ThreadPoolExecutor(len(self._cluster.processes)) as pool:
            strikes = []
            for number, kind in enumerate(plan):
                share = load[number * runs // faults : (number + 1) * runs // faults]
                victim = self._victim(KINDS[kind][1])
                self._start(share[: len(share) // 2])
                strikes.append(pool.submit(self._strike, kind, victim))
                self._start(share[len(share) // 2 :])
            self._start([] if plan else load)
            for strike in strikes:
                strike.result()

    def _start(self, share):
        for case in share:
            self._trial.start(case)
            time.sleep(0.015)  # spreads the load, so that a fault finds runs at every stage

    def _victim(self, group):
        """Faults overlap, but one web process and one worker are always spared, and wait for no lost reply."""
        several = isinstance(found := getattr(self._cluster, group), list)
        processes = found if several else [found]

        def free():
            found = [process for process in processes if not process.busy.locked()]
            if not several:
                return found
            return [one for one in found if any(other is not one and not other.relay.silent for other in found)]

        found = until(free, f"the {group} to recover", 2 * PATIENCE)
        victim = found[int(self._random.random() * len(found))]
        victim.busy.acquire()
        return victim

    def _strike(self, kind, victim):
        try:
            victim.wait_ready()
            if victim in self._cluster.workers:
                with suppress(AssertionError):  # an idle worker is a poor target, but the store may be away
                    until(lambda: victim in self._cluster.holders.copy().values(), timeout=0.5)
            began = time.monotonic()
            getattr(self, KINDS[kind][0])(victim)
            victim.wait_ready()
            with self._lock:
                self.done[kind] += 1
                self.store_trouble += [(began, time.monotonic())] if victim is self._cluster.store else []
        finally:
            victim.busy.release()

    def kill(self, process):
        self._cluster.kill(process)
        process.start()

    def restart(self, process):
        process.stop()
        process.start()

    def freeze(self, process):
        process.signal(signal.SIGSTOP)
        time.sleep(_PAST_THE_LEASE)
        process.signal(signal.SIGCONT)

    def stay_away(self, store):
        store.kill()
        time.sleep(self._outage)
        store.start()

    def fill_disk(self, store):
        """The store's log may grow by part of one more commit. With `appendfsync always`, it then exits."""
        size = max(store.folder.glob("appendonlydir/*.incr.aof"), key=lambda path: int(path.name.split(".")[2])).stat()
        resource.prlimit(store.pid, resource.RLIMIT_FSIZE, (size.st_size + 300, size.st_size + 300))
        with suppress(AssertionError):  # it may have begun a new file just then
            until(lambda: not store.child.alive, timeout=10)
        self.kill(store)

    def fill_memory(self, store):
        store.client.config_set("maxmemory", 1)
        time.sleep(3)
        store.client.config_set("maxmemory", 0)

    def take_away(self, database):
        database.kill()
        time.sleep(min(self._outage, 10))
        database.start()

    def lose_replies(self, process):
        lost, process.relay.losing = process.relay.lost, 0.25
        time.sleep(1)
        with suppress(AssertionError):  # there are none to lose while the store is away
            until(lambda: process.relay.lost > lost, timeout=2)
        process.relay.losing = 0
