"""Changing what is stored, and keeping leases and timers going."""

import copy
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Self, TypeVar, cast

from connectors.common import jsontext
from connectors.common.problem import Problem
from jobs.config import Setup
from jobs.model import FORMAT, Controls, Lane
from jobs.rules.runs import retention
from jobs.rules.scope import Scope
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import keys
from jobs.store.connection import Command, Connection
from jobs.store.holds import Holds
from jobs.store.live_settings import LiveSettings, Outdated
from jobs.store.pool import RedisSettings
from jobs.store.presence import Presence
from jobs.store.reader import Reader
from jobs.store.shelf import WORTH_KEEPING, Shelf
from jobs.store.trail import Trail
from jobs.store.transaction import LARGE, Snapshot, Transaction
from jobs.vault import SetupChanged

T = TypeVar("T")
Unopened = Literal["gone", "taken", "leased"]
_TRIES = 200
_BATCH = 200


@dataclass(frozen=True)
class Beat:
    newest: bool  # no living worker was started after this one, so its settings are the latest
    host_lines: list[str]


class Job(NamedTuple):
    id: str
    fields: list[bytes]  # of its run, if that is small


class Sweep(NamedTuple):
    more: bool  # is due
    present: set[str]  # the workers that live
    quiet: bool  # nothing is leased or queued, and no timer is near


@dataclass
class _Known:
    controls: tuple[str, Controls]  # may be stale: every commit checks the version


