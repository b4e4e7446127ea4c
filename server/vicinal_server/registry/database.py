"""Connections, transactions and migrations, alike on SQLite and PostgreSQL."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from vicinal.errors import DataLoss, FailedPrecondition, InvalidArgument, ResourceExhausted, Unavailable, VicinalError

_WAIT_SECONDS = 30
_LOCK = 0x56494349  # any number, the same for every replica
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
}
_alembic_is_global = threading.Lock()


class Database:
    def __init__(self, url: str) -> None:
        address = _parse(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.shown = address.set(query={}).render_as_string(hide_password=True)
        options: dict[str, Any] = {"timeout": _WAIT_SECONDS, "isolation_level": None}
        if not self.is_sqlite:
            # No prepared statements, so that PgBouncer may stand between.
            unset = {key: value for key, value in _POSTGRESQL_OPTIONS.items() if key not in address.query}
            options = unset | {"prepare_threshold": None}
        self._engine = sa.create_engine(
            address,
            connect_args=options,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            pool_size=5,
            max_overflow=10,
            pool_timeout=_WAIT_SECONDS,
        )
        self._writing = threading.Lock()
        if self.is_sqlite:
            sa.event.listen(self._engine, "connect", _set_up_sqlite)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what is committed when it starts. Also commits a lone write."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            raise self._explained(error) from None
        except exc.DatabaseError as error:
            if type(error) is not exc.DatabaseError:
                raise
            raise self._explained(error) from None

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
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
        reason = str(cause).partition("\n")[0]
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


def _parse(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (exc.ArgumentError, ValueError):
        address = sa.URL.create("unknown")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() == "sqlite" and address.database not in (None, "", ":memory:"):
        return address.set(drivername="sqlite")
    raise InvalidArgument(
        "The database must be a SQLite file, as in sqlite:///vicinal.db, "
        "or PostgreSQL, as in postgresql://user:password@host/database."
    )


def _set_up_sqlite(connection: Any, _: object) -> None:
    # The rollback journal stays: WAL fails on network file systems, and no prediction waits for SQL.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
