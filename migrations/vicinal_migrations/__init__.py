"""This package holds the Alembic migrations of the registry's SQL schema. `Database.migrate` runs them.

A released migration must always do the same, so none imports any of Vicinal's other code.
"""
