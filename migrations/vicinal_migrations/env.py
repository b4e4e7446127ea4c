"""Runs the revisions on the connection that the server hands over, inside the server's transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="vicinal_schema")
context.run_migrations()
