"""Create the registry's tables for models, aliases, jobs, uploads and request ids.

`vicinal_server/registry/tables.py` says what each table holds.
"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# The "C" collation makes PostgreSQL compare and sort text by its bytes, as SQLite does.
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# SQLite generates the values of a primary key only if its type is exactly INTEGER.
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(name: str, kind: object, *constraints: sa.ForeignKey, key: bool = False) -> sa.Column[object]:
    """Return a NOT NULL column, which is part of the primary key if `key` is set."""
    return sa.Column(name, kind, *constraints, nullable=False, primary_key=key, autoincrement=False)  # type: ignore[arg-type]


def _of_version() -> list[sa.schema.SchemaItem]:
    """Return the key columns of a table whose rows belong to a version, and are deleted with it."""
    return [
        _required("name", _KEY, key=True),
        _required("version", sa.Integer, key=True),
        sa.ForeignKeyConstraint(
            ["name", "version"], ["vicinal_versions.name", "vicinal_versions.version"], ondelete="CASCADE"
        ),
    ]


def upgrade() -> None:
    counter = op.create_table(
        "vicinal_counter", _required("id", sa.Integer, key=True), _required("revision", sa.BigInteger)
    )
    op.bulk_insert(counter, [{"id": 1, "revision": 0}])
    op.create_table(
        "vicinal_names",
        _required("name", _KEY, key=True),
        _required("last_version", sa.Integer),
        sa.Column("keep_last", sa.Integer),
        _required("revision", sa.BigInteger),
        sa.Column("erasure_due", sa.BigInteger),
        sa.Index("vicinal_names_by_revision", "revision"),
    )
    op.create_table(
        "vicinal_lineages",
        _required("name", _KEY, sa.ForeignKey("vicinal_names.name"), key=True),
        _required("trained", sa.Integer, key=True),
        _required("last_version", sa.Integer),
        _required("next_serial", sa.BigInteger),
        _required("removals", sa.Integer),
    )
    op.create_table(
        "vicinal_versions",
        _required("name", _KEY, sa.ForeignKey("vicinal_names.name"), key=True),
        _required("version", sa.Integer, key=True),
        _required("algorithm", _KEY),
        _required("task", _KEY),
        _required("created", sa.Double),
        _required("stored_bytes", sa.BigInteger),
        _required("checksum", _KEY),
        _required("manifest", sa.LargeBinary),
        sa.Index("vicinal_versions_by_algorithm", "algorithm", "name", "version"),
    )
    op.create_table(
        "vicinal_tags",
        *_of_version(),
        _required("key", _KEY, key=True),
        _required("value", _KEY),
        sa.Index("vicinal_tags_by_value", "key", "value", "name", "version"),
    )
    op.create_table(
        "vicinal_segments",
        _required("name", _KEY, key=True),
        _required("digest", _KEY, key=True),
        _required("data", sa.LargeBinary),
    )
    op.create_table(
        "vicinal_version_segments",
        *_of_version(),
        _required("digest", _KEY, key=True),
        sa.ForeignKeyConstraint(["name", "digest"], ["vicinal_segments.name", "vicinal_segments.digest"]),
        sa.Index("vicinal_version_segments_by_digest", "name", "digest"),
    )
    op.create_table(
        "vicinal_moves",
        sa.Column("id", _SERIAL, primary_key=True),
        _required("name", _KEY, sa.ForeignKey("vicinal_names.name")),
        _required("alias", _KEY),
        _required("action", _KEY),
        sa.Column("version", sa.Integer),
        sa.Column("previous", sa.Integer),
        sa.Column("returns_to", sa.BigInteger),
        _required("actor", sa.Text),
        _required("time", sa.Double),
        _required("revision", sa.BigInteger),
        sa.Index("vicinal_moves_by_name", "name", "id"),
    )
    op.create_table(
        "vicinal_aliases",
        _required("name", _KEY, key=True),
        _required("alias", _KEY, key=True),
        _required("version", sa.Integer),
        _required("move", sa.BigInteger, sa.ForeignKey("vicinal_moves.id")),
        sa.ForeignKeyConstraint(["name", "version"], ["vicinal_versions.name", "vicinal_versions.version"]),
    )
    op.create_table(
        "vicinal_uploads", _required("id", _KEY, key=True), _required("state", _KEY), _required("touched", sa.Double)
    )
    op.create_table(
        "vicinal_upload_chunks",
        _required("upload", _KEY, sa.ForeignKey("vicinal_uploads.id", ondelete="CASCADE"), key=True),
        _required("part", sa.Integer, key=True),
        _required("chunk", sa.Integer, key=True),
        _required("data", sa.LargeBinary),
    )
    op.create_table(
        "vicinal_jobs",
        sa.Column("number", _SERIAL, primary_key=True),
        _required("id", _KEY),
        _required("kind", _KEY),
        _required("name", _KEY),
        _required("state", _KEY),
        _required("upload", _KEY),
        _required("progress", sa.Double),
        _required("attempts", sa.Integer),
        sa.Column("owner", _KEY),
        sa.Column("lease_until", sa.Double),
        _required("created", sa.Double),
        sa.Column("ended", sa.Double),
        sa.Column("version", sa.Integer),
        sa.Column("revision", sa.BigInteger),
        sa.Column("error", sa.LargeBinary),
        _required("request", sa.LargeBinary),
        sa.Index("vicinal_jobs_by_id", "id", unique=True),
        sa.Index("vicinal_jobs_by_state", "state", "number"),
    )
    op.create_table(
        "vicinal_requests",
        _required("id", _KEY, key=True),
        _required("fingerprint", _KEY),
        _required("outcome", sa.Text),
        _required("time", sa.Double),
        sa.Index("vicinal_requests_by_time", "time"),
    )
    if op.get_context().dialect.name == "postgresql":
        # This turns compression off. Floats hardly compress, and trying halves the speed of a write.
        for table in ("vicinal_segments", "vicinal_upload_chunks"):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN data SET STORAGE EXTERNAL")
