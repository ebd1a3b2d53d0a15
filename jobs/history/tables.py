"""The tables. People point dashboards at them, so docs/history.md describes them, and a change needs a migration."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "1"  # the last in migrations/versions
VERSION_TABLE = "stopline_version"
metadata = MetaData()


class Moment(TypeDecorator[float]):
    """Seconds since 1970 in Python, and a time in UTC in the database."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> float | None:
        return None if value is None else value.replace(tzinfo=value.tzinfo or UTC).timestamp()


def _whose() -> list[Column[Any]]:
    """Every table that people read has these, so that one condition keeps each key and workspace to its own."""
    return [Column("workspace", Text, nullable=False), Column("key_name", Text, nullable=False)]


runs = Table(
    "stopline_runs",
    metadata,
    Column("id", Text, primary_key=True),
    *_whose(),
    Column("kind", Text, nullable=False),
    Column("idempotency_key", Text, nullable=False),
    Column("title", Text),
    Column("subject", Text),
    Column("status", Text, nullable=False),
    Column("stop_reason", Text),
    Column("parent_id", Text),
    Column("provider", Text),
    Column("model", Text),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Column("created_at", Moment, nullable=False, index=True),
    Column("settled_at", Moment),
    Column("closed_at", Moment, index=True),  # from which `keep` counts
    Column("erased_at", Moment),
    Column("place", BigInteger, nullable=False, index=True),  # stands for it in `terms`, and sorts as its id does
    Column("terms", Text, nullable=False),  # its rows in `terms`, which so needs no second index
    Column("document", Text, nullable=False),
)

effects = Table(
    "stopline_effects",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    *_whose(),
    Column("tool", Text, nullable=False),
    Column("read_only", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("destination", Text),
    Column("attempts", Integer, nullable=False),
    Column("sent_at", Moment),
    Column("response_status", Integer),
    Column("duplicate_of", Text),
    Column("arguments", Text, nullable=False),
    Column("result", Text),
)

# A row for each time that people were asked.
decisions = Table(
    "stopline_decisions",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("approval_id", Text, nullable=False),
    Column("effect_id", Text, nullable=False),
    *_whose(),
    Column("tool", Text, nullable=False),
    Column("effects", Integer, nullable=False),
    Column("approvers", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("decided_by", Text),
    Column("edited", Boolean, nullable=False),
    Column("edited_by", Text),
    Column("comment", Text),
    Column("asked_at", Moment, nullable=False, index=True),
    Column("decided_at", Moment),
    Column("seconds", Double),
)

# A row for each person's answer.
votes = Table(
    "stopline_votes",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("decision_number", Integer, nullable=False),
    *_whose(),
    Column("voter", Text, nullable=False),
    Column("via", Text),
    Column("vote", Text, nullable=False),
    Column("counted", Boolean, nullable=False),
    Column("edited", Boolean, nullable=False),
    Column("comment", Text),
    Column("voted_at", Moment, nullable=False),
    Column("seconds", Double, nullable=False),
)

events = Table(
    "stopline_events",
    metadata,
    Column("sequence", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False),
    Column("run_id", Text),
    *_whose(),
    Column("type", Text, nullable=False),
    Column("happened_at", Moment, nullable=False),
    Column("data", Text, nullable=False),
    Index("ix_stopline_events_run_id", "run_id"),
    sqlite_autoincrement=True,
)

terms = Table(
    "stopline_terms",
    metadata,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("place", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# One row, which says how far the copy has come.
progress = Table(
    "stopline_progress",
    metadata,
    Column("turn", BigInteger, nullable=False),  # every write raises it first, so writers go one at a time
    Column("cursor", Text, nullable=False),  # in the store's audit stream
    Column("owed", Text, nullable=False),  # ids of runs that the stream has named, and that are not copied yet
    Column("unscrubbed", BigInteger, nullable=False),  # removals of which SQLite's files may still hold traces
)
