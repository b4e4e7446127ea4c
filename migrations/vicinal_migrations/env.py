"""Alembic runs this script to migrate. It uses the server's connection, inside the server's write transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="vicinal_schema")
context.run_migrations()
