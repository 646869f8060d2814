"""Addresses that must not be written to: opt-outs, and the suppression list."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from sqlalchemy import delete, select
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, BigId, db
from webapp.db.bulk import among, insert_new
from webapp.outbox.kinds import KINDS, Kind, Mail, Stop
from webapp.outbox.models import Status


class Scope(StrEnum):
    OPT_OUT = "opted out"  # Stops the kinds that are declared optional.
    SUPPRESSED = "suppressed"  # Stops everything.


class Block(Base):
    __tablename__ = "blocks"

    key: Mapped[bytes] = mapped_column(primary_key=True)  # The address's hash, which is all that an erasure leaves.
    scope: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str | None]
    reason: Mapped[str]
    created_at: Mapped[datetime]
    notification_id: Mapped[int | None] = mapped_column(BigId)  # The mail whose refusal caused it.


def address_key(address: str) -> bytes:
    return hashlib.sha256(address.lower().encode()).digest()[:16]


def block(address: str, scope: Scope, reason: str, notification_id: int | None = None) -> None:
    row = {"key": address_key(address), "scope": scope, "address": address, "reason": reason}
    insert_new(Block, [row | {"created_at": clock.now(), "notification_id": notification_id}], Block.key)


def lift(key: bytes, scope: Scope) -> None:
    db.session.execute(delete(Block).where(Block.key == key, Block.scope == scope))


def find(addresses: Iterable[str]) -> dict[str, list[Block]]:
    """The blocks on each of these addresses that has any."""
    keys = {address: address_key(address) for address in addresses}
    by_key: dict[bytes, list[Block]] = {}
    for entry in db.session.scalars(select(Block).where(among(Block.key, keys.values()))):
        by_key.setdefault(entry.key, []).append(entry)
    return {address: by_key[key] for address, key in keys.items() if key in by_key}


def count_passing(mails: Sequence[tuple[str, str]]) -> int:
    """How many of these, each a kind and an address, no block would stop."""
    blocked = find(address for _, address in mails) if mails else {}
    return sum(not (address in blocked and stop_for(KINDS[kind], blocked[address])) for kind, address in mails)


def carry_opt_out(old: str, new: str) -> None:
    """It was the person who opted out, so it holds at their new address."""
    for entry in find([old]).get(old, []):
        if entry.scope == Scope.OPT_OUT:
            block(new, Scope.OPT_OUT, entry.reason)


def stop_for(kind: Kind, entries: Iterable[Block], mail: Mail | None = None) -> Stop | None:
    for entry in entries:
        if entry.scope == Scope.OPT_OUT and kind.optional:
            return Stop("The recipient has opted out of this kind of mail.", Status.SKIPPED, Scope.OPT_OUT)
        # Retry on the very mail that was refused is a person saying that the mailbox may exist by now.
        retried = mail is not None and mail.requested_by is not None and mail.id == entry.notification_id
        if entry.scope == Scope.SUPPRESSED and not kind.ignores_suppression and not retried:
            return Stop(f"The address is on the suppression list: {entry.reason}", Status.SKIPPED, Scope.SUPPRESSED)
    return None
