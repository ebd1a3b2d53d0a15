"""The history as one caller sees it, for the length of one transaction. Every query of theirs goes through `own`."""

from dataclasses import asdict

import sqlalchemy as sql
from sqlalchemy import Connection, Table

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.history import rows, search, terms, writing
from jobs.history.history import Kept, Rewrite
from jobs.history.query import Found, Query
from jobs.history.tables import events, runs
from jobs.rules.scope import Scope
from jobs.store import ids


class View:
    def __init__(self, connection: Connection, scope: Scope | None = None, key_name: str | None = None) -> None:
        self.connection = connection
        self._scope = scope
        self._key_name = key_name

    def own(self, table: Table) -> sql.ColumnElement[bool]:
        """The rows that exist for this caller. It says in SQL what `Scope.admits` says."""
        seen: sql.ColumnElement[bool] = sql.true()
        if scope := self._scope:
            seen = table.c.workspace == scope.workspace
            if scope.key_name:
                seen |= (table.c.workspace == "") & (table.c.key_name == scope.key_name)
        return seen if self._key_name is None else seen & (table.c.key_name == self._key_name)

    def runs(self, run_ids: list[str]) -> list[Kept]:
        query = sql.select(runs.c.document).where(runs.c.id.in_(list(filter(ids.is_valid, run_ids))), self.own(runs))
        return [rows.run_in(document) for document in self.connection.scalars(query)]

    def events(self, run_id: str) -> list[Json]:
        query = sql.select(events.c.data).where(events.c.run_id == run_id, self.own(events))
        return [jsontext.load(data) for data in self.connection.scalars(query.order_by(events.c.sequence))]

    def find(self, query: Query, limit: int, cursor: str | None = None) -> Found:
        """Newest first."""
        filters = asdict(query)
        words, since, until = (filters.pop(name) for name in ("words", "since", "until"))
        spellings = terms.of_query(words or "")
        if words and not all(spellings):
            return Found([], None)
        wanted = terms.of_filters(**filters)
        wanted |= terms.of_filters(workspace=self._scope.workspace if self._scope else None, key=self._key_name)
        start = ids.place(ids.first_at(since)) if since else 0
        end = min(ids.place(before) for before in (ids.LAST, cursor, until and ids.first_at(until)) if before)
        listed = sql.select(runs.c.id).where(self.own(runs)).order_by(runs.c.place.desc()).limit(limit + 1)
        gave_up_at = None
        if wanted or words:
            looked = [
                search.places(self.connection, [*{*asked, *wanted}], start, end, limit + 1) for asked in spellings
            ]
            gave_up_at = max(reached or 0 for _, reached in looked)
            listed = listed.where(runs.c.place.in_([at for places, _ in looked for at in places if at >= gave_up_at]))
        else:
            listed = listed.where(runs.c.place >= start, runs.c.place < end)
        found = list(self.connection.scalars(listed))
        if len(found) > limit:
            return Found(found[:limit], found[limit - 1])
        return Found(found, ids.at_place(gave_up_at) if gave_up_at else None)

    def with_subject(self, subject: str) -> list[str]:
        """The ids of all runs that have it, whatever its case."""
        return self._all(Query(subject=subject)) if subject.strip() else []

    def quoting(self, run_id: str) -> list[str]:
        """The ids of all runs that hold something of this one's."""
        return self._all(Query(quoting=run_id)) if run_id else []

    def _all(self, query: Query) -> list[str]:
        page = self.find(query, 500)
        found = page.run_ids
        while page.next_cursor:
            page = self.find(query, 500, page.next_cursor)
            found += page.run_ids
        return found

    def rewrite(self, run_ids: list[str], change: Rewrite) -> list[str]:
        changed = []
        for run_id in run_ids:
            for run in self.runs([run_id]):
                if (said := change(run, self.events(run_id))) is not None:
                    writing.save(self.connection, [rows.of(run, said)])
                    changed.append(run_id)
        if changed:
            writing.note_removal(self.connection)
        return changed
