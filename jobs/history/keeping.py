"""Removing what has been over for longer than `history.keep`."""

import sqlalchemy as sql

from jobs.history import writing
from jobs.history.history import History
from jobs.history.tables import events, runs
from jobs.store.store import Store

_BATCH = 200


class Keeper:
    def __init__(self, store: Store, history: History) -> None:
        self._store = store
        self._history = history
        self._looked_to = ""

    def purge(self) -> bool:
        """True if there may be more."""
        database = self._history.database
        cutoff = self._store.read.now() - self._store.settings.current.file.history_keep
        over = sql.select(runs.c.id).where(runs.c.closed_at < cutoff)
        loose = sql.select(events.c.sequence).where(events.c.run_id.is_(None), events.c.happened_at < cutoff)
        unfinished = sql.select(runs.c.id).where(runs.c.closed_at.is_(None), runs.c.created_at < cutoff)
        unfinished = unfinished.where(runs.c.id > self._looked_to).order_by(runs.c.id)
        with database.reading() as connection:
            expired, sequences, old = (
                list(connection.scalars(query.limit(_BATCH))) for query in (over, loose, unfinished)
            )
        # A store that was wiped or restored will never say how these ended.
        lost = set(old) - self._store.trail.sizes(old).keys()
        if expired or sequences or lost:
            with database.writing() as connection:
                writing.remove(connection, [*expired, *lost])
                writing.remove_loose_events(connection, sequences)
        self._looked_to = old[-1] if len(old) == _BATCH else ""
        return _BATCH in (len(expired), len(sequences), len(old))
