"""What attendees were told.

The first release kept an event's earlier details only in the payloads of its change mail, and did not record which
revision a mail was written from. Both are worked out here from that mail and from the times of the attempts.
"""

from bisect import bisect_right
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _table(name: str, *plain: str, **typed: Any) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain), *(sa.column(key, kind) for key, kind in typed.items()))


_EVENTS = _table("events", "id", "revision", "announced", "join_link", revised_at=sa.DateTime, over_at=sa.DateTime)
_REGISTRATIONS = _table(
    "registrations",
    *("event_id", "person_id", "status", "announced", "booked_revision", "told_revision", "news_revision"),
    created_at=sa.DateTime,
    changed_at=sa.DateTime,
)
_MESSAGES = _table("event_messages", "event_id", "send_at", "created_at", after_end=sa.Boolean)
_MAIL = _table("notifications", "id", "kind", "topic", "recipient", payload=sa.JSON, created_at=sa.DateTime)
_ATTEMPTS = _table("attempts", "notification_id", "claim", at=sa.DateTime)
_CHORES = _table("chores", "name", arguments=sa.JSON)


def upgrade() -> None:
    op.add_column("registrations", sa.Column("booked_revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("registrations", sa.Column("told_revision", sa.Integer))
    op.add_column("registrations", sa.Column("news_revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("registrations", sa.Column("own_uid", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("registrations", sa.Column("was", sa.Text))
    op.add_column("registrations", sa.Column("owed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("events", sa.Column("shared_revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("event_messages", sa.Column("after_end", sa.Boolean, nullable=False, server_default=sa.false()))
    revisions = _create_for_events(
        "event_revisions",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("starts_at", sa.DateTime),
        sa.Column("ends_at", sa.DateTime),
        sa.Column("zone", sa.Text, nullable=False),
        sa.Column("all_day", sa.Boolean, nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("venue_key", sa.Text),
        sa.Column("join_link", sa.Text),
        sa.Column("cancelled", sa.Boolean, nullable=False),
    )
    claimed = _create_for_events(
        "claimed_revisions",
        sa.Column("claim", sa.BigInteger, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
    )
    connection = op.get_bind()
    waiting = defaultdict(list)
    for arguments in connection.scalars(sa.select(_CHORES.c.arguments).where(_CHORES.c.name == "announce a change")):
        _, event_id, _, payload = arguments["news"]
        waiting[event_id].append(payload)
    for event in connection.execute(sa.select(_EVENTS).where(_EVENTS.c.revision > 0)).all():
        changes = _announced_changes(event, waiting[event.id])
        op.bulk_insert(revisions, [_replaced_details(event, payload) for _, payload in changes])
        _date_mail_and_bookings(event, changes, claimed)
    _mark_purged_confirmations()
    over_at = sa.select(_EVENTS.c.over_at).where(_EVENTS.c.id == _MESSAGES.c.event_id).scalar_subquery()
    goes_at = sa.func.coalesce(_MESSAGES.c.send_at, _MESSAGES.c.created_at)
    op.execute(sa.update(_MESSAGES).where(over_at <= goes_at).values(after_end=True))


def _create_for_events(name: str, key: sa.Column[Any], *columns: sa.Column[Any]) -> sa.Table:
    return op.create_table(
        name,
        sa.Column("event_id", sa.Integer, nullable=False),
        key,
        *columns,
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], name=f"fk_{name}_event_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("event_id", key.name, name=f"pk_{name}"),
    )


def _announced_changes(event: Any, waiting: list[dict[str, Any]]) -> list[tuple[datetime, dict[str, Any]]]:
    """The time and payload of each change whose mail is still stored, or waits for a worker. Oldest first."""
    news = (_MAIL.c.topic == f"event:{event.id}", _MAIL.c.kind.in_(["event.changed", "event.cancelled"]))
    mail = sa.select(_MAIL.c.id, _MAIL.c.payload["revision"].as_integer().label("number")).where(*news).subquery()
    firsts = sa.select(sa.func.min(mail.c.id)).group_by(mail.c.number)
    rows = op.get_bind().execute(sa.select(_MAIL.c.created_at, _MAIL.c.payload).where(_MAIL.c.id.in_(firsts)))
    found = {payload["revision"]: (event.revised_at, payload) for payload in waiting}
    found |= {payload["revision"]: (min(at, event.revised_at), payload) for at, payload in rows}
    return [found[number] for number in sorted(found)]


def _replaced_details(event: Any, payload: dict[str, Any]) -> dict[str, Any]:
    start, end = (
        text and datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)
        for text in (payload["start"], payload["end"])
    )
    return {
        "event_id": event.id,
        "number": payload["revision"] - 1,
        "starts_at": start,
        "ends_at": end,
        "zone": payload["zone"],
        "all_day": payload["all_day"],
        "place": payload["venue"],
        "join_link": event.join_link,  # Earlier links were not kept.
        "cancelled": payload["reinstated"],
    }


def _date_mail_and_bookings(event: Any, changes: list[tuple[datetime, dict[str, Any]]], claimed: sa.Table) -> None:
    """Give each attempt and booking the revision that the next known change replaced.

    Changes that were not announced left no time, except the last, so before that one the last announced revision holds.
    """
    moments = [*(at for at, _ in changes), event.revised_at]
    numbers = [*(payload["revision"] - 1 for _, payload in changes), event.announced, event.revision]
    connection, about = op.get_bind(), _MAIL.c.topic == f"event:{event.id}"
    attempts = sa.select(_ATTEMPTS.c.claim, sa.func.min(_ATTEMPTS.c.at)).group_by(_ATTEMPTS.c.claim)
    attempts = attempts.join_from(_ATTEMPTS, _MAIL, _MAIL.c.id == _ATTEMPTS.c.notification_id).where(about)
    rows = [
        {"event_id": event.id, "claim": claim, "number": number}
        for claim, at in connection.execute(attempts).all()
        if (number := numbers[bisect_right(moments, at)])
    ]
    op.bulk_insert(claimed, rows)
    row = _REGISTRATIONS.c
    theirs = sa.update(_REGISTRATIONS).where(row.event_id == event.id)
    booked = sa.case(*zip((row.created_at < at for at in moments), numbers, strict=False), else_=event.revision)
    op.execute(theirs.values(booked_revision=booked))
    in_audience = (row.status != "cancelled", row.changed_at < event.revised_at)
    op.execute(theirs.where(*in_audience).values(news_revision=event.announced))


def _mark_purged_confirmations() -> None:
    """A booking that was announced, and whose mail retention has removed, is taken to have been told."""
    row = _REGISTRATIONS.c
    has_mail = sa.exists().where(
        _MAIL.c.recipient == sa.literal("person:") + sa.cast(row.person_id, sa.Text),
        # `concat` keeps the database off the index of topics, which for a large event is far the longer way.
        _MAIL.c.topic.concat("") == sa.literal("event:") + sa.cast(row.event_id, sa.Text),
        _MAIL.c.kind.startswith("registration."),
    )
    op.execute(sa.update(_REGISTRATIONS).where(row.announced > 0, ~has_mail).values(told_revision=row.booked_revision))
