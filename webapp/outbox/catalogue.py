"""A digest of finished mail that says where to look for a name, a subject, a date or a delay.

The task writes it, so sending pays nothing for it. It only narrows a search: mail that is pending, or that finished
after its mark, is read directly, and every match is checked against the notification itself.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Text, and_, case, cast, delete, func, literal, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import AnyRow, Base, db, lock_row
from webapp.db.bulk import among, insert_new, upsert
from webapp.db.search import contains, sought
from webapp.outbox import lateness, shelves
from webapp.outbox.models import Notification, Status
from webapp.outbox.shelves import TOO_LONG

_N = Notification
STEP = 5000  # Fewer than this are read directly fast enough.
SETTLED = timedelta(hours=1)  # By then, the transaction that finished a mail has been committed.
BY_ID = "ids:"
FINISHED_STATUSES = (Status.SENT, Status.FAILED, Status.CANCELLED, Status.SKIPPED)
FINISHED = and_(_N.finished_at.is_not(None), _N.copy_of_id.is_(None))  # What the indexes of finished mail hold.


class Phrase(Base):
    """Some mail of one anchor (a recipient, a topic or a run of ids) has this text in this field."""

    __tablename__ = "catalogue"
    __table_args__ = {"sqlite_with_rowid": False}

    field: Mapped[str] = mapped_column(primary_key=True)
    anchor: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)  # Empty in the field "to", which it would make much longer.
    first_id: Mapped[int] = mapped_column(BigInteger)
    last_id: Mapped[int] = mapped_column(BigInteger)
    first_at: Mapped[datetime]
    last_at: Mapped[datetime]


class CatalogueMark(Base):
    __tablename__ = "catalogue_mark"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    until: Mapped[datetime | None]


def _run_of(size: int) -> ColumnElement[str]:
    return BY_ID + cast(_N.id // size, Text)


ANCHORS = {"to": _N.recipient, "subject": _N.topic}
_FIELDS = ("to", "subject", "kind", "late")


def _anchor(field: str) -> ColumnElement[str]:
    run = _run_of(4096 if field == "kind" else 64)
    return func.coalesce(ANCHORS[field], run) if field in ANCHORS else run


def _text(field: str) -> Any:
    to = _N.to_name + "\n" + func.coalesce(_N.to_address, "") + func.coalesce("\n" + _N.earlier_addresses, "")
    return {"to": to, "subject": _N.subject, "kind": _N.kind, "late": lateness.band()}[field]


def mark() -> datetime | None:
    """All mail that finished by then is in the catalogue."""
    return db.session.scalar(select(CatalogueMark.until))


def last_id() -> int:
    """No mail in the catalogue has a higher id."""
    return db.session.scalar(select(func.max(Phrase.last_id)).where(Phrase.field == "kind")) or 0


def finished_after(moment: datetime | None) -> ColumnElement[bool]:
    return and_(FINISHED, _N.status.in_(FINISHED_STATUSES), *([_N.finished_at > moment] if moment else []))


def phrases_with(field: str, text: str) -> ColumnElement[bool]:
    """Ask for the mark first, or what is catalogued in between would be missed."""
    if field not in ANCHORS:
        return and_(Phrase.field == field, Phrase.text == text)
    anchors = shelves.anchors_with(field, sought(text))
    near = [] if anchors is None else [among(Phrase.anchor, anchors)]
    return and_(Phrase.field == field, *near, contains(text, Phrase.text) | (Phrase.text == TOO_LONG))


def catch_up(now: datetime, go_on: Callable[[], bool] = lambda: True) -> None:
    """In short transactions, so that sending goes on meanwhile."""
    if (start := mark()) and start > now:  # The clock was put back.
        _move_mark(start, start := None)
        db.session.commit()
    while go_on() and (end := _step_after(start, STEP)) and end <= now - SETTLED and _move_mark(start, end):
        for field in _FIELDS:
            added = _add(field, finished_after(start), _N.finished_at <= end)
            _reshelve(field, {anchor for anchor, first_at in added if not start or first_at > start})
        db.session.commit()
        start = end
    db.session.rollback()


def prune() -> None:
    """After a purge: drop the words of mail that is gone."""
    lock_row(CatalogueMark)  # Holds off `catch_up`.
    oldest = _step_after(None, 1)
    for field in _FIELDS:
        removal = delete(Phrase).where(Phrase.field == field, *([Phrase.last_at < oldest] if oldest else []))
        _reshelve(field, set(db.session.scalars(removal.returning(Phrase.anchor))))


@contextmanager
def erasing(*conditions: ColumnElement[bool]) -> Iterator[None]:
    """Delete or blank the matching notifications inside this block, and their words leave the catalogue too."""
    lock_row(CatalogueMark)  # Holds off `catch_up`.
    touched = {field: set(db.session.scalars(select(_anchor(field)).where(*conditions))) for field in ANCHORS}
    yield
    db.session.flush()
    until = mark()
    for field, anchors in touched.items():
        db.session.execute(delete(Phrase).where(Phrase.field == field, among(Phrase.anchor, anchors)))
        runs = [int(anchor.removeprefix(BY_ID)) * 64 for anchor in anchors if anchor.startswith(BY_ID)]
        near = and_(among(_N.id, (run + step for run in runs for step in range(64))), ANCHORS[field].is_(None))
        for rest in (among(ANCHORS[field], anchors), near) if until else ():
            _add(field, rest, _N.copy_of_id.is_(None), _N.finished_at <= until)
        _reshelve(field, anchors)


def _step_after(start: datetime | None, size: int) -> datetime | None:
    """The earliest moment by which so many mails of one status had finished."""
    times = select(_N.finished_at).where(FINISHED, *([_N.finished_at > start] if start else []))
    times = times.order_by(_N.finished_at).offset(size - 1).limit(1)
    ends = select(*(times.where(_N.status == status).scalar_subquery() for status in FINISHED_STATUSES))
    return min(filter(None, db.session.execute(ends).one()), default=None)


def _move_mark(start: datetime | None, end: datetime | None) -> bool:
    """False if another worker has moved it."""
    insert_new(CatalogueMark, [{"id": 1}], CatalogueMark.id)
    move = update(CatalogueMark).where(CatalogueMark.until == start).values(until=end).returning(CatalogueMark.id)
    return db.session.execute(move).first() is not None


def _reshelve(field: str, anchors: Collection[str]) -> None:
    """After these anchors have gained or lost a phrase."""
    if anchors and field in ANCHORS:
        near = among(Phrase.anchor, shelves.clear(field, anchors))
        shelves.put(field, db.session.execute(select(Phrase.anchor, Phrase.text).where(Phrase.field == field, near)))


def _add(field: str, *conditions: ColumnElement[bool]) -> Sequence[AnyRow]:
    """Gives the anchor and `first_at` of each phrase of that mail."""
    whole = _text(field)
    text = case((func.length(whole) > 600, TOO_LONG), else_=whole)
    kind = literal("") if field == "to" else _N.kind
    read = select(_anchor(field).label("anchor"), text.label("text"), kind.label("kind"), _N.id, _N.finished_at)
    mail = read.where(*conditions, *([lateness.is_late()] if field == "late" else [])).subquery().c
    ends = [extreme(column) for column in (mail.id, mail.finished_at) for extreme in (func.min, func.max)]
    rows = select(literal(field), mail.anchor, mail.text, mail.kind, *ends).group_by(mail.anchor, mail.text, mail.kind)
    statement = upsert(Phrase).from_select(Phrase.__table__.c.keys(), rows)
    least, most = (func.min, func.max) if db.engine.name == "sqlite" else (func.least, func.greatest)
    wider = {"first_id": least, "last_id": most, "first_at": least, "last_at": most}
    values = {name: choose(Phrase.__table__.c[name], statement.excluded[name]) for name, choose in wider.items()}
    statement = statement.on_conflict_do_update(index_elements=["field", "anchor", "text", "kind"], set_=values)
    return db.session.execute(statement.returning(Phrase.anchor, Phrase.first_at)).all()
