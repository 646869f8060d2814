"""The audit log: who changed, resent or exported what."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock
from webapp.db import Base, BigId, db


class AuditEntry(Base):
    __tablename__ = "audit_entries"

    id: Mapped[int] = mapped_column(BigId, primary_key=True)
    at: Mapped[datetime]
    actor: Mapped[str]
    action: Mapped[str] = mapped_column(index=True)
    detail: Mapped[str]
    about: Mapped[str | None] = mapped_column(index=True)  # Such as "event:4", as notifications name it.


def record(actor: str, action: str, detail: str = "", *, about: str | None = None) -> None:
    """Written in the caller's transaction, so it stands or falls with what it describes."""
    db.session.add(AuditEntry(at=clock.now(), actor=actor, action=action, detail=detail, about=about))
