"""Settling the mail that is in processing although no process is working on it."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, false, func, or_, select

from webapp.db import AnyRow, db
from webapp.delivery import leases, recorder
from webapp.delivery.claims import Batch
from webapp.delivery.heartbeats import Liveness, Process
from webapp.delivery.messages import OutgoingMessage
from webapp.outbox.kinds import ROW_COLUMNS, NotificationRow
from webapp.outbox.models import Notification, Status, StoredMessage, add_note
from webapp.settings import Site
from webapp.transports.accounts import DEFAULT
from webapp.transports.base import Cause, Disposition, Result

_N = Notification
_ON_THE_WIRE = Result(
    Disposition.UNCONFIRMED, "The worker stopped while this mail was on the wire; the reply is unknown.", Cause.NO_REPLY
)
_INTERRUPTED = "The worker stopped before this mail went out. It was queued again, with no attempt used."
_HELD = _N.status == Status.PROCESSING


def oldest_claims() -> dict[str | None, datetime]:
    """For each process that holds mail, when it claimed the oldest, by its own clock."""
    query = select(_N.held_by, func.min(_N.claimed_at)).where(_HELD).group_by(_N.held_by)
    return {holder: at for holder, at in db.session.execute(query) if at}


def recover(processes: Sequence[Process], site: Site, now: datetime) -> int:
    """All that the dead hold, and what anyone has held for `recovery_minutes`. Commits."""
    dead = [process.name for process in processes if process.liveness == Liveness.DEAD]
    time_of: dict[str | None, datetime] = {process.name: process.own_time for process in processes}
    left_behind: list[ColumnElement[bool]] = []
    for holder, oldest in oldest_claims().items():
        too_old = time_of.get(holder, now) - timedelta(minutes=site.settings.recovery_minutes)
        if holder in dead:
            left_behind.append(_N.held_by == holder)
        elif oldest <= too_old:
            left_behind.append(and_(_N.held_by == holder, _N.claimed_at <= too_old))
    return _settle(or_(false(), *left_behind), dead, site, now) if dead or left_behind else 0


def recover_claims(numbers: Collection[int], site: Site, now: datetime) -> int:
    """For claims whose commit got no answer. If they were made, their own process does not know which mail it has."""
    return _settle(_N.claim.in_(numbers), (), site, now)


def _settle(which: ColumnElement[bool], dead: Collection[str], site: Site, now: datetime) -> int:
    query = select(*ROW_COLUMNS, _N.account, _N.handed_over_at, _N.reply).where(_HELD, which)
    # On SQLite this write is what keeps a late worker from marking a row between our reading and settling it.
    leases.forget(dead)
    messages = [_as_marked(row, site) for row in db.session.execute(query.with_for_update(skip_locked=True)).all()]
    recovered = recorder.record(messages, now)
    for message in messages:
        if message.outcome is None and message.mail.id in recovered:
            add_note(message.mail.id, "interrupted", _INTERRUPTED, now)
    db.session.commit()
    return len(recovered)


def _as_marked(row: AnyRow, site: Site) -> OutgoingMessage:
    """With a reply it was accepted, with only a mark it may have been, and with neither it never left."""
    mail = NotificationRow(*row[: len(ROW_COLUMNS)])
    message = OutgoingMessage("", "", b"", mail, site, row.account or DEFAULT, Batch(None), mail.to_address or "")
    if stored := db.session.get(StoredMessage, (mail.id, mail.claim)):
        message.data, message.template = stored.data, stored.template
    if row.handed_over_at:
        message.outcome = _ON_THE_WIRE if row.reply is None else Result(Disposition.ACCEPTED, row.reply)
        message.ended_at = row.handed_over_at
    return message
