"""Alembic's entry point. `webapp.db.schema` supplies the connection and holds the lock."""

from alembic import context

from webapp.db import Base

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
