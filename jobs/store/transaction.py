"""One atomic change. It notes everything that the rules read, and commits only if none of that has changed since."""

import math
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Self, TypeVar

import structlog
from msgspec.structs import replace

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.model import FORMAT, LANES, Controls, Lane, Run
from jobs.rules import indexes
from jobs.rules.messages import outbox
from jobs.rules.runs import blanking, retention, schedule
from jobs.rules.runs.settle import settle
from jobs.rules.scope import Scope, sees
from jobs.settings.entries import Address, Stored
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import codec, counters, ids, keys, live_settings, rewrites
from jobs.store.connection import Connection, Verdict
from jobs.store.meanwhile import Meanwhile

log = structlog.get_logger()
T = TypeVar("T")
# A run of this many bytes takes a few milliseconds to load.
LARGE = 250_000
_LEASE_FIELDS = {lane: keys.lease_field(lane) for lane in LANES}
_LOGGED = ("run.created", "run.completed", "run.stopped", "run.needs_review", "effect.unknown", "effect.failed")


class Snapshot:
    """A run, and how the store holds it. A worker keeps it from one commit to the next, and so reads nothing twice."""

    def __init__(self, run: Run, stored: Mapping[str, str]) -> None:
        self.run = run
        self.encoder = codec.Encoder(run, stored)
        self.version = stored.get("version", "")
        self.outdated = int(stored.get("format", FORMAT)) < FORMAT
        self.holders = {lane: stored[field] for lane, field in _LEASE_FIELDS.items() if field in stored}
        self.labels = indexes.of(run) if stored else set()
        self.closed_at = retention.closed_at(run) if stored else None

    @classmethod
    def read(cls, reply: Sequence[bytes]) -> Self:
        return cls(codec.decode(stored := codec.text_fields(reply)), stored)


