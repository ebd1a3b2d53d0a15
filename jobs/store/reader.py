"""Reading what is stored. Each read costs the same however many runs there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.text import iso
from jobs.model import Controls, Run
from jobs.rules import indexes
from jobs.rules.scope import Scope, sees
from jobs.store import capacity, codec, ids, keys
from jobs.store.connection import Connection

# A page with several filters may come back short, with a cursor, rather than search on for ever.
_MOST_SCANNED = 20_000
_AuditEntry = tuple[bytes, dict[bytes, Any]]
_read_controls = jsontext.reader(Controls)


@dataclass(frozen=True)
class Page:
    runs: list[Run]
    next_cursor: str | None


class Reader:
    def __init__(self, connection: Connection, scope: Scope | None = None) -> None:
        """With a `scope`, whatever lies outside it does not exist."""
        self._connection = connection
        self.scope = scope
        self._workspace = scope.workspace if scope else ""

    def now(self) -> float:
        return self._connection.now()

    def run(self, run_id: str) -> Run | None:
        raw = ids.is_valid(run_id) and self._connection.one("HGETALL", keys.run(run_id))
        return next(self._seen([raw]), None)

    def runs(self, run_ids: Sequence[str]) -> list[Run]:
        return list(self._seen(self._connection.ask(*[("HGETALL", keys.run(run_id)) for run_id in run_ids])))

    def has(self, run_id: str) -> bool:
        return bool(self.status(run_id))

    def status(self, run_id: str) -> str:
        return self._field(run_id, "status")

    def key_name(self, run_id: str) -> str:
        """Whose run it is, without loading it. Empty for a run that has not been upgraded yet."""
        return self._field(run_id, "key")

    def page(self, wanted: Sequence[str], limit: int, cursor: str | None = None) -> Page:
        """The runs that carry all of these labels, newest first."""
        sizes = self.counts(wanted) if len(wanted) > 1 else [0]
        first, *others = [self._index(label) for _, label in sorted(zip(sizes, wanted, strict=True))]
        batch = 500 if others else limit + 1
        found: list[str] = []
        for _ in range(_MOST_SCANNED // 500):
            scanned = self._connection.ask(
                ("ZREVRANGEBYLEX", first, f"({cursor}" if cursor else "+", "-", "LIMIT", 0, batch)
            )[0]
            scores = self._connection.ask(*[("ZMSCORE", index, *scanned) for index in others if scanned])
            found += [run_id.decode() for run_id, *marks in zip(scanned, *scores, strict=True) if None not in marks]
            cursor = scanned[-1].decode() if len(scanned) == batch else None
            if cursor is None or len(found) > limit:
                break
        return Page(self.runs(found[:limit]), found[limit - 1] if len(found) > limit else cursor)

    def every(self, label: str) -> Iterator[Run]:
        cursor = None
        while True:
            page = self.page([label], 100, cursor)
            yield from page.runs
            if (cursor := page.next_cursor) is None:
                return

    def counts(self, wanted: Sequence[str]) -> list[int]:
        return self._connection.ask(*[("ZCARD", self._index(label)) for label in wanted])

    def counts_between(self, spans: Sequence[tuple[str, float, float]]) -> list[int]:
        """For each (label, from, until): how many runs with that label were started in that time."""
        return self._connection.ask(
            *[
                ("ZLEXCOUNT", self._index(label), f"[{ids.first_at(start)}", f"({ids.first_at(end)}")
                for label, start, end in spans
            ]
        )

    def record(self, name: str) -> Json | None:
        raw = self._connection.one("GET", keys.record(name))
        return jsontext.load(raw) if raw else None

    def controls(self) -> Controls:
        return self.versioned_controls()[1]

    def versioned_controls(self) -> tuple[str, Controls]:
        version, text = self._connection.one("HMGET", keys.CONTROLS, "version", "json")
        return (version.decode(), _read_controls(text)) if version else ("", Controls())

    def events(self, run_id: str) -> list[Json]:
        lines = self._connection.one("LRANGE", keys.events(run_id), 0, -1) if self.has(run_id) else []
        return [shown_event(line, run_id, position) for position, line in enumerate(lines)]

    def audit(self, after: str, commits: int) -> tuple[list[Json], str | None]:
        """Every run's events in the order of their commits, and the cursor to go on from."""
        listed = self._connection.one("XRANGE", keys.AUDIT, f"({after}", "+", "COUNT", commits)
        entries = [(cursor, dict(zip(fields[::2], fields[1::2], strict=True))) for cursor, fields in listed]
        last, entries = entries[-1][0].decode() if entries else None, self._own_entries(entries)
        pointers = [entry for _, entry in entries if b"run" in entry]
        lists = iter(
            self._connection.ask(
                *[("LRANGE", keys.events(p[b"run"].decode()), p[b"first"], p[b"last"]) for p in pointers]
            )
        )
        found = []
        for cursor, entry in entries:
            if b"run" in entry:
                events = [
                    shown_event(line, entry[b"run"].decode(), n)
                    for n, line in enumerate(next(lists), int(entry[b"first"]))
                ]
            else:
                events = [shown_event(entry[b"event"], None, 0) | {"id": cursor.decode()}]
            found += [event | {"cursor": cursor.decode()} for event in events]
        return found, last

    def counters(self) -> dict[str, float]:
        fields = codec.text_fields(self._connection.one("HGETALL", keys.COUNTERS))
        return {name: float(value) for name, value in fields.items()}

    def queue(self) -> tuple[int, float]:
        """How many jobs are waiting for a worker, and for how many seconds the first has."""
        backlog = keys.line("backlog")
        depth, head, more, turn = self._connection.ask(
            ("LLEN", keys.QUEUE), ("LINDEX", keys.QUEUE, 0), ("ZCARD", backlog), ("ZRANGE", backlog, 0, 0, "WITHSCORES")
        )
        stamp = (head or b"").partition(b"-")[0]
        since = [int(stamp) / 1e6] if stamp.isdigit() and int(stamp) else []
        since += [float(turn[1]) % 1 * 1e10] if turn else []  # the fraction of a turn is when it joined the line
        return depth + more, max(self.now() - min(since), 0) if since else 0

    def worker_alive(self) -> bool:
        return bool(self._connection.one("EXISTS", keys.WORKER_ALIVE))

    def check_room(self) -> list[str]:
        """Warnings that the store is filling up. Raises StoreFull if it has."""
        return capacity.check_room(self._connection.info(), self._connection.folder)

    def ways_to_forget(self) -> list[str]:
        """How the store could lose a write that it acknowledged."""
        return capacity.ways_to_forget(self._connection.info())

    def _field(self, run_id: str, name: str) -> str:
        found = self._connection.one("HMGET", keys.run(run_id), name, "workspace", "key")
        value, workspace, key_name = (str((text or b"").decode()) for text in found)
        return value if self.scope is None or self.scope.admits(workspace, key_name) else ""

    def _index(self, label: str) -> str:
        return keys.index(indexes.within(self._workspace, label))

    def _seen(self, hashes: list[Any]) -> Iterator[Run]:
        runs = (codec.decode(codec.text_fields(raw)) for raw in hashes if raw)
        return (run for run in runs if sees(self.scope, run.spec))

    def _own_entries(self, entries: list[_AuditEntry]) -> list[_AuditEntry]:
        if self.scope is None:
            return entries
        run_ids = list({entry[b"run"] for _, entry in entries if b"run" in entry})
        found = self._connection.ask(*[("HGET", keys.run(run_id.decode()), "workspace") for run_id in run_ids])
        of_run = {run_id: (name or b"").decode() for run_id, name in zip(run_ids, found, strict=True)}

        def workspace(entry: dict[bytes, bytes]) -> str:
            return str(
                of_run[entry[b"run"]] if b"run" in entry else jsontext.load(entry[b"event"]).get("workspace", "")
            )

        return [(cursor, entry) for cursor, entry in entries if workspace(entry) == self._workspace]


def shown_event(line: bytes, run_id: str | None, position: int) -> Json:
    event = jsontext.load(line)
    return {"id": f"{run_id}-{position + 1}", "at": _shown_time(event.pop("at")), "run_id": run_id, **event}


def _shown_time(at: float) -> str:
    second, micro = divmod(round(at * 1e6), 1_000_000)
    return f"{_shown_second(second)}.{micro // 1000:03}Z"


@lru_cache(maxsize=64)
def _shown_second(second: int) -> str:
    return iso(second).removesuffix("Z")
