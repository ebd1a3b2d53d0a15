"""Putting runs into the tables and taking them out. Saving a run again changes only what differs."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from operator import itemgetter
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, Table

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.history.rows import Event, Rows
from jobs.history.tables import Moment, decisions, effects, events, progress, runs, terms, votes
from jobs.rules.runs import blanking

_PARTS = (effects, decisions, votes)
_TERMS_OF = sql.select(runs.c.id, runs.c.terms).where(runs.c.id.in_(sql.bindparam("ids", expanding=True)))


def save(connection: Connection, copies: Sequence[Rows]) -> None:
    """Events are only added or reworded, so those that a store lost by being restored stay here."""
    if not copies:
        return
    found = connection.execute(_TERMS_OF, {"ids": [copy.run["id"] for copy in copies]}).all()
    known, earlier = {run_id: set(jsontext.load(text)) for run_id, text in found}, None
    if known:
        earlier = events.c.run_id.in_(list(known))
        _delete(connection, list(known), _PARTS)
    added, dropped = list[tuple[int, int]](), list[tuple[int, int]]()
    for copy in copies:
        before, place = known.get(copy.run["id"], set()), copy.run["place"]
        added += [(term, place) for term in copy.terms - before]
        dropped += [(term, place) for term in before - copy.terms]
    _drop_terms(connection, dropped)
    _insert_values(connection, terms, sorted(added))
    _insert(connection, runs, [copy.run | {"terms": jsontext.dump(list(copy.terms))} for copy in copies])
    _insert(connection, effects, [row for copy in copies for row in copy.effects])
    _insert(connection, decisions, [row for copy in copies for row in copy.decisions])
    _insert(connection, votes, [row for copy in copies for row in copy.votes])
    _save_events(connection, [row for copy in copies for row in copy.events], earlier)
    if erased := [copy.run["id"] for copy in copies if copy.run["erased_at"] and copy.run["id"] in known]:
        _blank_events(connection, erased)
        note_removal(connection)


def save_loose_events(connection: Connection, rows: list[Event]) -> None:
    """Those that belong to no run."""
    if rows:
        _save_events(connection, rows, events.c.run_id.is_(None) & events.c.id.in_([row[0] for row in rows]))


def remove(connection: Connection, run_ids: Sequence[str]) -> None:
    found = connection.execute(sql.select(runs.c.place, runs.c.terms).where(runs.c.id.in_(run_ids))).all()
    _drop_terms(connection, sorted((term, place) for place, text in found for term in jsontext.load(text)))
    _delete(connection, run_ids, (*_PARTS, events))
    note_removal(connection)


def remove_loose_events(connection: Connection, sequences: Sequence[int]) -> None:
    connection.execute(events.delete().where(events.c.sequence.in_(sequences)))
    note_removal(connection)


def note_removal(connection: Connection) -> None:
    connection.execute(progress.update().values(unscrubbed=progress.c.unscrubbed + 1))


def _blank_events(connection: Connection, run_ids: list[str]) -> None:
    for sequence, data in connection.execute(
        sql.select(events.c.sequence, events.c.data).where(events.c.run_id.in_(run_ids))
    ).all():
        if data != (blank := jsontext.dump(blanking.event(jsontext.load(data)))):
            connection.execute(events.update().where(events.c.sequence == sequence).values(data=blank))


def _delete(connection: Connection, run_ids: Sequence[str], parts: Iterable[Table]) -> None:
    connection.execute(runs.delete().where(runs.c.id.in_(run_ids)))
    for table in parts:
        connection.execute(table.delete().where(table.c.run_id.in_(run_ids)))


def _save_events(connection: Connection, rows: list[Event], earlier: sql.ColumnElement[bool] | None) -> None:
    """An event is known by its id and its time: after a restore, its run gives the same ids to other events."""
    query = sql.select(events.c.data, events.c.sequence)
    known: dict[str, int] = {} if earlier is None else dict(connection.execute(query.where(earlier)).all())
    new = [row for row in rows if known.pop(row[-1], None) is None]
    if others := {_identity(data): sequence for data, sequence in known.items()}:
        for *_, data in new:
            if sequence := others.get(_identity(data)):
                connection.execute(events.update().where(events.c.sequence == sequence).values(data=data))
        new = [row for row in new if _identity(row[-1]) not in others]
    _insert_values(connection, events, sorted(new, key=itemgetter(5)))  # by time


def _identity(data: str) -> tuple[str, str]:
    return (event := jsontext.load(data))["id"], event["at"]


# Many rows go as one JSON text in one statement. Row by row, the drivers spend more on each than the database does,
# and the thread would queue for Python's lock after every one of them.


def _insert(connection: Connection, table: Table, rows: list[Json]) -> None:
    if not rows:
        return
    names = [column.name for column in _filled(table)]
    times = [position for position, column in enumerate(_filled(table)) if isinstance(column.type, Moment)]
    values: list[list[Any]] = [list(map(row.get, names)) for row in rows]
    for row in values:
        for position in times:
            if row[position] is not None:
                row[position] = datetime.fromtimestamp(row[position], UTC).isoformat(" ", "microseconds")[:-6]
    _insert_values(connection, table, values)


def _insert_values(connection: Connection, table: Table, values: Sequence[Sequence[Any]]) -> None:
    if values:
        if "\\u0000" in (text := jsontext.dump(values)):  # no database holds that character
            text = jsontext.dump([[_without_nul(value) for value in row] for row in values])
        connection.execute(_insertion(table, connection.dialect.name), {"rows": text})


def _without_nul(value: Any) -> Any:
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _drop_terms(connection: Connection, pairs: list[tuple[int, int]]) -> None:
    if pairs:
        connection.execute(_dropping(connection.dialect.name), {"rows": jsontext.dump(pairs)})


@cache
def _filled(table: Table) -> list[sql.Column[Any]]:
    return [column for column in table.c if column is not events.c.sequence]


@cache
def _insertion(table: Table, dialect: str) -> sql.Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)  # the other one would only take memory
    insert = insert.from_select(_filled(table), _unpacked(table, dialect).where(sql.true()))
    statement: sql.Executable = insert.on_conflict_do_nothing() if table is terms else insert  # runs may share a place
    return statement


@cache
def _dropping(dialect: str) -> sql.Executable:
    return terms.delete().where(sql.tuple_(terms.c.term, terms.c.place).in_(_unpacked(terms, dialect)))


def _unpacked(table: Table, dialect: str) -> sql.Select[*tuple[Any, ...]]:
    text, columns = sql.bindparam("rows", type_=sql.Text), _filled(table)
    if dialect == "sqlite":
        row = sql.func.json_each(text).table_valued("value").c.value
        return sql.select(*(sql.func.json_extract(row, sql.literal_column(f"'$[{n}]'")) for n in range(len(columns))))
    from sqlalchemy.dialects.postgresql import JSONB

    row = sql.func.jsonb_array_elements(sql.cast(text, JSONB)).table_valued("value").c.value

    def typed(position: int, column: sql.Column[Any]) -> sql.ColumnElement[Any]:
        value = row.op("->>", return_type=sql.Text)(sql.literal_column(str(position)))
        return sql.cast(value + "Z" if isinstance(column.type, Moment) else value, column.type)

    return sql.select(*(typed(position, column) for position, column in enumerate(columns)))
