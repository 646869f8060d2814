"""A file that a user has uploaded. It is kept in the database, since web and worker share no disk."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.accounts.models import User
from webapp.db import Base


class Stage(StrEnum):
    CHECKING = "checking"
    CHECKED = "checked"
    IMPORTING = "importing"
    IMPORTED = "imported"


class Upload(Base):
    __tablename__ = "uploads"
    __table_args__ = {"sqlite_autoincrement": True}

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    name: Mapped[str]
    created_at: Mapped[datetime]
    is_small: Mapped[bool]  # A page does the work itself.
    options: Mapped[dict[str, Any]]
    outcome: Mapped[dict[str, Any]]
    stage: Mapped[str]
    step: Mapped[int]  # Rises with each request to check or import, so that a stale or repeated one does nothing.
    tries: Mapped[int]  # How often a worker has begun this step.

    user: Mapped[User] = relationship()

    @property
    def is_busy(self) -> bool:
        return self.stage in (Stage.CHECKING, Stage.IMPORTING)


class UploadContent(Base):
    __tablename__ = "upload_contents"

    upload_id: Mapped[int] = mapped_column(ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True)
    data: Mapped[bytes]
