"""Opening the database and keeping its tables current. What differs between SQLite and PostgreSQL is mostly here."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from jobs.history import tables
from jobs.history.history import HistoryUnavailable
from jobs.history.tables import progress

_PATIENCE = 10  # seconds, for another writer to finish
_PEER_OPTIONS = {"connect_timeout": "3", "keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_PEER_OPTIONS |= {"tcp_user_timeout": "20000", "application_name": "stopline", "client_encoding": "utf8"}
# For each transaction and not for the session, which a pooler such as PgBouncer shares out.
_LIMITS = (
    "SELECT set_config('statement_timeout', '60s', true), set_config('jit', 'off', true), "
    f"set_config('lock_timeout', '{_PATIENCE}s', true), set_config('idle_in_transaction_session_timeout', '30s', true)"
)
_MIGRATION_LOCK = 0x73746F706C696E65
_version = sql.Table(
    tables.VERSION_TABLE, sql.MetaData(), sql.Column("version_num", sql.String(32), primary_key=True)
)  # Alembic's own


class Database:
    def __init__(self, url: str, file: str | None) -> None:
        self._file = file
        self._engine = _sqlite(file) if file else _postgresql(url)
        self._opened: object = None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._faults(), self._transaction(writing=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Raises the turn, which makes other writers wait until this commits."""
        with self._faults(), self._transaction(writing=True) as connection:
            connection.execute(progress.update().values(turn=progress.c.turn + 1))
            yield connection

    def scrub(self) -> bool:
        """Leave no trace of what was removed in SQLite's files. False if it must be tried again."""
        with suppress(HistoryUnavailable):
            with self.reading() as connection:
                removals = connection.scalar(sql.select(progress.c.unscrubbed))
            if removals and self._file:
                with self._faults(), closing(_connect(self._file, patience=1)) as link:
                    if link.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return False
            if removals:
                with self.writing() as connection:
                    connection.execute(progress.update().where(progress.c.unscrubbed == removals).values(unscrubbed=0))
            return True
        return False

    def close(self) -> None:
        self._engine.dispose()
        self._opened = None

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[Connection]:
        if self._opened != self._identity():
            self._open()
        with self._begun(writing=writing) as connection:
            yield connection

    @contextmanager
    def _begun(self, *, writing: bool) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(("BEGIN IMMEDIATE" if writing else "BEGIN") if self._file else _LIMITS)
            yield connection

    def _identity(self) -> object:
        """SQLite would go on writing to a file that has been deleted or replaced."""
        try:
            return os.stat(self._file).st_ino if self._file else True
        except OSError:
            return False

    def _open(self) -> None:
        self.close()
        if self._file and not self._identity():
            os.close(os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600))
        identity = self._identity()
        with self._begun(writing=False) as connection:
            current = _revision(connection) == tables.REVISION
        if not current:
            with self._begun(writing=True) as connection:
                _migrate(connection)
        self._opened = identity

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Only the first line of the driver's words is kept: the rest may quote what users wrote."""
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            self._opened = None
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise HistoryUnavailable(str(cause).strip().partition("\n")[0][:300]) from None


def _connect(file: str, patience: float = _PATIENCE) -> sqlite3.Connection:
    link = sqlite3.connect(file, timeout=patience, isolation_level=None, check_same_thread=False)
    # A power cut may take the last commits, with their cursor, and then they are copied again.
    link.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
    return link


def _sqlite(file: str) -> sql.Engine:
    return sql.create_engine(
        "sqlite://", creator=lambda: _connect(file), poolclass=sql.QueuePool, pool_size=1, hide_parameters=True
    )


def _postgresql(url: str) -> sql.Engine:
    try:
        import psycopg
    except ImportError:
        raise HistoryUnavailable("its PostgreSQL driver is not installed. Run: pip install '.[postgres]'") from None

    def connect() -> Any:
        """libpq reads the address itself, so it takes all that a host may put in one."""
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # whose words may quote the password
            raise HistoryUnavailable("history.url is not an address that PostgreSQL understands") from None
        return psycopg.connect(psycopg.conninfo.make_conninfo("", **_PEER_OPTIONS | given), prepare_threshold=None)

    return sql.create_engine(
        "postgresql+psycopg://",
        creator=connect,
        pool_size=2,
        pool_pre_ping=True,
        hide_parameters=True,
        use_native_hstore=False,
    )


def _revision(connection: Connection) -> str | None:
    found = connection.scalar(sql.select(_version)) if sql.inspect(connection).has_table(_version.name) else None
    if found and int(found) > int(tables.REVISION):
        raise HistoryUnavailable(f"its tables were made by a newer Stopline (revision {found}). Upgrade this one")
    return str(found) if found else None


def _migrate(connection: Connection) -> None:
    """Alembic takes 10 MB for good, so new tables are made without it. A test holds the two ways to one result."""
    if connection.dialect.name == "postgresql":
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if (found := _revision(connection)) is None:
        tables.metadata.create_all(connection)
        _version.create(connection, checkfirst=True)
        connection.execute(_version.insert().values(version_num=tables.REVISION))
        connection.execute(progress.delete())
        connection.execute(progress.insert().values(turn=0, cursor="0-0", owed="", unscrubbed=0))
    elif found != tables.REVISION:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
