"""The time by which a mail must have gone, and what was last seen to hold mail back."""

import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_MAIL = sa.table(
    "notifications",
    *map(sa.column, ("id", "kind", "topic", "finished_at")),
    sa.column("payload", sa.JSON),
    sa.column("created_at", sa.DateTime),
    sa.column("expires_at", sa.DateTime),
)
_EVENTS = sa.table("events", *map(sa.column, ("id", "starts_at", "over_at", "revised_at")))
_MESSAGES = sa.table("event_messages", sa.column("id"), sa.column("after_end", sa.Boolean))
_ENTRIES = sa.table("case_entries", sa.column("id"), sa.column("detail", sa.JSON))
_PENDING = _MAIL.c.finished_at.is_(None)


def upgrade() -> None:
    op.add_column("notifications", sa.Column("expires_at", sa.DateTime(), nullable=True))
    fill()
    for name, columns, condition in (
        ("expiring", ["expires_at", "next_attempt_at"], "expires_at IS NOT NULL AND next_attempt_at IS NOT NULL"),
        ("expired", ["cause", "dismissed_at", "topic"], "cause = 'expired' AND dismissed_at IS NULL"),
    ):
        where = sa.text(condition)
        op.create_index(
            f"ix_notifications_{name}", "notifications", columns, sqlite_where=where, postgresql_where=where
        )
    op.create_table(
        "seen_holds",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("account", "code", name="pk_seen_holds"),
    )


def fill() -> None:
    _fill_for_events()
    _fill_for_resets_and_cases()


def _fill_for_events() -> None:
    mail, event = _MAIL.c, _EVENTS.c
    end = sa.case((mail.kind == "event.reminder", event.starts_at), else_=event.over_at)
    its_event = event.id == sa.cast(sa.func.substr(mail.topic, len("event:") + 1), sa.Integer)
    not_moved_into_the_past = sa.or_(event.revised_at.is_(None), event.revised_at < end)
    follows_the_end = sa.exists().where(_MESSAGES.c.id == mail.payload["message"].as_integer(), _MESSAGES.c.after_end)
    these = _MAIL.update().where(_PENDING, mail.topic.startswith("event:"), ~follows_the_end)
    op.execute(these.values(expires_at=sa.select(end).where(its_event, not_moved_into_the_past).scalar_subquery()))


def _fill_for_resets_and_cases() -> None:
    connection, mail, day = op.get_bind(), _MAIL.c, timedelta(days=1)
    resets = sa.select(mail.id, mail.created_at).where(_PENDING, mail.kind == "user.password_reset")
    rows = [{"one": one, "at": created_at + day} for one, created_at in connection.execute(resets)]
    settings = json.loads(connection.scalar(sa.text("SELECT document FROM settings")) or "{}")
    zone = ZoneInfo(settings.get("timezone", "UTC"))
    detail = sa.select(_ENTRIES.c.detail).where(_ENTRIES.c.id == mail.payload["entry"].as_integer()).scalar_subquery()
    for one, entry in connection.execute(sa.select(mail.id, detail).where(_PENDING, mail.kind == "case.due")):
        if entry:
            midnight = datetime.combine(date.fromisoformat(entry["due"]) + day, time(), zone)
            rows.append({"one": one, "at": midnight.astimezone(UTC).replace(tzinfo=None)})
    if rows:
        connection.execute(
            _MAIL.update().where(mail.id == sa.bindparam("one")).values(expires_at=sa.bindparam("at")), rows
        )
