"""Sharing SMTP_CONNECTIONS among workers. Each open connection holds a lease, which lapses if its worker dies."""

import secrets
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Base, db, lock_row
from webapp.db.bulk import insert_many
from webapp.outbox.gate import Gate

RENEW_SECONDS = 2
_LIFE = timedelta(seconds=8)


class Lease(Base):
    __tablename__ = "connection_leases"

    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]


def acquire(wanted: int, limit: int, now: datetime) -> list[str]:
    # Asked first without the lock, or workers that have all they can get would take turns at every batch.
    if wanted <= 0 or _held(now) >= limit:
        return []
    lock_row(Gate)
    ids = [secrets.token_hex(8) for _ in range(min(wanted, limit - _held(now)))]
    insert_many(Lease, [{"id": lease, "expires_at": now + _LIFE} for lease in ids])
    return ids


def renew(ids: Collection[str], now: datetime) -> None:
    db.session.execute(update(Lease).where(Lease.id.in_(ids)).values(expires_at=now + _LIFE))


def release(ids: Collection[str]) -> None:
    db.session.execute(delete(Lease).where(Lease.id.in_(ids)))


def forget_lapsed(now: datetime) -> None:
    db.session.execute(delete(Lease).where(Lease.expires_at < now - timedelta(hours=1)))


def others_hold_any(own: Collection[str], now: datetime) -> bool:
    return db.session.scalar(select(Lease.id).where(Lease.expires_at > now, Lease.id.not_in(own)).limit(1)) is not None


def _held(now: datetime) -> int:
    return db.session.scalar(select(func.count()).where(Lease.expires_at > now)) or 0
