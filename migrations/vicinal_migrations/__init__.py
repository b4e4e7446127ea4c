"""Alembic revisions of the registry's SQL schema."""
