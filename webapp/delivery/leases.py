"""Sharing an account's connections among workers. Each open one holds a lease, which lapses if its worker dies."""

import secrets
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Base, db
from webapp.delivery.heartbeats import shared_time
from webapp.outbox import pauses
from webapp.outbox.models import Attempt, Outcome
from webapp.transports.accounts import Account

RENEW_SECONDS = 2
LIFE = timedelta(seconds=8)


class Lease(Base):
    __tablename__ = "connection_leases"

    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]  # By `shared_time`.
    held_by: Mapped[str | None]
    account: Mapped[str] = mapped_column(server_default="default")


def acquire(account: Account, wanted: int, holder: str) -> list[str]:
    """Joins the caller's transaction."""
    # Asked first without the lock, or workers that have all they can get would take turns at every claim.
    if wanted <= 0 or _held(account.name) >= account.connections:
        return []
    pauses.lock(account.name)
    ids = [secrets.token_hex(8) for _ in range(min(wanted, account.connections - _held(account.name)))]
    if ids:
        alike = {"account": account.name, "expires_at": shared_time(LIFE), "held_by": holder}
        db.session.execute(insert(Lease).values([{"id": lease, **alike} for lease in ids]))
    return ids


def renew(ids: Collection[str]) -> None:
    db.session.execute(update(Lease).where(Lease.id.in_(ids)).values(expires_at=shared_time(LIFE)))
    db.session.commit()


def release(lease: str) -> None:
    db.session.execute(delete(Lease).where(Lease.id == lease))
    db.session.commit()


def forget(holders: Collection[str]) -> None:
    """Theirs, and any that lapsed long ago."""
    gone = Lease.held_by.in_(holders) | (Lease.expires_at < shared_time(timedelta(hours=-1)))
    db.session.execute(delete(Lease).where(gone), execution_options={"synchronize_session": False})


def others_are_sending(account: str, own: Collection[str], accepted_since: datetime | None) -> bool:
    """Another worker has a connection. With a time, the account must also have had mail accepted since."""
    theirs = select(Lease.id).where(Lease.account == account, Lease.expires_at > shared_time(), Lease.id.not_in(own))
    if accepted_since:
        accepted = (Attempt.at > accepted_since, Attempt.account == account, Attempt.outcome == Outcome.SENT)
        theirs = theirs.where(select(Attempt.id).where(*accepted).exists())
    return db.session.scalar(theirs.limit(1)) is not None


def _held(account: str) -> int:
    return (
        db.session.scalar(select(func.count()).where(Lease.account == account, Lease.expires_at > shared_time())) or 0
    )
