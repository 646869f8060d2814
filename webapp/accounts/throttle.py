"""Rate limits, counted in SQL so that all processes share them."""

import hashlib
import math
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, db
from webapp.db.bulk import upsert
from webapp.errors import UserError
from webapp.words import plural


class RateCount(Base):
    __tablename__ = "rate_counts"

    key: Mapped[bytes] = mapped_column(primary_key=True)
    ends_at: Mapped[datetime] = mapped_column(index=True)
    used: Mapped[int]


class TooMany(UserError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = max(1, math.ceil(wait.total_seconds()))
        minutes = math.ceil(self.seconds / 60)
        super().__init__(f"Too many attempts. Try again in {plural(minutes, 'minute')}.")


class Limit(NamedTuple):
    """So many for each subject, in a period that begins with the first."""

    name: str
    most: int
    minutes: int

    def take(self, *subject: str) -> None:
        """Count one, or raise TooMany. It commits, so call it before the work: parallel requests then all count."""
        now = clock.now()
        db.session.execute(delete(RateCount).where(RateCount.ends_at <= now))
        db.session.commit()
        first = upsert(RateCount).values(key=self._key(subject), ends_at=now + timedelta(minutes=self.minutes), used=1)
        counting = first.on_conflict_do_update(index_elements=["key"], set_={"used": RateCount.used + 1})
        used, ends_at = db.session.execute(counting.returning(RateCount.used, RateCount.ends_at)).one()
        if used > self.most:
            db.session.rollback()
            raise TooMany(ends_at - now)
        db.session.commit()

    def give_back(self, *subject: str) -> None:
        """For a limit on failures, once the attempt has succeeded."""
        counted = update(RateCount).where(RateCount.key == self._key(subject), RateCount.used > 0)
        db.session.execute(counted.values(used=RateCount.used - 1))
        db.session.commit()

    def _key(self, subject: tuple[str, ...]) -> bytes:
        return hashlib.sha256(repr((self.name, *subject)).encode()).digest()[:16]
