"""Sharing an account's connections among workers. Each open one holds a lease, which lapses if its worker dies."""

import secrets
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, db
from webapp.db.bulk import insert_many
from webapp.outbox import pauses
from webapp.outbox.models import Attempt, Outcome
from webapp.transports.accounts import Account

RENEW_SECONDS = 2
LIFE = timedelta(seconds=8)


class Lease(Base):
    __tablename__ = "connection_leases"

    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]
    account: Mapped[str] = mapped_column(server_default="default")


def acquire(account: Account, wanted: int, now: datetime) -> list[str]:
    """Joins the caller's transaction."""
    # Asked first without the lock, or workers that have all they can get would take turns at every claim.
    if wanted <= 0 or _held(account.name, now) >= account.connections:
        return []
    pauses.lock(account.name)
    ids = [secrets.token_hex(8) for _ in range(min(wanted, account.connections - _held(account.name, now)))]
    insert_many(Lease, [{"id": lease, "account": account.name, "expires_at": now + LIFE} for lease in ids])
    return ids


def renew(ids: Collection[str]) -> None:
    db.session.execute(update(Lease).where(Lease.id.in_(ids)).values(expires_at=clock.now() + LIFE))
    db.session.commit()


def release(lease: str) -> None:
    db.session.execute(delete(Lease).where(Lease.id == lease))
    db.session.commit()


def forget_lapsed(now: datetime) -> None:
    db.session.execute(delete(Lease).where(Lease.expires_at < now - timedelta(hours=1)))


def others_are_sending(account: str, own: Collection[str], accepted_since: datetime | None) -> bool:
    """Another worker has a connection. With a time, the account must also have had mail accepted since."""
    theirs = select(Lease.id).where(Lease.account == account, Lease.expires_at > clock.now(), Lease.id.not_in(own))
    if accepted_since:
        accepted = (Attempt.at > accepted_since, Attempt.account == account, Attempt.outcome == Outcome.SENT)
        theirs = theirs.where(select(Attempt.id).where(*accepted).exists())
    return db.session.scalar(theirs.limit(1)) is not None


def _held(account: str, now: datetime) -> int:
    return db.session.scalar(select(func.count()).where(Lease.account == account, Lease.expires_at > now)) or 0
