"""Carries one lane of one run forward for as long as it has something to do right now.

Each commit records the outcome of the last errand together with the intent of the next, and takes, keeps or gives up
the lease. So an errand is only ever acted on by a worker that held the lease when its intent became durable.
"""

import threading
import time
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

import structlog

from approval.links import Links
from jobs.model import Lane, Run
from jobs.rules import lifecycle
from jobs.rules.runs import recovery
from jobs.rules.runs.settle import settle
from jobs.store.faults import NewerFormat, StoreFull, StoreUnavailable
from jobs.store.store import Store
from jobs.store.transaction import Snapshot, Transaction
from jobs.vault import SetupChanged
from jobs.worker import rq_worker
from jobs.worker.errands import Act, Finish
from jobs.worker.gathering import Gathering
from jobs.worker.host_limits import HostLimits, line_of
from jobs.worker.leases import Keeper, Lease
from jobs.worker.message_lane import MessageLane
from jobs.worker.outside import Outside
from jobs.worker.vitals import Vitals
from jobs.worker.work_lane import WorkLane

log = structlog.get_logger()
T = TypeVar("T")
_AFTER_FAULT, _AFTER_MANY_FAULTS = 1, 60
# For this long a busy worker gathers the runs that have had their last message, to record them in one commit.
_GATHER_FOR = 0.03


class _Turn(NamedTuple):
    lane: Lane
    snapshot: Snapshot | None = None
    act: Act | None = None
    lines: Sequence[str] = ()  # of the peers that it waits for


class _Ending(NamedTuple):
    lease: Lease
    finish: Finish
    snapshot: Snapshot


