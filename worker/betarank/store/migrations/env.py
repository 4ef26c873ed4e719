"""Alembic's entry point. It runs inside the transaction that `store.schema` has opened."""

from alembic import context

from betarank.store.tables import VERSION_TABLE

if hasattr(context, "config"):  # Absent when a tool merely imports this file.
    context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
    context.run_migrations()
