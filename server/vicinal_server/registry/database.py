"""This module opens transactions and migrates the schema, in the same way on SQLite and PostgreSQL."""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from vicinal.errors import FailedPrecondition, InvalidArgument, Unavailable
from vicinal_server.registry import sqlite
from vicinal_server.registry.database_errors import translated_errors
from vicinal_server.registry.fork_guard import block_forks

_POSTGRESQL_URL = re.compile(r"postgres(ql)?(\+\w+)?://")

_LOCK_TIMEOUT_SECONDS = 30
# This exceeds the lock timeout, so that a database that is alive reports its own reason first.
_RESPONSE_TIMEOUT_SECONDS = _LOCK_TIMEOUT_SECONDS + 5
_SHUTDOWN_RESPONSE_TIMEOUT_SECONDS = 1
# PostgreSQL ends a write transaction that idles for this long, so a replica that freezes loses the write lock.
_IDLE_TIMEOUT_SECONDS = _LOCK_TIMEOUT_SECONDS // 2

# Any number will do, as long as every replica uses the same.
_ADVISORY_LOCK_KEY = 0x56494349
_TAKE_ADVISORY_LOCK = (
    f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_TIMEOUT_SECONDS}s';"
    f"SET LOCAL statement_timeout = '{_RESPONSE_TIMEOUT_SECONDS}s';"
    f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT_SECONDS}s'; SELECT pg_advisory_xact_lock({_ADVISORY_LOCK_KEY})"
)

_ENGINE_OPTIONS = {"hide_parameters": True, "pool_size": 5, "max_overflow": 10, "pool_timeout": _LOCK_TIMEOUT_SECONDS}

# Alembic keeps the running migration in global variables.
_alembic_lock = threading.Lock()


class Database:
    """A database is a connection pool that hands out transactions. Several threads may use it at once."""

    def __init__(self, url: str) -> None:
        self.is_sqlite = _POSTGRESQL_URL.match(url) is None
        self._local_write_lock = threading.Lock()
        self._shutdown_deadline = math.inf
        try:
            self._engine = self._create_engine(url)
        except exc.ArgumentError, ValueError:
            raise InvalidArgument(
                "The database must be a SQLite file, as in sqlite:///vicinal.db, "
                "or PostgreSQL, as in postgresql://user:password@host/database."
            ) from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a transaction without the write lock. Each statement sees what was committed when it started.

        It commits on exit, so it also suits a single write that depends on no other.
        """
        with translated_errors(), block_forks(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a transaction that holds the registry's write lock, which serializes the writes of all replicas.

        The lock is SQLite's own lock on the file, or an advisory lock on PostgreSQL.
        """
        with self._queue_locally(), self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _TAKE_ADVISORY_LOCK)
            yield connection

    def migrate(self) -> None:
        """Create or upgrade the schema. A schema from a later release is refused, and left untouched."""
        # Job workers never migrate, and so are spared importing Alembic.
        from alembic import command
        from alembic.config import Config
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "vicinal_migrations:")
        with _alembic_lock:
            scripts = ScriptDirectory.from_config(config)
            with self.read() as connection:
                migration = MigrationContext.configure(connection, opts={"version_table": "vicinal_schema"})
                current = migration.get_current_revision()
                if current is None and self.is_sqlite:
                    sqlite.configure_new_file(connection)
            if current == scripts.get_current_head():
                return
            known = {script.revision for script in scripts.walk_revisions()}
            if current is not None and current not in known:
                raise FailedPrecondition(
                    f"The database {self._redacted_url()} has schema {current}, which is newer than this Vicinal. "
                    "Upgrade Vicinal."
                )
            with self.write() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")

    def begin_shutdown(self, after: float) -> None:
        """Shorten the wait for PostgreSQL's responses from `after` seconds on, so that it cannot hold up a shutdown."""
        self._shutdown_deadline = min(self._shutdown_deadline, time.monotonic() + after)

    def close(self) -> None:
        with block_forks():
            self._engine.dispose()

    def _create_engine(self, url: str) -> sa.Engine:
        if self.is_sqlite:
            return sqlite.create_engine(url, _LOCK_TIMEOUT_SECONDS, **_ENGINE_OPTIONS)
        # Importing psycopg takes a while, which users of SQLite are spared.
        from vicinal_server.registry import postgresql

        return postgresql.create_engine(url, self._response_timeout, **_ENGINE_OPTIONS)

    def _response_timeout(self) -> float:
        if time.monotonic() < self._shutdown_deadline:
            return _RESPONSE_TIMEOUT_SECONDS
        return _SHUTDOWN_RESPONSE_TIMEOUT_SECONDS

    def _redacted_url(self) -> str:
        # The query may hold a password too.
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def _queue_locally(self) -> Iterator[None]:
        """Admit one of this process's writers at a time, so that waiting writers do not exhaust the pool."""
        if not self._local_write_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise Unavailable("The database is too slow to take more writes.")
        try:
            yield
        finally:
            self._local_write_lock.release()


def now(connection: Connection) -> sa.ColumnElement[float]:
    """Return an SQL expression for the Unix time. It reads the database's clock, on which all replicas agree."""
    if connection.dialect.name == "sqlite":
        # 2440587.5 is the Julian day of the Unix epoch.
        return sa.literal_column("((julianday('now') - 2440587.5) * 86400.0)", sa.Double)
    return sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)