class Runner:
    def __init__(self, store: Store, outside: Outside, links: Links, per_host: int) -> None:
        self.draining = threading.Event()
        self.store = store
        self.worked_at = 0.0  # on the monotonic clock
        self.vitals = Vitals()
        self.host_limits = HostLimits(per_host, store, self._advance, self.draining)
        self._keeper = Keeper(store, self.vitals)
        self._endings = Gathering(self._end)
        self._work = WorkLane(outside, store)
        self._messages = MessageLane(outside, store, links)

    def advance(self, run_id: str, lane: Lane, fields: Sequence[bytes] = ()) -> None:
        """`fields` are the run's, if they came with its job."""
        self._advance(Lease(run_id, lane), fields)

    def _advance(self, lease: Lease, fields: Sequence[bytes] = ()) -> None:
        """Whatever goes wrong, the lease runs out and the sweeper brings the run back."""
        try:
            self._carry(lease, fields)
        except Exception as error:
            self._note_fault(lease, error)
        finally:
            self.worked_at = time.monotonic()
            self._keeper.drop(lease)
            self.host_limits.free(lease)
            if lease.transport:
                with rq_worker.waiting_on_peer():
                    lease.hang_up()

    def _note_fault(self, lease: Lease, error: Exception) -> None:
        if isinstance(error, StoreUnavailable | NewerFormat):
            log.warning("run.put_off", run=lease.run_id, why=error.code)
            return
        if not isinstance(error, SetupChanged):
            log.exception("run.fault", run=lease.run_id)
        self.store.change(partial(self._count_fault, lease, error), lane=lease.lane)

    def _carry(self, lease: Lease, fields: Sequence[bytes]) -> None:
        if (signed := self.store.presence.sign(lease.owner)) != lease.owner:
            lease.owner, lease.is_seen = signed, self.store.presence.holds
        lease.renewed_at, opened = time.monotonic(), self.store.open(lease.run_id, lease.lane, lease.owner, fields)
        if opened == "taken":
            return
        if opened == "leased":
            self._keeper.keep(lease)
        turn = self._commit(lease, None, opened if isinstance(opened, Snapshot) else None)
        while turn.act:
            self._keeper.keep(lease)
            with rq_worker.waiting_on_peer():
                finish = turn.act(lease)
            if turn.snapshot and lease.lane != "work" and _is_last_message(turn.snapshot.run):
                self.host_limits.free(lease)
                self._keeper.keep(kept := copy(lease))  # for as long as it takes, whichever thread records it
                self._keeper.drop(lease)
                self._endings.add(_Ending(kept, finish, turn.snapshot), _GATHER_FOR if len(self._keeper) > 1 else 0)
                return
            turn = self._commit(lease, finish, turn.snapshot)
        if turn.snapshot:
            self.store.shelf.put(turn.snapshot)
        self.host_limits.serve(turn.lines)

    def _commit(self, lease: Lease, finish: Finish | None, known: Snapshot | None) -> _Turn:
        asked_at = time.monotonic()
        turn = self._change(partial(self._turn, lease, finish), lease, finish, known)
        lease.lane, lease.renewed_at = turn.lane, asked_at
        lease.version = int(turn.snapshot.version) if turn.snapshot else 0
        return turn

    def _end(self, endings: list[_Ending]) -> None:
        try:
            self.store.change(partial(_end_all, endings), lane="tell", known=[ending.snapshot for ending in endings])
        except Exception as error:
            if _is_outage(error):
                raise
            for ending in endings:  # so that one run's fault is no other's
                with self.vitals.attempt("endings"):
                    self._end_alone(ending)
        finally:
            for ending in endings:
                self._keeper.drop(ending.lease)

    def _end_alone(self, ending: _Ending) -> None:
        try:
            self._change(partial(_end_all, [ending]), ending.lease, ending.finish)
        except Exception as error:
            self._note_fault(ending.lease, error)

    def _change(
        self, rule: Callable[[Transaction], T], lease: Lease, finish: Finish | None, known: Snapshot | None = None
    ) -> T:
        try:
            return self.store.change(rule, lane=lease.lane, known=[known] if known else [])
        except Exception as error:
            # The outcome is known, and must not be lost with the intent that was to follow it.
            if finish and not _is_outage(error):
                self.store.change(partial(self._record_alone, lease, finish), vital=True)
            raise

    def _turn(self, lease: Lease, finish: Finish | None, world: Transaction) -> _Turn:
        if (run := world.find(lease.run_id)) is None:
            world.forget_lane(lease.run_id, lease.lane)
            return _Turn(lease.lane)
        _record(lease, finish, run, world)
        if not world.may_lease(run, lease.lane, lease.owner):
            return _Turn(lease.lane)
        if lease.lane == "work":
            run.lack = None if finish else run.lack  # this worker has seen an errand through
            recovery.recover(run, world)
        world.tended(run)
        settle(run, world)
        turn = self._begin(run, lease.lane, lease, world)
        # Going straight on to the callback saves a trip through the queue.
        if lease.lane == "work" and not (turn.act or turn.lines) and world.may_lease(run, "tell", lease.owner):
            return self._begin(run, "tell", lease, world)
        return turn

    def _begin(self, run: Run, lane: Lane, lease: Lease, world: Transaction) -> _Turn:
        """Record the intent of the first errand that is due, has a slot, and turns out to be needed."""
        world.lease(run, lane, "")
        tried: set[str] = set()
        lines: list[str] = []
        while not self.draining.is_set():
            if lane == "work":
                errands = self._work.errands(run, lease, world)
            else:
                errands = self._messages.errands(run, lane, world)
            if (errand := next((e for e in errands if e.name not in tried and line_of(e) not in lines), None)) is None:
                break
            if not self.host_limits.take(lease, line := line_of(errand)):
                lines.append(line)
                continue
            tried.add(errand.name)
            try:
                act = errand.begin()
            except SetupChanged as error:
                act = None
                recovery.lacks(run, error, world)
            else:
                if lane == "work":
                    lifecycle.begin(run)
            if lane == "work" or not act:
                settle(run, world)
            if act:
                world.lease(run, lane, lease.owner)
                return _Turn(lane, world.snapshots[run.id], act)
        world.line_up(run, lane, lines)
        return _Turn(lane, world.snapshots[run.id], lines=lines)

    def _record_alone(self, lease: Lease, finish: Finish, world: Transaction) -> None:
        if run := world.find(lease.run_id):
            _record(lease, finish, run, world)
            if world.may_lease(run, lease.lane, lease.owner):
                world.lease(run, lease.lane, "")
            world.put_off(run, "work", _AFTER_FAULT)  # to be settled
            world.tended(run)

    def _count_fault(self, lease: Lease, error: Exception, world: Transaction) -> None:
        """Runs as few rules as it can, since one of them may be what failed."""
        if (run := world.find(lease.run_id)) and world.may_lease(run, lease.lane, lease.owner):
            world.lease(run, lease.lane, "")
            world.put_off(run, lease.lane, _AFTER_FAULT if run.faults < recovery.OWN_FAULTS else _AFTER_MANY_FAULTS)
            world.tended(run)
            if isinstance(error, SetupChanged):
                recovery.lacks(run, error, world)
            else:
                recovery.count_fault(run, error)
            if run.stop:
                settle(run, world)


def _is_outage(error: Exception) -> bool:
    return isinstance(error, StoreUnavailable) and not isinstance(error, StoreFull)


def _is_last_message(run: Run) -> bool:
    return run.status in ("completed", "stopped") and sum(message.state == "pending" for message in run.messages) == 1


def _end_all(endings: list[_Ending], world: Transaction) -> None:
    """Whatever else has come up for a lane meanwhile goes through the queue."""
    for lease, finish, _ in endings:
        if run := world.find(lease.run_id):
            _record(lease, finish, run, world)
            if world.may_lease(run, lease.lane, lease.owner):
                world.lease(run, lease.lane, "")
            world.tended(run)
            settle(run, world)
        else:
            world.forget_lane(lease.run_id, lease.lane)


def _record(lease: Lease, finish: Finish | None, run: Run, world: Transaction) -> None:
    if int(world.snapshots[run.id].version) < lease.version:  # a failover has lost the intent of this outcome
        log.warning("run.went_back", run=run.id)
    elif finish:
        finish(run, world)
