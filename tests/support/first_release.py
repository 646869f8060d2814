"""A database with the first release's schema."""

from sqlalchemy import MetaData

from webapp.config import Config
from webapp.core import create_core
from webapp.db import db, schema
from webapp.operations import tables


def store_rows(env, rows):
    """`rows` are pairs of a table's name and a row."""
    with create_core(Config.from_env(env)).app_context():
        with db.engine.begin() as connection:
            schema.migrate(connection, "0001")
            (stored := MetaData()).reflect(connection)
            for name, row in rows:
                connection.execute(stored.tables[name].insert(), row)
            for name in ("notifications", "case_entries"):
                tables.continue_ids(connection, stored.tables[name], None)
        db.engine.dispose()
