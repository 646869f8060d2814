"""Work too long for a page. It is written down in the transaction that calls for it, and a worker does it."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, db
from webapp.jobs import queues
from webapp.outbox import due

log = logging.getLogger(__name__)
_TAKEN_FOR = timedelta(minutes=2)  # After this, a job whose worker died or failed is done again.
_HANDLERS: dict[str, Callable[..., None]] = {}
_LONG: set[str] = set()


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


def handler(name: str, *, long: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The function commits its own work, and must be harmless to run twice.

    Long jobs, such as imports, have a thread of their own, so that the jobs which write mail never wait for them.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        _HANDLERS[name] = function
        if long:
            _LONG.add(name)
        return function

    return register


def add(name: str, due_at: datetime | None = None, **arguments: Any) -> None:
    db.session.add(BackgroundJob(name=name, arguments=arguments, due_at=due_at or clock.now()))
    if due_at:
        due.note(due_at)


def wake(*, long: bool = False) -> None:
    """Call it after the commit."""
    queues.enqueue(queues.LONG if long else queues.BACKGROUND, queues.DO_BACKGROUND, [long])


def first_time(*, long: bool) -> ScalarSelect[datetime]:
    return select(func.min(_J.due_at)).where(_is_long(long)).scalar_subquery()


def do_all(*, long: bool = False) -> None:
    due_now = select(_J.id).where(_is_long(long)).order_by(_J.id).limit(1)
    while job_id := db.session.scalar(due_now.where(_J.due_at <= (now := clock.now()))):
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


def _is_long(long: bool) -> ColumnElement[bool]:
    return _J.name.in_(_LONG) if long else _J.name.not_in(_LONG)
