"""The queue of contending updates."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "vicinal_turns",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("name", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("lease_until", sa.Double, nullable=False),
        # A number must never be used twice, since its first holder may still release it.
        sqlite_autoincrement=True,
    )
