"""The managed task and the log of its runs."""

from datetime import datetime, timedelta

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Base, BigId, db
from webapp.db.bulk import insert_new

TASK_NAME = "Process scheduled notifications"
COUNTERS = ("due", "sent", "failed", "cancelled", "recovered", "purged")


class Task(Base):
    __tablename__ = "task"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    interval_minutes: Mapped[int] = mapped_column(default=10)
    retention_checked_at: Mapped[datetime | None]
    # While the batch is a cap for each interval: when this interval began, and what each policy has used.
    window_at: Mapped[datetime | None]
    window_used: Mapped[list[int]] = mapped_column(default=list)

    @property
    def interval(self) -> timedelta:
        return timedelta(minutes=self.interval_minutes)


def the_task() -> Task:
    """Its fixed key is why it exists exactly once. It is made again if it is missing."""
    if task := db.session.get(Task, 1, populate_existing=True):
        return task
    insert_new(Task, [{"id": 1}], Task.id)
    db.session.commit()
    return db.session.get_one(Task, 1)


class Run(Base):
    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(BigId, primary_key=True)
    started_at: Mapped[datetime]
    trigger: Mapped[str]
    # The three periodic jobs of one interval share this number, and so one row.
    firing: Mapped[int | None] = mapped_column(BigInteger, unique=True)
    duration_ms: Mapped[int]
    due: Mapped[int]
    sent: Mapped[int]
    failed: Mapped[int]
    cancelled: Mapped[int]
    recovered: Mapped[int]
    purged: Mapped[int]
    skipped: Mapped[int]
    waiting: Mapped[int]
    error: Mapped[str | None]

    @property
    def summary(self) -> str:
        return ", ".join(f"{getattr(self, name)} {name}" for name in COUNTERS)
