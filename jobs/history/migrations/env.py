"""Run by Alembic, from database.upgrade, inside its transaction."""

from alembic import context

from jobs.history import tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables.metadata,
    version_table=tables.VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
