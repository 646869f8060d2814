"""Pausing a mail account after a fault of its own, and pausing all of them after a restore."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import audit, clock
from webapp.db import AnyRow, Base, db
from webapp.db.bulk import upsert
from webapp.outbox import due
from webapp.transports.base import Cause, Result

EVERYTHING = "*"  # In place of an account's name. Only a person ends this pause.
_PROBE_SECONDS = (15, 30, 60, 120, 300)
# A run of refusals may yet prove to be no fault of the account, so for a quarter of an hour it is probed more often.
_PROBE_SECONDS_AFTER_A_RUN = (15, 15, *[30] * 30, 300)
_NOT_PAUSED = {"paused_at": None, "probe_at": None, "cause": None, "detail": None, "probes": 0}


class AccountState(Base):
    """What all workers must agree on about one account. The row is made when it is first needed."""

    __tablename__ = "account_states"

    account: Mapped[str] = mapped_column(primary_key=True)
    paused_at: Mapped[datetime | None]
    cause: Mapped[str | None]
    detail: Mapped[str | None]
    probe_at: Mapped[datetime | None]
    probes: Mapped[int] = mapped_column(default=0)
    # When it last accepted a mail straight after refusing another, and the signatures of those refusals.
    sound_at: Mapped[datetime | None]
    sound_despite: Mapped[list[str] | None]


_A = AccountState
_READ = select(_A.__table__).where(_A.paused_at.is_not(None)).order_by(_A.account)


def current() -> dict[str, AnyRow]:
    """Each pause by its account."""
    return {row.account: row for row in db.session.connection().execute(_READ)}


def lock(account: str) -> None:
    """Hold the account's row until the transaction ends."""
    _write(account, account=account)


def pause(account: str, fault: Result, now: datetime, *, probed: bool = False) -> None:
    """A probe that fails starts the next wait anew, since it may itself have taken longer than that."""
    _write(account, cause=fault.cause or Cause.UNREACHABLE, detail=fault.detail)
    if not (paused := current().get(account)) or probed:
        since, probes = (paused.paused_at, paused.probes) if paused else (now, 0)
        _write(account, paused_at=since, probe_at=now + _wait_after(probes, fault.cause))
    due.note(now)  # For its fallback, and to schedule the probe.


def pause_everything(cause: str, detail: str, now: datetime) -> None:
    _write(EVERYTHING, paused_at=now, cause=cause, detail=detail)


def resume(account: str, *conditions: ColumnElement[bool]) -> None:
    db.session.execute(update(_A).where(_A.account == account, *conditions).values(_NOT_PAUSED))
    due.note(clock.now())


def note_sound(account: str, despite: Collection[str], now: datetime) -> None:
    _write(account, sound_at=now, sound_despite=sorted(despite))


def resume_by_hand(by: str, only: str | None = None) -> bool:
    """End every pause, or only this account's, and commit. False if there was none."""
    ended = [paused for account, paused in current().items() if only in (None, account)]
    for paused in ended:
        resume(paused.account)
        what = "It" if paused.account == EVERYTHING else f"The account {paused.account}"
        audit.record(by, "sending resumed", f"{what} was paused ({paused.cause}): {paused.detail}")
    db.session.commit()
    return bool(ended)


def probe_soon(now: datetime) -> None:
    """A person has asked for mail to go, and may just have mended the fault."""
    db.session.execute(update(_A).where(_A.probe_at > now).values(probe_at=now))


def take_probe(paused: AnyRow, now: datetime) -> bool:
    """Become the one worker that probes this time."""
    turn = update(_A).where(_A.account == paused.account, _A.probe_at == paused.probe_at).returning(_A.account)
    taken = turn.values(probe_at=now + _wait_after(paused.probes + 1, paused.cause), probes=_A.probes + 1)
    return db.session.execute(taken).first() is not None


def earliest_probe(paused: AnyRow) -> tuple[datetime, datetime]:
    """When it was last probed or else paused, and the soonest that it may be probed again."""
    last = paused.probe_at - _wait_after(paused.probes, paused.cause)
    return last, last + _wait_after(0, paused.cause) if paused.probes else last


def _wait_after(probes: int, cause: str | None) -> timedelta:
    waits = _PROBE_SECONDS_AFTER_A_RUN if cause == Cause.BLOCKED else _PROBE_SECONDS
    return timedelta(seconds=waits[min(probes, len(waits) - 1)])


def _write(account: str, /, **values: object) -> None:
    insert = upsert(_A).values({"account": account, **values})
    db.session.execute(insert.on_conflict_do_update(index_elements=["account"], set_=values))
