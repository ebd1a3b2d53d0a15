"""Follows the store's audit stream, and copies each run that it names as that run now is.

The cursor moves in the transaction that writes the rows, and only if nobody else has written since it was read. So a
copier may die at any point, and several may run. The stream names the stored runs, so a first copy is the same.
"""

import time
from dataclasses import replace

import sqlalchemy as sql
import structlog

from jobs.history import rows, writing
from jobs.history.history import History, HistoryUnavailable
from jobs.history.tables import progress
from jobs.store import codec, trail
from jobs.store.faults import NewerFormat
from jobs.store.reader import shown_event
from jobs.store.store import Store
from jobs.store.trail import Mark

log = structlog.get_logger()
_COMMITS, _BYTES = 1000, 2_000_000  # in one transaction
# A run that is on its way rests before it is copied, so that most are copied once. One of more bytes than _LARGE, such
# as a long batch, rests between its copies too: a second for each so many.
_MOVING, _LARGE, _LONGEST_REST = ("queued", "running"), 25_000, 30


class Copier:
    def __init__(self, store: Store, history: History, rest: float = 0.6) -> None:
        self._store = store
        self._history = history
        self._rest = rest
        self._resting: dict[str, float] = {}
        self._done_to: str | None = None
        self._fault: str | None = None

    def is_idle(self) -> bool:
        """Nothing is owed, and nothing has happened since the last copy. This asks only the store."""
        return self._done_to is not None and not self._store.trail.after(self._done_to, 1).full

    def copy(self) -> bool:
        """True if there is more."""
        mark = self._store.trail.mark(self._history.name)
        try:
            more = self._copy(mark)
        except HistoryUnavailable as error:
            if not self._fault:
                log.warning("history.away", why=error.cause, note="Runs go on, and are copied once it is back.")
            self._fault, self._done_to = error.cause, None
            self._store.trail.set_mark(replace(self._store.trail.mark(self._history.name), fault=error.cause))
            return False
        if self._fault:
            log.info("history.back")
        self._fault = None
        return more

    def _copy(self, mark: Mark) -> bool:
        store, database, began = self._store, self._history.database, self._store.read.now()
        with database.reading() as connection:
            turn, known_cursor, known_owed, _ = connection.execute(sql.select(progress)).one()
        cursor, owed = known_cursor, known_owed.split()
        if not self._is_of_this_store(cursor):
            log.warning("history.starting_over", note="The store is another one, or was set back. All is copied anew.")
            cursor = trail.START
        behind = any(run_id not in self._resting for run_id in owed)
        stretch = trail.Stretch([], [], cursor, True) if behind else store.trail.after(cursor, _COMMITS)
        if cursor == trail.START != stretch.cursor:
            owed += store.trail.older_runs()
        due, owed, more = self._share_out([*owed, *stretch.run_ids])
        if due or (stretch.cursor, " ".join(owed)) != (known_cursor, known_owed):
            copies = [copy for loaded in store.trail.load(due) if (copy := _rows_of(*loaded))]
            with database.writing() as connection:
                moved = progress.update().values(cursor=stretch.cursor, owed=" ".join(owed))
                if not connection.execute(moved.where(progress.c.turn == turn + 1)).rowcount:
                    connection.rollback()
                    return True
                writing.save(connection, copies)
                writing.save_loose_events(connection, [rows.of_event(event) for event in stretch.loose])
        if more:  # the cursor is ahead of what is copied
            store.trail.set_mark(replace(mark, fault=None))
        else:
            through = trail.order(stretch.cursor)[0] / 1000 if stretch.full else began
            store.trail.set_mark(Mark(self._history.name, stretch.cursor, through))
        self._done_to = None if owed else stretch.cursor
        return more or stretch.full

    def _is_of_this_store(self, cursor: str) -> bool:
        """A store that was wiped, restored or set back has neither the cursor's entry nor a mark as far on."""
        own = self._store.trail
        return own.has(cursor) or trail.order(own.mark(self._history.name).cursor) >= trail.order(cursor)

    def _share_out(self, run_ids: list[str]) -> tuple[list[str], list[str], bool]:
        """Those to copy now, those that must wait, and whether any of these waits only for want of room."""
        now, room, due, owed, more = time.monotonic(), _BYTES, [], [], False
        sizes = self._store.trail.sizes(list(dict.fromkeys(run_ids)))
        resting = {run_id: until for run_id, until in self._resting.items() if until > now}
        for run_id, (status, size) in sizes.items():
            if status not in _MOVING:
                resting.pop(run_id, None)
            elif self._rest and run_id not in self._resting:
                resting[run_id] = now + self._rest
            if run_id in resting or room <= 0:
                owed.append(run_id)
                more |= run_id not in resting
                continue
            due.append(run_id)
            room -= size
            if status == "running" and size > _LARGE:
                resting[run_id] = now + min(size / _LARGE, _LONGEST_REST)
        self._resting = resting
        return due, owed, more


def _rows_of(run_id: str, fields: list[bytes], lines: list[bytes]) -> rows.Rows | None:
    """A run that cannot be read must not hold up all the others."""
    try:
        run = codec.decode(codec.text_fields(fields))
        events = [shown_event(line, run_id, position) for position, line in enumerate(lines)]
        return None if run.spec.test else rows.of(run, events)
    except NewerFormat:
        raise
    except Exception as error:
        log.error("history.run_unreadable", run=run_id, error=type(error).__name__)
        return None
