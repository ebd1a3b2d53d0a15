"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, DateTime, Double, Index, Integer, Text

revision, down_revision = "1", None


def upgrade() -> None:
    op.create_table(
        "stopline_runs",
        Column("id", Text, primary_key=True),
        Column("workspace", Text, nullable=False),
        Column("key_name", Text, nullable=False),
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
        Column("created_at", DateTime(timezone=True), nullable=False, index=True),
        Column("settled_at", DateTime(timezone=True)),
        Column("closed_at", DateTime(timezone=True), index=True),
        Column("erased_at", DateTime(timezone=True)),
        Column("place", BigInteger, nullable=False, index=True),
        Column("terms", Text, nullable=False),
        Column("document", Text, nullable=False),
    )
    op.create_table(
        "stopline_effects",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("key_name", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("read_only", Boolean, nullable=False),
        Column("state", Text, nullable=False),
        Column("destination", Text),
        Column("attempts", Integer, nullable=False),
        Column("sent_at", DateTime(timezone=True)),
        Column("response_status", Integer),
        Column("duplicate_of", Text),
        Column("arguments", Text, nullable=False),
        Column("result", Text),
    )
    op.create_table(
        "stopline_decisions",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("approval_id", Text, nullable=False),
        Column("effect_id", Text, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("key_name", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("effects", Integer, nullable=False),
        Column("approvers", Text, nullable=False),
        Column("verdict", Text, nullable=False),
        Column("decided_by", Text),
        Column("edited", Boolean, nullable=False),
        Column("edited_by", Text),
        Column("comment", Text),
        Column("asked_at", DateTime(timezone=True), nullable=False, index=True),
        Column("decided_at", DateTime(timezone=True)),
        Column("seconds", Double),
    )
    op.create_table(
        "stopline_votes",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("decision_number", Integer, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("key_name", Text, nullable=False),
        Column("voter", Text, nullable=False),
        Column("via", Text),
        Column("vote", Text, nullable=False),
        Column("counted", Boolean, nullable=False),
        Column("edited", Boolean, nullable=False),
        Column("comment", Text),
        Column("voted_at", DateTime(timezone=True), nullable=False),
        Column("seconds", Double, nullable=False),
    )
    op.create_table(
        "stopline_events",
        Column("sequence", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("id", Text, nullable=False),
        Column("run_id", Text),
        Column("workspace", Text, nullable=False),
        Column("key_name", Text, nullable=False),
        Column("type", Text, nullable=False),
        Column("happened_at", DateTime(timezone=True), nullable=False),
        Column("data", Text, nullable=False),
        Index("ix_stopline_events_run_id", "run_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "stopline_terms",
        Column("term", BigInteger, primary_key=True, autoincrement=False),
        Column("place", BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stopline_progress",
        Column("turn", BigInteger, nullable=False),
        Column("cursor", Text, nullable=False),
        Column("owed", Text, nullable=False),
        Column("unscrubbed", BigInteger, nullable=False),
    )
    op.execute("INSERT INTO stopline_progress VALUES (0, '0-0', '', 0)")
