"""The log of the task's runs."""

from functools import cache

from sqlalchemy import Insert, delete, func, select

from webapp.db import db
from webapp.db.bulk import upsert
from webapp.jobs.models import COUNTERS, Run

KEPT = 10_000


def add(*runs: Run) -> None:
    """A periodic job adds its counters to the row of its interval."""
    names = [column.key for column in Run.__table__.c if column.key != "id"]
    if rows := [{name: getattr(run, name) for name in names} for run in runs]:
        db.session.connection().execute(_adding(db.engine.name), rows)


@cache
def _adding(_dialect: str) -> Insert:
    columns, insert = Run.__table__.c, upsert(Run)
    sums = {name: columns[name] + insert.excluded[name] for name in (*COUNTERS, "skipped", "duration_ms")}
    latest = {"waiting": insert.excluded.waiting, "error": func.coalesce(insert.excluded.error, columns.error)}
    return insert.on_conflict_do_update(index_elements=["firing"], set_=sums | latest)


def latest(*triggers: str) -> Run | None:
    query = select(Run).order_by(Run.id.desc()).limit(1)
    return db.session.scalar(query.where(Run.trigger.in_(triggers)) if triggers else query)


def trim() -> None:
    oldest_kept = select(Run.id).order_by(Run.id.desc()).offset(KEPT - 1).limit(1).scalar_subquery()
    db.session.execute(delete(Run).where(Run.id < oldest_kept), execution_options={"synchronize_session": False})