class Store:
    def __init__(self, settings: RedisSettings, first: SettingsSnapshot, patience: float) -> None:
        self.connection = Connection(settings, patience)
        self.settings = LiveSettings(self.connection, first)
        self.read = Reader(self.connection)
        self.trail = Trail(self.connection)
        self.copied_to: str | None = None  # the name of the history, if there is one
        self.shelf = Shelf()
        self.presence = Presence(self.connection.client)
        self._renewals = Connection(settings, 0, size=2)  # these must never wait for a connection
        self._known = _Known(("", Controls()))
        self._pinned: SettingsSnapshot | None = None

    @property
    def setup(self) -> Setup:
        return (self._pinned or self.settings.current).setup

    def view(self, scope: Scope | None, pinned: SettingsSnapshot | None = None) -> Self:
        """The same store, in which only the runs of a scope exist.

        With `pinned`, a change raises Outdated once those settings are no longer the current ones.
        """
        view = copy.copy(self)
        view.read, view._pinned = Reader(self.connection, scope), pinned
        return view

    def change(
        self,
        rule: Callable[[Transaction], T],
        *,
        first: str | None = None,
        lane: Lane | None = None,
        known: Sequence[Snapshot] = (),
        hopeful: bool = False,
        vital: bool = False,
    ) -> T:
        """Run the rule and commit what it did. On a conflict it runs again, so it must have no other effects.

        `first` names a run that workers must leave alone from now on, until this is done. A worker names its `lane`.
        A `vital` change is an outcome that only this process knows: it is taken even by a full or upgraded store.
        """
        holds = Holds(self.connection)
        try:
            if first and (self.read.scope is None or self.read.has(first)):
                holds.take([first], from_others=True)
            for attempt in range(_TRIES):
                if self._pinned not in (None, settings := self.settings.current):
                    raise Outdated
                transaction = Transaction(
                    self.connection, settings, self._known.controls, self.read.scope, hopeful=hopeful and not attempt
                )
                for snapshot in () if attempt else known:
                    transaction.reuse(snapshot)
                try:
                    result = rule(transaction)
                    gives_way = [keys.hold(run_id) for run_id in transaction.snapshots if lane]
                    verdict = transaction.commit({"gives_way": gives_way, "holder": holds.holder, "vital": vital})
                except SetupChanged:
                    if self.settings.refresh() is settings:
                        raise
                    continue
                if verdict == "committed":
                    return result
                if verdict == "held":
                    holds.await_others(transaction.snapshots)
                elif (attempt or first) and lane != "work":
                    holds.take(transaction.snapshots, from_others=lane is None)
                self._known.controls = self.read.versioned_controls()
                self.settings.refresh()
                if attempt > 1:
                    time.sleep(random.random() * min(attempt, 25) / 500)
        finally:
            holds.let_go()
        raise Problem(503, "store_busy", "Too many changes are being made at once. Send this again.", retry_after=1)

    def take_jobs(self, after: list[Command]) -> list[Job]:
        """Waits a second for one."""
        # Moving the queue's head to where it is waits for one, so waiting, taking and reading are one round trip.
        wait = "BLMOVE", keys.QUEUE, keys.QUEUE, "LEFT", "LEFT", 1
        taken = self.connection.script("take", {"small": WORTH_KEEPING}, 0, [*after, wait])
        return [Job(name.decode(errors="replace"), fields) for name, fields in taken]

    def open(self, run_id: str, lane: Lane, owner: str, fields: Sequence[bytes] = ()) -> Snapshot | Unopened:
        """A run for a worker, unless another has `taken` the lane. A large one is `leased` first, and left to load.

        `fields` are those that came with its job.
        """
        if fields:
            return "taken" if lane in (snapshot := Snapshot.read(fields)).holders else snapshot
        kept = self.shelf.take(run_id)
        wanted = {"run": run_id, "lane": lane, "owner": owner, "large": LARGE, "known": kept and kept.version}
        if (reply := self.connection.script("open", wanted)) == b"known" and kept:
            kept.holders.clear()  # leases come and go without a new version, and a commit checks those that it needs
            return kept
        if isinstance(reply, bytes):
            return "taken" if reply == b"taken" else "leased"
        return Snapshot.read(reply) if reply else "gone"

    def pull(self, line: str) -> tuple[str, Lane] | None:
        """The lane whose turn it is at a host."""
        run_id, _, lane = self.connection.script("pull", {"line": line}, patience=0).decode().partition(" ")
        return (run_id, cast(Lane, lane)) if run_id else None

    def renew(self, leases: list[tuple[str, Lane, str]]) -> list[str]:
        """For each (run, lane, owner): the run's status, or "" if that lease is lost."""
        return [status.decode() for status in self._renewals.script("renew", leases)]

    def sweep(self, *, bereft: bool = False) -> Sweep:
        """Queue what is due and, if `bereft`, what dead workers held."""
        count, present, soon = self.connection.script("sweep", {"batch": _BATCH, "bereft": bereft}, patience=0)
        return Sweep(count == _BATCH, {name.decode() for name in present}, not soon)

    def beat(self, started_at: float, *, sound: bool) -> Beat:
        """Say that a worker is alive. Only a `sound` one makes the service ready."""
        news = {"format": FORMAT, "started_at": f"{started_at:.6f}", "sound": sound}
        found, newest, lines = self.connection.script("beat", news, patience=0)
        self.connection.check_format(found)
        return Beat(bool(newest), [line.decode() for line in lines])

    def purge(self, keep_for: float) -> bool:
        """Remove runs that have been over for longer than this. True if there may be more."""
        cutoff, expired = self._expired(keep_for)
        for run_id in expired:
            self.change(partial(_remove, run_id, cutoff))
        trim = {"cutoff": str(max(int(cutoff * 1000), 1)), "batch": _BATCH * 5}
        return len(expired) == _BATCH or self.connection.script("trim_audit", trim) == trim["batch"]

    def _expired(self, keep_for: float) -> tuple[float, list[str]]:
        """What a history is to keep for longer waits until it is copied, but never beyond `history.keep`."""
        now, keep = self.connection.now(), self.settings.current.file.history_keep
        copied = self.trail.mark(self.copied_to).through if self.copied_to and keep > keep_for else now
        cutoff = min(now - keep_for, max(copied, now - keep))
        found = self.connection.one("ZRANGEBYSCORE", keys.CLOSED, 0, cutoff, "LIMIT", 0, _BATCH)
        expired = [run_id.decode() for run_id in found]
        if copied == now or not expired:
            return cutoff, expired
        # A run that is over can still be erased or delivered again.
        lasts = self.connection.ask(*[("LINDEX", keys.events(run_id), -1) for run_id in expired])
        closed = self.connection.one("ZMSCORE", keys.CLOSED, *expired)
        return cutoff, [
            run_id
            for run_id, last, at in zip(expired, lasts, closed, strict=True)
            if not last or jsontext.load(last)["at"] < copied or float(at or 0) < now - keep
        ]

    def tally(self, name: str, window: int, add: int = 1) -> int:
        """Count something, such as wrong keys from one address. The count starts again after `window` seconds."""
        return int(self.connection.script("tally", {"key": keys.tally(name), "window": window, "add": add}))


def _remove(run_id: str, cutoff: float, transaction: Transaction) -> None:
    if (run := transaction.find(run_id)) and (transaction.snapshots[run_id].closed_at or cutoff + 1) <= cutoff:
        retention.forget(run, transaction)
        transaction.remove(run)
