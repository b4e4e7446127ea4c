"""This module connects to a SQLite file."""

import sqlite3
from typing import Any

import sqlalchemy as sa

from vicinal.errors import FailedPrecondition

# This is the first version with RETURNING.
_MIN_VERSION = (3, 35)


def create_engine(url: str, lock_timeout: float, **options: Any) -> sa.Engine:
    """Create an engine that waits `lock_timeout` seconds for the file's lock. Any other URL is a `ValueError`."""
    address = sa.make_url(url)
    if address.get_backend_name() != "sqlite" or address.database in (None, "", ":memory:"):
        raise ValueError("not a SQLite file")
    if sqlite3.sqlite_version_info < _MIN_VERSION:
        raise FailedPrecondition(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Vicinal needs 3.35 or later. Upgrade the system's "
            "SQLite, use a Python that brings its own (as uv's and conda's do), or serve on PostgreSQL."
        )
    # Without an isolation level the driver begins no transaction itself, which leaves that to `Database.write`.
    connect_args = {"timeout": lock_timeout, "isolation_level": None}
    engine = sa.create_engine(address.set(drivername="sqlite"), connect_args=connect_args, **options)
    sa.event.listen(engine, "connect", _configure_connection)
    return engine


def configure_new_file(connection: sa.Connection) -> None:
    """Apply the settings that take effect only before the first table is created."""
    # Large pages halve the time to write a table.
    connection.exec_driver_sql("PRAGMA page_size = 16384")
    # Deleted pages go back to the file system.
    connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")


def _configure_connection(connection: sqlite3.Connection, _pool_entry: object) -> None:
    # The default rollback journal stays, because WAL fails on network file systems and no prediction waits for SQL.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
