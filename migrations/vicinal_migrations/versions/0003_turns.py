"""Create the queue in which contending updates of a name wait."""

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
        # A ticket's number must never be reused, since its first holder may still renew or release it.
        sqlite_autoincrement=True,
    )
