"""The store's side of the copy into the history: what has happened since a cursor, and how far the copy has come."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import get_args

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.model import Status
from jobs.rules import indexes
from jobs.store import ids, keys
from jobs.store.connection import Connection
from jobs.store.reader import shown_event

START = "0-0"


@dataclass(frozen=True)
class Stretch:
    run_ids: list[str]
    loose: list[Json]  # events that belong to no run
    cursor: str
    full: bool  # there may be more


@dataclass(frozen=True)
class Mark:
    """What a copier last said. The store keeps it, so that purging and /metrics need no SQL."""

    history: str = ""  # its name
    cursor: str = START
    through: float = 0  # all that happened before this is copied
    fault: str | None = None


def order(cursor: str) -> tuple[int, ...]:
    return tuple(map(int, cursor.split("-")))


class Trail:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def after(self, cursor: str, commits: int) -> Stretch:
        entries = self._connection.one("XRANGE", keys.AUDIT, f"({cursor}", "+", "COUNT", commits)
        run_ids = dict.fromkeys(fields[1].decode() for _, fields in entries if fields[0] == b"run")
        loose = [
            shown_event(fields[1], None, 0) | {"id": name.decode()} for name, fields in entries if fields[0] == b"event"
        ]
        return Stretch(list(run_ids), loose, entries[-1][0].decode() if entries else cursor, len(entries) == commits)

    def older_runs(self) -> list[str]:
        """Unfinished ones from before the stream's first entry. Format 1 trimmed it even of those."""
        first = self._connection.one("XRANGE", keys.AUDIT, "-", "+", "COUNT", 1)
        end = ids.first_at(order(first[0][0].decode())[0] / 1000) if first else ids.LAST
        lists = [keys.index(indexes.status(name)) for name in get_args(Status) if name not in ("completed", "stopped")]
        found = self._connection.ask(*[("ZRANGEBYLEX", key, "-", f"({end}") for key in lists])
        return [run_id.decode() for listed in found for run_id in listed]

    def has(self, cursor: str) -> bool:
        return bool(self._connection.one("XRANGE", keys.AUDIT, cursor, cursor))

    def sizes(self, run_ids: Sequence[str]) -> dict[str, tuple[str, int]]:
        """The status and the bytes of those that are stored."""
        found = self._connection.ask(*[("HMGET", keys.run(run_id), "status", "size") for run_id in run_ids])
        return {
            run_id: (status.decode(), int(size or 0))
            for run_id, (status, size) in zip(run_ids, found, strict=True)
            if status
        }

    def load(self, run_ids: Sequence[str]) -> Iterator[tuple[str, list[bytes], list[bytes]]]:
        """Each run's fields and its events, as they were at one moment."""
        for start in range(0, len(run_ids), 50):  # the store does nothing else meanwhile
            some = run_ids[start : start + 50]
            yield from ((name.decode(), *read) for name, *read in self._connection.script("load", some) if read[0])

    def mark(self, history: str | None = None) -> Mark:
        """Of the history with this name, or of any."""
        found = Mark(**jsontext.load(self._connection.one("GET", keys.COPIED) or "{}"))
        return found if history in (None, found.history) else Mark(history or "")

    def set_mark(self, mark: Mark) -> None:
        self._connection.script("mark", {"key": keys.COPIED, "text": jsontext.dump(asdict(mark))})

    def lag(self, mark: Mark) -> float:
        """For how many seconds the oldest thing that is not copied yet has waited."""
        waiting = self._connection.one("XRANGE", keys.AUDIT, f"({mark.cursor}", "+", "COUNT", 1)
        return max(self._connection.now() - order(waiting[0][0].decode())[0] / 1000, 0) if waiting else 0
