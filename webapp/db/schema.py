"""Creating, upgrading and checking the database's tables."""

from pathlib import Path

from sqlalchemy import inspect, text

from webapp import paths
from webapp.db.base import db
from webapp.errors import Refused

_MIGRATION_LOCK = 0x706F7374


def upgrade() -> None:
    """Bring the tables up to date, all or nothing, however many processes ask at once."""
    if is_current():
        return
    # Alembic is slow to import and is seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(paths.MIGRATIONS).replace("%", "%%"))
    with db.engine.begin() as connection:
        sqlite = connection.dialect.name == "sqlite"
        connection.execute(text("BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def is_current() -> bool:
    known = sorted(_revision(path) for path in (paths.MIGRATIONS / "versions").glob("*.py"))
    stored = _stored_revision()
    if stored is not None and stored not in known:
        raise Refused(f"the database was written by a newer Postbook (format {stored}); upgrade Postbook")
    return stored == known[-1]


def is_empty() -> bool:
    return _stored_revision() is None


def _revision(path: Path) -> str:
    return path.name.partition("_")[0]


def _stored_revision() -> str | None:
    with db.engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
