"""Taking due notifications, so that no other worker has them."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, and_, func, select, text, update

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.mail.mime.message import wire_address
from webapp.outbox import message_ids, states
from webapp.outbox.kinds import KINDS, NotificationRow
from webapp.outbox.models import Notification, Priority, Status
from webapp.settings import Settings, Site

_N = Notification.__table__.c
ROW_COLUMNS = [_N[name] for name in NotificationRow._fields]
_KEEP_TO_INDEX_ORDER = text("SET LOCAL enable_bitmapscan = off")
_IN_TURN = (_N.priority, _N.next_attempt_at, _N.id)
# A probe prefers mail that has not failed, then takes turns, so one that is always refused cannot hold the rest.
_FOR_PROBE = (_N.requested_by.is_(None), _N.cause.is_not(None), _N.next_attempt_at, _N.id)


@dataclass
class Cap:
    """What is left of one retry policy's batch."""

    kinds: frozenset[str]
    priorities: frozenset[int]
    left: int


@dataclass
class Selection:
    """Which due mail to take: that of these priorities, then that with these ids."""

    priorities: Sequence[Priority]
    ids: Sequence[int] = ()
    caps: Sequence[Cap] = field(default_factory=tuple)
    only_copies: bool = False
    later_caps: list[Sequence[Cap]] = field(default_factory=list)  # Of the runs that follow if this one fills.
    _run: int = 0

    @property
    def filled(self) -> bool:
        return any(cap.left <= 0 for cap in self.caps)

    def deal(self, rows: Sequence[AnyRow]) -> dict[int, int]:
        """For the id of each candidate that fits a batch, which of the runs takes it."""
        runs = {}
        for row_id, kind, priority, copy_of_id in rows:
            cap = None if copy_of_id else self._cap_for(kind, priority)
            if cap is None or cap.left > 0:
                runs[row_id] = self._run
            if cap:
                cap.left -= 1
            if cap and cap.left == 0 and self.later_caps:
                self.caps, self._run = self.later_caps.pop(), self._run + 1
        return runs

    def _cap_for(self, kind: str, priority: int) -> Cap | None:
        for cap in self.caps:
            if kind in cap.kinds and priority in cap.priorities:
                return cap
        return None


def batch_caps(settings: Settings) -> list[Cap]:
    kinds = defaultdict(set)
    for kind in KINDS.values():
        kinds[kind.policy].add(kind.name)
    rules = [(policy(settings), names) for policy, names in kinds.items()]
    return [
        Cap(frozenset(names), frozenset(Priority if rule.batch_limits_first_attempts else [Priority.RETRY]), rule.batch)
        for rule, names in rules
    ]


def has_fallen_due(now: datetime, priorities: Sequence[Priority] = tuple(Priority)) -> ColumnElement[bool]:
    """Naming the priorities, even all of them, lets the index skip future mail."""
    return and_(_N.priority.in_([int(priority) for priority in priorities]), _N.next_attempt_at <= now)


def is_due(site: Site, now: datetime, priorities: Sequence[Priority] = tuple(Priority)) -> ColumnElement[bool]:
    """Due, and not held for want of the site's address."""
    due = has_fallen_due(now, priorities)
    return due if site.url else and_(due, ~_N.needs_link)


def link_is_awaited(now: datetime) -> bool:
    return db.session.scalar(select(_N.id).where(has_fallen_due(now), _N.needs_link).limit(1)) is not None


def count_due(now: datetime) -> int:
    return db.session.scalar(select(func.count()).where(has_fallen_due(now))) or 0


def oldest_due(now: datetime) -> datetime | None:
    """When the mail that has waited longest fell due. One index look-up for each priority."""
    firsts = (select(func.min(_N.next_attempt_at)).where(has_fallen_due(now, [one])) for one in Priority)
    moments = db.session.execute(select(*(first.scalar_subquery() for first in firsts))).one()
    return min(filter(None, moments), default=None)


def count_pending() -> int:
    waiting = select(func.count()).where(_N.next_attempt_at.is_not(None)).scalar_subquery()
    held = select(func.count()).where(_N.status == Status.PROCESSING).scalar_subquery()
    return int(db.session.scalar(select(waiting + held)) or 0)


def count_copies(settings: Settings, due_by: datetime | None = None) -> int:
    """The BCC copies among the pending, or the due. None is ever scheduled, so the reminders need not be read."""
    if not settings.bcc_emails:
        return 0
    unscheduled = [priority for priority in Priority if priority != Priority.SCHEDULED]
    waiting = and_(_N.priority.in_([int(priority) for priority in unscheduled]), _N.next_attempt_at.is_not(None))
    places = [has_fallen_due(due_by, unscheduled)] if due_by else [waiting, _N.status == Status.PROCESSING]
    return sum(db.session.scalar(select(func.count(_N.copy_of_id)).where(place)) or 0 for place in places)


def candidates(selection: Selection, most: int, site: Site, now: datetime, *, probe: bool = False) -> list[AnyRow]:
    """Lock up to `most` due rows, passing over those that another worker has locked."""
    if db.engine.name == "postgresql":
        # Its statistics never know of a backlog that has just arrived, so it would read and sort all of it each time.
        db.session.execute(_KEEP_TO_INDEX_ORDER)
    spent = [~and_(_N.kind.in_(cap.kinds), _N.priority.in_(cap.priorities)) for cap in selection.caps if cap.left <= 0]
    query = select(_N.id, _N.kind, _N.priority, _N.copy_of_id).with_for_update(skip_locked=True)
    query = query.where(*spent, *([_N.copy_of_id.is_not(None)] if selection.only_copies else []))
    if probe:
        wanted = _N.priority.in_([int(priority) for priority in selection.priorities]) | among(_N.id, selection.ids)
        return list(db.session.execute(query.where(is_due(site, now), wanted).order_by(*_FOR_PROBE).limit(most)))
    in_turn = query.where(is_due(site, now, selection.priorities)).order_by(*_IN_TURN)
    rows = list(db.session.connection().execute(in_turn.limit(most)).all())
    if selection.ids and len(rows) < most:
        others = [priority for priority in Priority if priority not in selection.priorities]
        named = query.where(among(_N.id, selection.ids), is_due(site, now, others)).order_by(_N.id)
        rows += db.session.execute(named.limit(most - len(rows)))
    return rows


def claim(ids: Collection[int], site: Site, now: datetime) -> list[NotificationRow]:
    """Make these candidates ours. Each keeps its Message-ID for all its attempts."""
    domain = wire_address(site.sender or "").rpartition("@")[2]
    message_id = message_ids.new(domain)
    values = states.claimed(secrets.randbits(63), now) | {"message_id": func.coalesce(_N.message_id, message_id)}
    # SQLite locks no row on reading it, so being due is asked again.
    statement = update(_N.id.table).where(among(_N.id, ids), _N.next_attempt_at <= now).values(values)
    rows = db.session.connection().execute(statement.returning(*ROW_COLUMNS)).all()
    claimed = {mail.id: mail for mail in map(NotificationRow._make, rows)}
    return [claimed[row_id] for row_id in ids if row_id in claimed]


def queue_due(now: datetime, most: int = 2000) -> int:
    """Show scheduled mail whose time has come as queued."""
    due = select(_N.id).where(_N.priority == Priority.SCHEDULED, _N.next_attempt_at <= now)
    due = due.where(_N.status == Status.SCHEDULED).limit(most).with_for_update(skip_locked=True)
    moved = update(_N.id.table).where(_N.id.in_(due)).values(states.fallen_due()).returning(_N.id)
    return len(db.session.execute(moved).all())
