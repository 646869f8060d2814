"""Retrying or cancelling all that matches a filter: first a count, then the deed, on the very mail that was counted."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import and_, case, delete, exists, select
from sqlalchemy.orm import Mapped, mapped_column

from webapp import audit, clock
from webapp.accounts.permissions import Actor
from webapp.db import Base, db
from webapp.db.bulk import among, chunks
from webapp.errors import Refused
from webapp.evidence import visibility
from webapp.evidence.filters import RESENT, STATUSES, Condition
from webapp.jobs import chores, queues
from webapp.outbox import actions
from webapp.outbox.models import Attempt, Notification

_N = Notification
IN_PAGE = 500  # More are left to a worker.
_IN_A_CHORE = 10_000
VALID_FOR = timedelta(hours=1)
_CHORE = "bulk action"
APPLIES_TO = {"retry": STATUSES["failed"].condition, "cancel": STATUSES["pending"].condition}
# What a retry could deliver twice. A person decides each of these on its own page.
_RISKS = {"resent": RESENT, "unconfirmed": and_(_N.finished_at.is_not(None), _N.unconfirmed > 0)}


class Proposal(Base):
    """The mail that was counted, until its asker confirms."""

    __tablename__ = "bulk_proposals"

    token: Mapped[str] = mapped_column(primary_key=True)
    action: Mapped[str]
    actor: Mapped[str]
    described: Mapped[str]
    ids: Mapped[list[int]]
    counted_at: Mapped[datetime]


@dataclass(frozen=True)
class Counted:
    token: str
    count: int
    left_out: dict[str, int]  # By reason: restricted, resent or unconfirmed.


def propose(action: str, conditions: Sequence[Condition], described: str, actor: Actor) -> Counted:
    now, token = clock.now(), secrets.token_urlsafe(16)
    risks = [(risk, name) for name, risk in _RISKS.items() if action == "retry"]
    objection = case((~visibility.readable(actor), "restricted"), *risks)
    ids, left_out = [], dict[str, int]()
    for one, reason in db.session.connection().execute(select(_N.id, objection).where(*conditions, APPLIES_TO[action])):
        if reason:
            left_out[reason] = left_out.get(reason, 0) + 1
        else:
            ids.append(one)
    db.session.execute(delete(Proposal).where(Proposal.counted_at < now - VALID_FOR))
    if ids:
        who = actor.name
        db.session.add(Proposal(token=token, action=action, actor=who, described=described, ids=ids, counted_at=now))
    db.session.commit()
    return Counted(token, len(ids), left_out)


@dataclass(frozen=True)
class Done:
    action: str
    counted: int
    changed: int | None  # None: a worker is doing it.


def confirm(token: str, actor: Actor) -> Done:
    """Taking the proposal away is what makes a double click do it once."""
    mine = (Proposal.token == token, Proposal.actor == actor.name, Proposal.counted_at >= clock.now() - VALID_FOR)
    taken = db.session.execute(delete(Proposal).where(*mine).returning(*Proposal.__table__.c)).first()
    if not taken:
        raise Refused("this was done already, or its count is more than an hour old; nothing more was changed")
    ids, when = sorted(taken.ids), taken.counted_at.isoformat()
    audit.record(actor.name, f"bulk {taken.action}", f"{len(ids):,} notifications: {taken.described}")
    if len(ids) <= IN_PAGE:
        return Done(taken.action, len(ids), _act(taken.action, ids, actor.name, taken.counted_at))
    for chunk in chunks(ids, _IN_A_CHORE):
        chores.add(_CHORE, action=taken.action, ids=chunk, by=actor.name, counted_at=when)
    db.session.commit()
    chores.wake()
    return Done(taken.action, len(ids), None)


@chores.handler(_CHORE)
def _act_in_worker(action: str, ids: list[int], by: str, counted_at: str) -> None:
    for chunk in chunks(ids, IN_PAGE):
        _act(action, chunk, by, datetime.fromisoformat(counted_at))


def _act(action: str, ids: Sequence[int], by: str, counted_at: datetime) -> int:
    if action == "cancel":
        changed = actions.cancel_many(ids, by)
        db.session.commit()
        return len(changed)
    # Mail that has been attempted since the count has had its retry, which also makes a repeated chore harmless.
    attempted = exists().where(Attempt.notification_id == _N.id, Attempt.at > counted_at)
    safe = select(_N.id).where(among(_N.id, ids), ~attempted, *(~risk for risk in _RISKS.values()))
    changed = actions.retry_many(db.session.scalars(safe).all(), by)
    db.session.commit()
    queues.dispatch(changed, queues.BULK)
    return len(changed)