class Transaction:
    """The `World` of the rules."""

    def __init__(
        self,
        connection: Connection,
        settings: SettingsSnapshot,
        controls: tuple[str, Controls],
        scope: Scope | None,
        *,
        hopeful: bool,
    ) -> None:
        """A `hopeful` one assumes, unread, that records are absent and there is room. The commit checks."""
        self.now = connection.now()
        self.settings = settings
        self.setup = settings.setup
        self._scope = scope
        self.controls = controls[1]
        self.snapshots: dict[str, Snapshot] = {}
        self._connection = connection
        self._hopeful = hopeful
        self._guards: list[list[object]] = [
            [controls[0], "HGET", keys.CONTROLS, "version"],
            [settings.version, "HGET", keys.SETTINGS, "version"],
        ]
        self._room: dict[str, int] = {}
        self._commands: list[list[str]] = []
        self._records: dict[str, str] = {}
        self._written: dict[str, list[str]] = {}  # by record, the last command
        self._woken: list[str] = []
        self._woken_labels: list[str] = []
        self._calls: dict[str, float] = {}
        self._leases: dict[str, dict[Lane, str]] = {}  # by run and lane: the new owner, or "" to release
        self._put_off: dict[tuple[str, Lane], float] = {}
        self._lined_up: dict[tuple[str, Lane], list[str]] = {}
        self._tended: set[str] = set()
        self._removed: list[str] = []
        self._erases = False
        self._meanwhile: list[Meanwhile[Any]] = []

    def find(self, run_id: str) -> Run | None:
        if run_id not in self.snapshots:
            if not (reply := ids.is_valid(run_id) and self._connection.one("HGETALL", keys.run(run_id))):
                return None
            if not sees(self._scope, (snapshot := Snapshot.read(reply)).run.spec):
                return None
            self.reuse(snapshot)
        return self.snapshots[run_id].run

    def reuse(self, snapshot: Snapshot) -> None:
        self.snapshots[snapshot.run.id] = snapshot
        outbox.keep_body(snapshot.run, self.setup)
        self._guards.append([snapshot.version, "HGET", keys.run(snapshot.run.id), "version"])

    def add(self, run: Run) -> None:
        self.reuse(Snapshot(run, {}))

    def remove(self, run: Run) -> None:
        self.unlist(run.id, self.snapshots.pop(run.id).labels)
        self._removed.append(run.id)
        self._commands.append(rewrites.ask("removed"))

    def blank_events(self, run: Run) -> None:
        """Each keeps its place, which the audit points to."""
        lines = self._connection.one("LRANGE", key := keys.events(run.id), 0, -1)
        self._guards.append([len(lines), "LLEN", key])
        blank = [jsontext.dump(blanking.event(jsontext.load(line))) for line in lines]
        self._commands += [["DEL", key], *_in_parts(["RPUSH", key], blank)]

    def unlist(self, run_id: str, labels: set[str]) -> None:
        self._commands += [["ZREM", index, run_id] for index in (keys.CLOSED, *map(keys.index, labels))]

    def relist(self, run: Run, labels: set[str]) -> None:
        """Write the run in today's format and put it in its indexes, whatever they hold. It is now under `labels`."""
        self.unlist(run.id, labels)
        self.snapshots[run.id].labels, self.snapshots[run.id].closed_at = set(), None
        settle(run, self)
        self.tended(run)

    def new_run_id(self) -> str:
        return ids.new(self.now)

    def read(self, name: str) -> Json | None:
        if name not in self._records:
            raw = None if self._hopeful else self._connection.one("GET", keys.record(name))
            self._records[name] = raw.decode() if raw else ""
            self._guards.append([self._records[name], "GET", keys.record(name)])
        return jsontext.load(self._records[name]) if self._records[name] else None

    def write(self, name: str, record: Json | None, life: float | None = None) -> None:
        self._records[name] = text = "" if record is None else jsontext.dump(record)
        expiry = ["EX", str(math.ceil(life))] if life else []
        self._written[name] = ["SET", keys.record(name), text, *expiry] if text else ["DEL", keys.record(name)]

    def peek(self, names: list[str]) -> list[Json | None]:
        found = self._connection.one("MGET", *map(keys.record, names)) if names else []
        return [jsontext.load(text) if text else None for text in found]

    def give_way(self) -> None:
        time.sleep(0)

    def wake(self, run_id: str) -> None:
        self._woken.append(run_id)

    def is_waited_for(self, line: str) -> bool:
        return bool(self._connection.one("EXISTS", keys.line(line)))

    def call_next(self, line: str, at: float) -> None:
        self._calls[line] = at

    def change_controls(self, controls: Controls, event: Json) -> None:
        if controls.pauses != self.controls.pauses:
            self._woken_labels = [indexes.status(name) for name in ("paused", "running", "awaiting_claim")]
        self.controls = controls
        self._commands.append(["HSET", keys.CONTROLS, "version", secrets.token_hex(8), "json", jsontext.dump(controls)])
        self.audit(event)

    def change_settings(self, changes: Mapping[Address, Stored | None], version: str) -> None:
        self._commands += live_settings.commands(changes, version)

    def audit(self, event: Json) -> None:
        """For an event that belongs to no run."""
        facts = {name: fact for name, fact in event.items() if fact or name != "workspace"}
        self._commands.append(["XADD", keys.AUDIT, "*", "event", jsontext.dump(facts | {"at": self.now})])

    def has_room(self, label: str, most: int) -> bool:
        room = self._hopeful or self._connection.one("ZCARD", keys.index(label)) < most
        if room:
            self._room[keys.index(label)] = most
        return bool(room)

    def may_lease(self, run: Run, lane: Lane, owner: str) -> bool:
        """Whether the lane is free, or already this owner's."""
        holder = self.snapshots[run.id].holders.get(lane, "")
        if holder in ("", owner):
            self._guards.append([holder, "HGET", keys.run(run.id), keys.lease_field(lane)])
        return holder in ("", owner)

    def lease(self, run: Run, lane: Lane, owner: str) -> None:
        """After `may_lease`: hold the lane from this commit on, or, given "", let it go."""
        self._leases.setdefault(run.id, {})[lane] = owner

    def put_off(self, run: Run, lane: Lane, seconds: float) -> None:
        """The lane is next looked at then, whatever the rules would say."""
        self._put_off[run.id, lane] = self.now + seconds

    def line_up(self, run: Run, lane: Lane, lines: list[str]) -> None:
        """All that the lane could do now waits for a turn in these lines."""
        self._lined_up[run.id, lane] = lines

    def tended(self, run: Run) -> None:
        """The caller has settled this run itself, and its lanes are to be scheduled even if nothing changed."""
        self._tended.add(run.id)

    def forget_lane(self, run_id: str, lane: Lane) -> None:
        self._commands.append(["ZREM", keys.DUE, f"{run_id} {lane}"])

    def meanwhile(self, work: Callable[[], T]) -> Callable[[], T]:
        """Have this done while the commit is synced. What is returned gives its result."""
        self._meanwhile.append(early := Meanwhile(work))
        return early.result

    def commit(self, terms: Json) -> Verdict:
        """Unless it is committed, nothing was written, and the snapshots are spoilt."""
        looked_at = set(self._tended)
        while unseen := [snapshot for run_id, snapshot in self.snapshots.items() if run_id not in looked_at]:
            for snapshot in unseen:
                looked_at.add(snapshot.run.id)
                if not snapshot.version or snapshot.run.events or snapshot.encoder.refresh():
                    settle(snapshot.run, self)
                    self._tended.add(snapshot.run.id)

        events: dict[str, list[Json]] = {}
        timers: list[list[object]] = []
        for run_id in self._tended:
            snapshot = self.snapshots[run_id]
            if snapshot.run.erased_at:
                self._keep_blank(snapshot)
            self._save(snapshot)
            timers += self._schedule(snapshot.run)
            if snapshot.run.events:
                events[run_id], snapshot.run.events = snapshot.run.events, []
                self._commands += [command for event in events[run_id] for command in counters.commands(event)]
        change = {
            "guards": self._guards,
            "room": self._room,
            "commands": [*self._written.values(), *self._commands],
            "events": {
                run_id: [jsontext.dump({"at": round(self.now, 4)} | event) for event in found]
                for run_id, found in events.items()
            },
            "leases": [
                f"{run_id} {lane}" for run_id, owners in self._leases.items() for lane in owners if owners[lane]
            ],
            "schedule": timers,
            "woken": list(dict.fromkeys(self._woken)),
            "woken_indexes": [keys.index(label) for label in self._woken_labels],
            "calls": self._calls,
            "removed": dict.fromkeys(self._removed, LANES),
            "frees": bool(self._removed) or self._erases,
        }
        # The work of a large run would keep a connection from others, and a new lease from being renewed.
        meanwhile = self._meanwhile if all(kept.encoder.size < LARGE for kept in self.snapshots.values()) else []
        if (verdict := self._connection.commit(change | terms, meanwhile)) == "committed":
            for run_id, found in events.items():
                for event in found:
                    if event["type"] in _LOGGED:
                        facts = {name: event[name] for name in ("reason", "effect_id") if name in event}
                        log.info(event["type"], run=run_id, **facts)
        return verdict

    def _keep_blank(self, snapshot: Snapshot) -> None:
        """A caller who repeats its key is still called back, so the run is left as it is until that is done."""
        run = snapshot.run
        run.events = [blanking.event(event) for event in run.events]
        if retention.closed_at(run) and (blank := replace(blanking.run(run, self.now), events=run.events)) != run:
            stored = snapshot.encoder.parts
            snapshot.run, snapshot.encoder, self._erases = blank, codec.Encoder(blank, {}), True
            self._commands += _in_parts(["HDEL", keys.run(run.id)], sorted(stored - snapshot.encoder.parts))
            self._commands.append(rewrites.ask("erased"))

    def _save(self, snapshot: Snapshot) -> None:
        run, key = snapshot.run, keys.run(snapshot.run.id)
        if changes := snapshot.encoder.take_changes():
            changes["version"] = snapshot.version = str(int(snapshot.version or 0) + 1)
        for lane, owner in self._leases.get(run.id, {}).items():
            if owner:
                changes[_LEASE_FIELDS[lane]] = snapshot.holders[lane] = owner
            elif snapshot.holders.pop(lane, ""):
                self._commands.append(["HDEL", key, _LEASE_FIELDS[lane]])
        self._commands += _in_parts(["HSET", key], [*chain.from_iterable(changes.items())])

        now_labelled, closed_at = indexes.of(run), retention.closed_at(run)
        for label in now_labelled ^ snapshot.labels:
            index = keys.index(label)
            self._commands.append(["ZADD", index, "0", run.id] if label in now_labelled else ["ZREM", index, run.id])
        if closed_at != snapshot.closed_at:
            self._commands.append(
                ["ZADD", keys.CLOSED, str(closed_at), run.id] if closed_at else ["ZREM", keys.CLOSED, run.id]
            )
        snapshot.labels, snapshot.closed_at = now_labelled, closed_at
        if not now_labelled.isdisjoint(indexes.PARKED):
            under = f"{(workspace := run.spec.workspace or '')} {self.setup.digests.get(workspace)}"
            self._commands += [["SADD", keys.ASKED_UNDER, under], ["EXPIRE", keys.ASKED_UNDER, "86400"]]

    def _schedule(self, run: Run) -> list[list[object]]:
        entries: list[list[object]] = []
        owners = self._leases.get(run.id, {})
        for lane in owners.keys() | schedule.lanes(run):
            if owners.get(lane):
                continue
            later = self._put_off.get((run.id, lane))
            plan = schedule.Plan([], later, []) if later else schedule.plan(run, lane, self)
            entry = {
                "errands": " ".join(plan.errands),
                "later": False if plan.later is None else plan.later,
                "lines": plan.lines,
                "hosts": self._lined_up.get((run.id, lane), False),
                # A response that nobody wants any more costs money until it is cancelled.
                "urgent": lane == "work" and bool(run.abandoned),
            }
            entries.append([run.id, lane, entry])
        return entries


def _in_parts(command: list[str], arguments: list[str]) -> list[list[str]]:
    """Lua cannot pass more than a few thousand arguments to one command."""
    return [[*command, *arguments[start : start + 2000]] for start in range(0, len(arguments), 2000)]
