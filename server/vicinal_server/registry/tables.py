"""The SQL tables, as queries see them. Migrations make them, with their keys and indexes."""

import sqlalchemy as sa
from sqlalchemy.sql.expression import TableClause

_BINARY = ("manifest", "data", "request", "error")


def _table(name: str, columns: str) -> TableClause:
    return sa.table(
        f"vicinal_{name}",
        *(sa.column(column, sa.LargeBinary if column in _BINARY else None) for column in columns.split()),
    )


# One row. Every change to what a reference means raises `revision`, and stamps its name with it.
counter = _table("counter", "revision")
# Never deleted, so that version numbers are never reused.
names = _table("names", "name last_version keep_last revision erasure_due")
lineages = _table("lineages", "name trained last_version next_serial removals")
# The queue of contending updates, in the order of `number`.
turns = _table("turns", "number name lease_until")
versions = _table("versions", "name version algorithm task created stored_bytes checksum manifest")
tags = _table("tags", "name version key value")
# Shared by the versions of one name only, so that damage to one model cannot harm another.
segments = _table("segments", "name digest data")
version_segments = _table("version_segments", "name version digest")
aliases = _table("aliases", "name alias version move")
# `returns_to` is the move whose state a rollback restores: the moves in force form a stack.
moves = _table("moves", "id name alias action version previous returns_to actor time revision")
uploads = _table("uploads", "id state touched")
upload_chunks = _table("upload_chunks", "upload part chunk data")
jobs = _table(
    "jobs",
    "number id kind name state upload progress attempts owner lease_until created ended version revision error request",
)
# The outcome of each recent write, by request id.
requests = _table("requests", "id fingerprint outcome time")
# `permissions` and `models` are words, with spaces between.
keys = _table("keys", "id digest label permissions models created revoked")
