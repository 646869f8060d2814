"""Work too long for a page. It is written down in the transaction that calls for it, and a worker does it."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, db
from webapp.jobs import queues
from webapp.outbox import due

log = logging.getLogger(__name__)
_TAKEN_FOR = timedelta(minutes=2)  # After this, a job whose worker died or failed is done again.
_HANDLERS: dict[str, Callable[..., None]] = {}


class BackgroundJob(Base):
    __tablename__ = "background_jobs"
    __table_args__ = {"sqlite_autoincrement": True}

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    arguments: Mapped[dict[str, Any]]
    due_at: Mapped[datetime]
    error: Mapped[str | None]


_J = BackgroundJob
FIRST_TIME = select(func.min(_J.due_at)).scalar_subquery()


def handler(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The function commits its own work, and must be harmless to run twice."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        _HANDLERS[name] = function
        return function

    return register


def add(name: str, due_at: datetime | None = None, **arguments: Any) -> None:
    db.session.add(BackgroundJob(name=name, arguments=arguments, due_at=due_at or clock.now()))
    if due_at:
        due.note(due_at)


def wake() -> None:
    """Call it after the commit."""
    queues.enqueue(queues.BACKGROUND, queues.DO_BACKGROUND, ())


def next_due(now: datetime) -> int | None:
    return db.session.scalar(select(_J.id).where(_J.due_at <= now).order_by(_J.id).limit(1))


def do_all() -> None:
    while job_id := next_due(now := clock.now()):
        take = update(_J).where(_J.id == job_id, _J.due_at <= now).values(due_at=now + _TAKEN_FOR)
        taken = db.session.execute(take.returning(_J.name, _J.arguments)).first()
        db.session.commit()
        if taken:
            _do(job_id, *taken)


def _do(job_id: int, name: str, arguments: dict[str, Any]) -> None:
    try:
        _HANDLERS[name](**arguments)
        db.session.execute(delete(_J).where(_J.id == job_id))
    except Exception as error:
        log.exception("The background job %s failed, and will be tried again", name)
        db.session.rollback()
        db.session.execute(update(_J).where(_J.id == job_id).values(error=f"{type(error).__name__}: {error}"))
    db.session.commit()
