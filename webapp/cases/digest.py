"""Gathering a user's case mail into one mail a day.

Each entry keeps its own notification, finished at once with a reason that names the digest. The digest is an ordinary
scheduled notification, and takes lines only until a worker first claims it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, exists, select, update

from webapp import clock, settings
from webapp.cases import access, rules, statuses
from webapp.cases.models import Digest, DigestLine, Entry
from webapp.db import AnyRow, db
from webapp.db.bulk import among, chunks, insert_many, update_many
from webapp.outbox import drafts, due, states, verdicts
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Stop
from webapp.outbox.models import Notification, Priority, Status
from webapp.settings import Settings

MOST_LINES = 300  # More make a second mail, so that no digest outgrows the limits of a template.
IN_DIGEST = Stop("It goes in the recipient's daily digest.", Status.SKIPPED, "in digest")
EMPTY = Stop("Nothing in the digest is still true and still for this recipient.", cause="no longer true")
_N = Notification


def collect(mails: Sequence[Draft]) -> None:
    by_recipient = defaultdict(list)
    for chunk in chunks(mails):
        drafts.add(replace(draft, stop=IN_DIGEST) for draft in chunk)
        held = select(_N.id, _N.payload, _N.recipient, _N.to_name, _N.to_address, _N.cause).order_by(_N.id)
        held = held.where(among(_N.dedup_key, [draft.key for draft in chunk]))
        for row in db.session.execute(held.where(~exists().where(DigestLine.notification_id == _N.id))):
            if row.cause == IN_DIGEST.cause:
                by_recipient[row.recipient].append(row)
    for rows in by_recipient.values():
        while rows:
            digest = _still_open(rows[0].recipient) or _begin(rows[0])
            room = MOST_LINES - digest.size
            _add_lines(digest, rows[:room])
            rows = rows[room:]


def next_time(now: datetime, chosen: Settings) -> datetime:
    today = statuses.day_of(now, chosen)
    times = (statuses.start_of(today + timedelta(days), chosen, chosen.case_digest_time) for days in range(3))
    return next(moment.astimezone(UTC) for moment in times if moment.astimezone(UTC) > now)


def leave_out(stops: dict[int, Stop]) -> None:
    """These notifications, by id, stopped being valid before their digest went."""
    if stops:
        db.session.execute(update(DigestLine).where(among(DigestLine.notification_id, stops)).values(left_out=True))
        now = clock.now()
        update_many(_N, [{"id": one, **states.stopped(stop, now)} for one, stop in stops.items()])


def waiting(*conditions: ColumnElement[bool]) -> list[tuple[int, int, int]]:
    """The lines of digests that have yet to arrive: the notification that each stands for, its entry and its user."""
    unsettled = select(_N.id).where(_N.id == Digest.notification_id, verdicts.UNSETTLED).exists()
    query = (
        select(DigestLine.notification_id, Entry.id, Digest.user_id).select_from(DigestLine).join(Digest).join(Entry)
    )
    return [(*row,) for row in db.session.execute(query.where(unsettled, ~DigestLine.left_out, *conditions))]


def withdraw(notification_ids: Collection[int], stop: Stop) -> list[int]:
    """Take these out of their digests, and give the mails of the digests that are now empty.

    One that a worker has built already is left to the worker's own check.
    """
    carried = {one: digest.id for one, digest in carriers(notification_ids).items()}
    free = select(_N.id).where(among(_N.id, set(carried.values())), _N.status != Status.PROCESSING)
    held = set(db.session.scalars(free.with_for_update(skip_locked=True)))
    leave_out({one: stop for one, digest_id in carried.items() if digest_id in held})
    has_lines = exists().where(DigestLine.digest_id == Digest.id, ~DigestLine.left_out)
    empty = select(Digest.notification_id).where(among(Digest.notification_id, held), ~has_lines)
    emptied = [one for one in db.session.scalars(empty) if one]
    drafts.withdraw(emptied, EMPTY)
    return emptied


def reschedule(chosen: Settings, now: datetime) -> None:
    """After a change of the digest's time, or of the zone that it is in."""
    ahead = (_N.priority == int(Priority.SCHEDULED), _N.next_attempt_at > now, _N.kind == rules.DIGEST)
    statement = update(_N).where(*ahead).values(states.rescheduled(due_at := next_time(now, chosen)))
    due.note(due_at)
    db.session.execute(statement, execution_options={"synchronize_session": False})


def carriers(notification_ids: Iterable[int]) -> dict[int, Notification]:
    """For each of these that a digest carries, the digest's own notification."""
    query = select(DigestLine.notification_id, _N).select_from(DigestLine).join(Digest)
    query = query.join(_N, _N.id == Digest.notification_id).where(~DigestLine.left_out)
    found = db.session.execute(query.where(among(DigestLine.notification_id, notification_ids)))
    return {carried: digest for carried, digest in found}  # noqa: C416


def carried_by(notification: Notification) -> list[Notification]:
    """The notifications that this digest carries. Empty for any other mail."""
    if notification.kind != rules.DIGEST:
        return []
    query = select(_N).join(DigestLine, DigestLine.notification_id == _N.id).where(~DigestLine.left_out)
    return list(db.session.scalars(query.where(DigestLine.digest_id == notification.payload["digest"]).order_by(_N.id)))


def _user_id(recipient: str) -> int:
    return int(recipient.partition(":")[2])


def _still_open(recipient: str) -> Digest | None:
    latest = select(Digest).where(Digest.user_id == _user_id(recipient)).order_by(Digest.id.desc()).limit(1)
    if not (digest := db.session.scalar(latest)) or digest.size >= MOST_LINES:
        return None
    # The write holds the row, so that no worker builds the mail before the new lines are committed.
    unclaimed = (_N.id == digest.notification_id, _N.message_id.is_(None), _N.finished_at.is_(None))
    hold = update(_N).where(*unclaimed).values(due_at=_N.due_at).returning(_N.id)
    return digest if db.session.scalar(hold, execution_options={"synchronize_session": False}) else None


def _begin(first: AnyRow) -> Digest:
    digest = Digest(user_id=_user_id(first.recipient), size=0)
    db.session.add(digest)
    db.session.flush()
    to, due_at = (first.to_name, first.to_address), next_time(clock.now(), settings.current())
    draft = Draft(
        rules.DIGEST, None, first.recipient, {"digest": digest.id}, *to, "Daily digest", due_at, access.PERMISSION
    )
    drafts.add([draft])
    digest.notification_id = db.session.scalar(select(_N.id).where(_N.dedup_key == draft.key))
    return digest


def _add_lines(digest: Digest, rows: Sequence[AnyRow]) -> None:
    shared = {"digest_id": digest.id, "left_out": False}
    insert_many(DigestLine, [{"notification_id": row.id, "entry_id": row.payload["entry"], **shared} for row in rows])
    reason = f"Not sent by itself: it is in the recipient's daily digest, notification {digest.notification_id}."
    update_many(_N, [{"id": row.id, "reason": reason} for row in rows])
    digest.size += len(rows)
    db.session.flush()
