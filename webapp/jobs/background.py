"""Work too long for a page. It is written down in the transaction that calls for it, and a worker does it."""

import logging
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, ScalarSelect, delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import AnyRow, Base, db, faults
from webapp.jobs import queues
from webapp.outbox import due

log = logging.getLogger(__name__)
_TAKEN_FOR = timedelta(minutes=30)  # The backstop. A job whose process has died is released much sooner.
_AFTER_ERROR = timedelta(minutes=2)
_AFTER_OUTAGE = timedelta(seconds=5)
_HANDLERS: dict[str, Callable[..., None]] = {}
_LONG: set[str] = set()
_dropped: set[int] = set()


class BackgroundJob(Base):
    __tablename__ = "background_jobs"
    __table_args__ = {"sqlite_autoincrement": True}

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    arguments: Mapped[dict[str, Any]]
    due_at: Mapped[datetime]  # When it may next be taken.
    first_due_at: Mapped[datetime | None]  # Set once it has been taken.
    held_by: Mapped[str | None]  # The process that is doing it, as its heartbeat names it.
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


def do_all(holder: str | None = None, *, long: bool = False) -> None:
    while waiting := first_waiting(now := clock.now(), long=long):
        job_id = waiting.id
        take = update(_J).where(_J.id == job_id, _J.due_at <= now).returning(_J.name, _J.arguments)
        held = {"due_at": now + _TAKEN_FOR, "first_due_at": func.coalesce(_J.first_due_at, _J.due_at)}
        if not (taken := db.session.execute(take.values(held_by=holder, **held)).first()):
            db.session.rollback()
            continue
        try:
            db.session.commit()
            _HANDLERS[taken.name](**taken.arguments)
            db.session.execute(delete(_J).where(_J.id == job_id))
            db.session.commit()
        except Exception as error:
            log.exception("The background job %s failed, and will be tried again", taken.name)
            _put_off(job_id, error)


class InProgress(NamedTuple):
    held_by: str
    taken_at: datetime  # By its holder's clock.
    is_long: bool


def in_progress() -> list[InProgress]:
    rows = db.session.execute(select(_J.held_by, _J.due_at, _J.name).where(_J.held_by.is_not(None)))
    return [InProgress(row.held_by, row.due_at - _TAKEN_FOR, row.name in _LONG) for row in rows]


def first_waiting(due_by: datetime, *, long: bool) -> AnyRow | None:
    query = select(_J.id, _J.due_at).where(_is_long(long), _J.due_at <= due_by)
    return db.session.execute(query.order_by(_J.id).limit(1)).first()


def first_failed() -> AnyRow | None:
    query = select(_J.name, _J.first_due_at, _J.error).where(_J.error.is_not(None), _J.first_due_at.is_not(None))
    return db.session.execute(query.order_by(_J.first_due_at).limit(1)).first()


def release(dead: Collection[str]) -> None:
    """Their jobs are done again, and so are those that an outage made this process drop."""
    if not (dropped := set(_dropped)) and not dead:
        return
    theirs = select(_J.id).where(_J.held_by.in_(dead) | _J.id.in_(dropped)).with_for_update(skip_locked=True)
    statement = update(_J).where(_J.id.in_(theirs)).values(held_by=None, due_at=(now := clock.now()))
    if db.session.execute(statement.returning(_J.id), execution_options={"synchronize_session": False}).all():
        due.note(now)
    db.session.commit()
    _dropped.difference_update(dropped)


def _put_off(job_id: int, error: Exception) -> None:
    wait = _AFTER_OUTAGE if isinstance(error, faults.OUTAGES) else _AFTER_ERROR
    again = {"held_by": None, "due_at": clock.now() + wait, "error": f"{type(error).__name__}: {error}"}
    try:
        db.session.rollback()
        db.session.execute(update(_J).where(_J.id == job_id).values(again))
        db.session.commit()
    except faults.OUTAGES:
        _dropped.add(job_id)
        raise


def _is_long(long: bool) -> ColumnElement[bool]:
    return _J.name.in_(_LONG) if long else _J.name.not_in(_LONG)
