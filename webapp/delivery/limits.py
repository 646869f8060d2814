"""An account's limits for each minute and day, and the room in them that is kept for immediate mail."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, func, select, true

from webapp.db import db
from webapp.outbox.models import Attempt, Notification, Priority, Status

_N = Notification.__table__.c
IMMEDIATE_WITHIN = timedelta(minutes=10)  # Under a limit, only mail that expires sooner goes before immediate mail.
_HELD_FOR = timedelta(minutes=2)  # What a stalled worker holds must not use up the limit for as long as it stalls.


class Limit(NamedTuple):
    period: str
    most: int
    left: int
    left_soon: int  # With the attempts that are about to stop counting.
    frees_at: datetime  # When either of the two next grows.

    def left_for(self, priority: int) -> int:
        """Immediate mail leaves half of the kept room, so that a flood of it does not hold up a password reset."""
        kept = kept_for_immediate(self.period, self.most)
        leaves = 0 if priority == Priority.AWAITED else kept // 2 if priority == Priority.IMMEDIATE else kept
        return min(self.left, self.left_soon - leaves)

    @property
    def is_reached(self) -> bool:
        return self.left_for(Priority.SCHEDULED) <= 0


def kept_for_immediate(period: str, most: int) -> int:
    """Other mail leaves this much of a limit unused. A minute's room is given up in time, so it costs no speed."""
    return min(most - 1, max(1, most // (10 if period == "minute" else 50)))


def counted(period: str) -> ColumnElement[bool]:
    """Of attempts. Probing an account that is blocked must not use up the day on which the block ends."""
    return ~Attempt.given_back if period == "day" else true()


def measure(account: str, period: str, most: int, span: timedelta, now: datetime) -> Limit:
    """Exact only while the account's row is locked."""
    start = now - span
    # A tenth of a minute's limit that frees within a tenth of the minute is as good as kept.
    soon = span * kept_for_immediate(period, most) / most if period == "minute" else timedelta()
    staying = case((Attempt.at > start + soon, Attempt.at))
    made = select(func.count(), func.min(Attempt.at), func.count(staying), func.min(staying))
    held = select(func.count()).where(_N.status == Status.PROCESSING, _N.account == account)
    # One statement, so that no mail is missed on its way from held to attempted.
    both = made.add_columns(held.where(_N.claimed_at > start - _HELD_FOR).scalar_subquery())
    query = both.where(Attempt.at > start, Attempt.account == account, counted(period))
    attempts, oldest, stay, oldest_staying, holding = db.session.execute(query).one()
    frees_at = min((oldest or now) + span, (oldest_staying or now) + span - soon)
    return Limit(period, most, most - attempts - holding, most - stay - holding, frees_at)
