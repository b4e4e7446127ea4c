"""This module names the SQL tables and their columns for queries. The migrations hold their types, keys and indexes.

Times are Unix times from the database's clock. A `name` column holds a model's name.
"""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.sql.expression import TableClause

SqlCondition = sa.ColumnElement[bool]

_BINARY_COLUMNS = ("manifest", "data", "request", "error")


def _table(name: str, column_names: str) -> TableClause:
    columns = [
        sa.column(column, sa.LargeBinary if column in _BINARY_COLUMNS else None) for column in column_names.split()
    ]
    return sa.table(f"vicinal_{name}", *columns)


# Its only row has the registry's revision, which rises with every change to what a reference means.
counter = _table("counter", "revision")

# A name's row is never deleted, so that its version numbers are never reused. `keep_last` is its retention rule, and
# `revision` is that of its last change. `erasure_due` is the revision at which an erasure became necessary, or NULL.
names = _table("names", "name last_version keep_last revision erasure_due")

# `checksum` is the digest of `manifest`, which describes the model and lists its segments.
versions = _table("versions", "name version algorithm task created stored_bytes checksum manifest")
tags = _table("tags", "name version key value")

# Only the versions of one name share a segment, so that damage to one model cannot harm another.
segments = _table("segments", "name digest data")
version_segments = _table("version_segments", "name version digest")

# `trained` is the version that the lineage starts from. `removals` is 1 once any of its updates has removed rows.
lineages = _table("lineages", "name trained last_version next_serial removals")

# This is the queue of contending updates, in the order of `number`.
turns = _table("turns", "number name lease_until")

# `move` is the alias's latest row in `moves`, which is the history. `returns_to` is the move that a rollback restores.
aliases = _table("aliases", "name alias version move")
moves = _table("moves", "id name alias action version previous returns_to actor time revision")

# `touched` is the time of an upload's last activity.
uploads = _table("uploads", "id state touched")
upload_chunks = _table("upload_chunks", "upload part chunk data")

# This is the job queue, in the order of `number`. `request` and `error` are serialized protobuf messages.
jobs = _table(
    "jobs",
    "number id kind name state upload progress attempts owner lease_until created ended version revision error request",
)

# Each recent write that had a request id has its outcome here, as JSON.
requests = _table("requests", "id fingerprint outcome time")

# `permissions` and `models` are lists, separated by spaces.
keys = _table("keys", "id digest label permissions models created revoked")


def of_version(table: TableClause, name: str, version: int) -> SqlCondition:
    """Return the condition that selects a table's rows for one version."""
    return sa.and_(table.c.name == name, table.c.version == version)


def of_versions(table: TableClause, version_keys: Sequence[tuple[str, int]]) -> SqlCondition:
    """Return the condition that selects a table's rows for several versions, each given as (name, number)."""
    # The first two terms are redundant. SQLite scans the table for a list of pairs, but uses the index for two lists.
    return sa.and_(
        table.c.name.in_({name for name, _ in version_keys}),
        table.c.version.in_({version for _, version in version_keys}),
        version_key(table).in_(version_keys),
    )


def version_key(table: TableClause) -> sa.Tuple:
    """Return the SQL row value (name, version) of a table."""
    return sa.tuple_(table.c.name, table.c.version)
