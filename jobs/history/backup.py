"""The history's lines in a backup: the runs that only it has, and the events that belong to no run."""

from collections.abc import Iterable, Iterator
from itertools import islice

import sqlalchemy as sql

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.history import rows, writing
from jobs.history.history import History
from jobs.history.tables import events, runs
from jobs.model import FORMAT
from jobs.store import migrations

_BATCH = 200


def dump(history: History, stored: set[str]) -> Iterator[Json]:
    """In short transactions, so that a slow disk holds up no erasure."""
    after = ""
    while True:
        with history.database.reading() as connection:
            page = list(
                connection.scalars(sql.select(runs.c.id).where(runs.c.id > after).order_by(runs.c.id).limit(_BATCH))
            )
            wanted = [run_id for run_id in page if run_id not in stored]
            documents = connection.execute(sql.select(runs.c.id, runs.c.document).where(runs.c.id.in_(wanted))).all()
            told: dict[str, list[Json]] = {run_id: [] for run_id in wanted}
            query = sql.select(events.c.run_id, events.c.data).where(events.c.run_id.in_(wanted))
            for run_id, data in connection.execute(query.order_by(events.c.sequence)):
                told[run_id].append(jsontext.load(data))
        if not page:
            break
        for run_id, document in documents:
            yield {
                "kept": jsontext.as_read(rows.run_in(document)),
                "format": FORMAT,
                "events": told[run_id],
            }
        after = page[-1]
    with history.database.reading() as connection:
        loose = connection.scalars(
            sql.select(events.c.data).where(events.c.run_id.is_(None)).order_by(events.c.sequence)
        ).all()
    yield from ({"event": jsontext.load(data)} for data in loose)


def restore(history: History, entries: Iterable[Json]) -> int:
    """How many runs were added. One that is there already stays as it is: it may have been erased since."""
    added, rest = 0, iter(entries)
    while some := list(islice(rest, _BATCH)):
        kept = {entry["kept"]["id"]: entry for entry in some if "kept" in entry}
        with history.database.writing() as connection:
            for run_id in connection.scalars(sql.select(runs.c.id).where(runs.c.id.in_(list(kept)))):
                del kept[run_id]
            copies = [
                rows.of(migrations.migrated(jsontext.dump(e["kept"]), e["format"]), e["events"]) for e in kept.values()
            ]
            writing.save(connection, copies)
            writing.save_loose_events(connection, [rows.of_event(e["event"]) for e in some if "event" in e])
        added += len(kept)
    return added
