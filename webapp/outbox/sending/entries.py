"""Writing down endings. Every write names its claim, so a worker that has lost one changes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Text, bindparam, delete, select, tuple_, update

from webapp.db import db
from webapp.db.bulk import among_parameter, as_parameter, insert_many
from webapp.outbox import bcc, drafts, gate, notes, replies, states, suppressions
from webapp.outbox.kinds import KINDS, NotificationRow, Stop, standard_policy
from webapp.outbox.models import Attempt, Notification, Outcome, Priority, StoredMessage
from webapp.outbox.sending.parcels import Ending, Parcel
from webapp.transports.base import Cause, Disposition, Result

_N = Notification.__table__.c
_WRITE = (
    update(_N.id.table)
    .where(among_parameter(_N.id, bindparam("ids", type_=Text)), _N.claim == bindparam("held"))
    .returning(_N.id)
)
TWO_COPIES = "An earlier attempt was unconfirmed, so two copies may have arrived. Both have the same Message-ID."


def record(endings: Sequence[Ending], now: datetime) -> set[int]:
    """The ids of those whose endings were written."""
    written = _write((ending.parcel.mail, _columns(ending, now)) for ending in endings)
    attempts, unsent = [], []
    for ending in endings:
        mail = ending.parcel.mail
        if isinstance(ending.how, Result) and mail.id in written:
            attempts.append(_attempt(ending.parcel, ending.how, ending.at or now))
            _follow_up(ending, ending.how, now)
        elif isinstance(ending.how, Result):
            _note_late(mail, ending.how, now)
        elif ending.parcel.data and mail.id in written:
            unsent.append((mail.id, mail.claim))
    insert_many(Attempt, attempts)
    if unsent:
        stored = tuple_(StoredMessage.notification_id, StoredMessage.claim)
        db.session.execute(delete(StoredMessage).where(stored.in_(unsent)))
    drafts.add(_copies(endings, written), Priority.FAN_OUT)
    return written


def _write(changes: Iterable[tuple[NotificationRow, states.Columns]]) -> set[int]:
    """Mail that ends alike, as most does, shares one statement."""
    groups = defaultdict(list)
    for mail, columns in changes:
        groups[mail.claim, tuple(columns.items())].append(mail.id)
    written: set[int] = set()
    for (claim, values), ids in groups.items():
        parameters = dict(values, ids=as_parameter(ids), held=claim)
        written.update(db.session.connection().scalars(_WRITE, parameters).all())
    return written


def _columns(ending: Ending, now: datetime) -> states.Columns:
    mail = ending.parcel.mail
    if isinstance(ending.how, Stop):
        return states.stopped(ending.how, now)
    if ending.how is None:
        return states.released(mail)
    policy = KINDS[mail.kind].policy if mail.kind in KINDS else standard_policy
    return states.attempted(mail, ending.how, policy(ending.parcel.site.settings), now, pauses=ending.pauses)


def _attempt(parcel: Parcel, result: Result, at: datetime) -> dict[str, Any]:
    mail, server = parcel.mail, parcel.site.config.mail_server
    by_itself = "immediate" if mail.priority in (Priority.IMMEDIATE, Priority.FAN_OUT) else "schedule"
    return {
        "notification_id": mail.id,
        "claim": mail.claim,
        "at": at,
        "trigger": mail.requested_by or parcel.tally.started_by or by_itself,
        "server": server.label if server else "",
        "to_address": parcel.address if parcel.data else None,
        "outcome": states.outcome(result.disposition),
        "cause": result.cause,
        "detail": result.detail.replace("\0", " "),
        "duration_ms": round(result.seconds * 1000),
        "template": parcel.template,
    }


def _follow_up(ending: Ending, result: Result, now: datetime) -> None:
    parcel, mail = ending.parcel, ending.parcel.mail
    if ending.pauses:
        gate.pause(result if ending.connecting else result._replace(detail=_for_anyone(result, mail)), now)
    elif parcel.is_probe:
        gate.resume()
    if result.disposition == Disposition.ACCEPTED and mail.unconfirmed:
        notes.add(mail.id, "two copies", TWO_COPIES, now)
    if result.disposition == Disposition.PERMANENT and result.cause == Cause.UNKNOWN_MAILBOX and not mail.copy_of_id:
        suppressions.suppress(parcel.address, _for_anyone(result, mail), mail.id, unknown_mailbox=True)
    if result.disposition == Disposition.ACCEPTED and suppressions.may_have_passed(mail):
        suppressions.lift_unknown_mailbox(parcel.address, ending.at or now)


def _for_anyone(result: Result, mail: NotificationRow) -> str:
    return replies.for_anyone(result.detail, result.cause, mail.id, mail.permission)


def _copies(endings: Sequence[Ending], written: set[int]) -> Iterable[drafts.Draft]:
    for ending in endings:
        parcel = ending.parcel
        if (
            isinstance(ending.how, Result)
            and ending.how.disposition == Disposition.ACCEPTED
            and parcel.mail.id in written
        ):
            yield from bcc.drafts_for(parcel.mail, parcel.address, parcel.site.settings)


def _note_late(mail: NotificationRow, result: Result, now: datetime) -> None:
    """The result may no longer decide the status, but it is evidence."""
    outcome = states.outcome(result.disposition)
    same = select(Attempt.id).where(Attempt.notification_id == mail.id, Attempt.claim == mail.claim)
    # A commit whose answer was lost is repeated, and then finds its own attempt.
    if db.session.scalar(same.where(Attempt.outcome == outcome)) or not db.session.get(Notification, mail.id):
        return
    what = "accepted by the server" if outcome == Outcome.SENT else outcome
    notes.add(
        mail.id, "late result", f"A worker that no longer held this mail reported it {what}: {result.detail}", now
    )
