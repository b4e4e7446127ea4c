"""Connections, transactions and migrations, alike on SQLite and PostgreSQL."""

import math
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from vicinal.errors import DataLoss, FailedPrecondition, InvalidArgument, ResourceExhausted, Unavailable, VicinalError
from vicinal_server.registry.forking import no_fork

_WAIT_SECONDS = 30
# Longer than a wait for the lock, so that a server that is alive gives its own reason first.
_SILENCE_SECONDS = _WAIT_SECONDS + 5
_LOCK = 0x56494349  # any number, the same for every replica
_OLDEST_SQLITE = (3, 35)  # the first with RETURNING
_POOL = {"hide_parameters": True, "pool_size": 5, "max_overflow": 10, "pool_timeout": _WAIT_SECONDS}
# By SQLSTATE, for the faults that are in how PostgreSQL was set up.
_GRANT = "Make Vicinal's role the database's owner, or grant it USAGE and CREATE on the schema and use of its tables."
_CURES = {"42501": _GRANT, "3F000": _GRANT, "22P05": "Use a database that was created with ENCODING 'UTF8'."}
_alembic_is_global = threading.Lock()


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = re.match(r"postgres(ql)?(\+\w+)?://", url) is None
        self._writing = threading.Lock()
        self._hurry_at = math.inf
        try:
            self._engine = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url, self._patience)
        except (exc.ArgumentError, ValueError):
            raise InvalidArgument(
                "The database must be a SQLite file, as in sqlite:///vicinal.db, "
                "or PostgreSQL, as in postgresql://user:password@host/database."
            ) from None
        self.shown = self._engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        with no_fork():
            self._engine.dispose()

    def hurry(self, after: float) -> None:
        """From `after` seconds on, wait only briefly for PostgreSQL, so that it cannot hold up a shutdown."""
        self._hurry_at = min(self._hurry_at, time.monotonic() + after)

    def _patience(self) -> float:
        return _SILENCE_SECONDS if time.monotonic() < self._hurry_at else 1

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what is committed when it starts. Also commits a lone write."""
        try:
            with no_fork(), self._engine.begin() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            raise self._explained(error) from None
        except exc.DatabaseError as error:
            is_bad_url = isinstance(error, exc.ProgrammingError) and error.statement is None
            # Other kinds are faults in a statement, and so in Vicinal.
            if type(error) is exc.DatabaseError or _code_of(error) in _CURES or is_bad_url:
                raise self._explained(error) from None
            raise

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that holds the registry's one lock, so that writes happen one after another."""
        with self._turn(), self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A replica that freezes with the lock loses it.
                connection.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = '{_WAIT_SECONDS // 2}s';"
                    f"SET LOCAL statement_timeout = '{_SILENCE_SECONDS}s';"
                    f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'; SELECT pg_advisory_xact_lock({_LOCK})"
                )
            yield connection

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """This process's writers queue here, so that they do not hold all its connections while they wait."""
        if not self._writing.acquire(timeout=_WAIT_SECONDS):
            raise Unavailable("The database is too slow to take more writes.")
        try:
            yield
        finally:
            self._writing.release()

    def give_way(self) -> None:
        """Between large writes. SQLite has no queue for its lock, so others would starve."""
        if self.is_sqlite:
            time.sleep(0.005)

    def migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "vicinal_migrations:")
        with _alembic_is_global:
            scripts = ScriptDirectory.from_config(config)
            with self.read() as connection:
                found = MigrationContext.configure(
                    connection, opts={"version_table": "vicinal_schema"}
                ).get_current_revision()
                if found is None and self.is_sqlite:
                    # Large pages halve the time to write a table, and deleted ones go back to the file system.
                    # These take effect on a new file only.
                    connection.exec_driver_sql("PRAGMA page_size = 16384")
                    connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
            if found == scripts.get_current_head():
                return
            if found is not None and found not in {script.revision for script in scripts.walk_revisions()}:
                raise FailedPrecondition(
                    f"The database {self.shown} has schema {found}, which is newer than this Vicinal. Upgrade Vicinal."
                )
            with self.write() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")

    def _explained(self, error: Exception) -> VicinalError:
        code, reason = _code_of(error), str(getattr(error, "orig", error)).partition("\n")[0]
        if code in _CURES:
            return FailedPrecondition(f"The database refused: {reason}. {_CURES[code]}")
        if code in ("SQLITE_FULL", "53100") or "No space left" in reason:
            return ResourceExhausted("The database's disk is full. Nothing was changed. Free some space.")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")):
            return DataLoss(f"The database is damaged: {reason}.")
        return Unavailable(f"The database is unavailable: {reason}")


def now(connection: Connection) -> sa.ColumnElement[float]:
    """Seconds since 1970 by the database's clock, on which all replicas agree."""
    if connection.dialect.name == "sqlite":
        return sa.literal_column("((julianday('now') - 2440587.5) * 86400.0)", sa.Double)
    return sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)


def _code_of(error: Exception) -> str:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""


def _postgresql_engine(url: str, patience: Callable[[], float]) -> sa.Engine:
    # Importing psycopg takes a while, which users of SQLite are spared.
    from vicinal_server.registry import postgresql

    return postgresql.create_engine(postgresql.parse(url), patience, **_POOL)


def _sqlite_engine(url: str) -> sa.Engine:
    address = sa.make_url(url)
    if address.get_backend_name() != "sqlite" or address.database in (None, "", ":memory:"):
        raise ValueError("not a SQLite file")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise FailedPrecondition(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Vicinal needs 3.35 or later. Upgrade the system's "
            "SQLite, use a Python that brings its own (as uv's and conda's do), or serve on PostgreSQL."
        )
    options = {"timeout": _WAIT_SECONDS, "isolation_level": None}
    engine = sa.create_engine(address.set(drivername="sqlite"), connect_args=options, **_POOL)
    sa.event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: Any, _: object) -> None:
    # The rollback journal stays: WAL fails on network file systems, and no prediction waits for SQL.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
