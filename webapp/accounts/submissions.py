"""What is remembered of a form that was sent: the answer that it got, or what was typed when it could not be saved.

Each row is found and encrypted by a secret that only the sender's browser can supply. The database alone therefore
gives away no typed text, no new API token and no session.
"""

import hmac
from base64 import urlsafe_b64encode
from datetime import datetime, timedelta

from cryptography.fernet import Fernet
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock, config
from webapp.db import Base, db
from webapp.db.bulk import upsert

LIFETIME = timedelta(days=1)
_UNANSWERED = timedelta(minutes=3)  # After this, the request that claimed a row is taken to have died.


class SubmissionRow(Base):
    __tablename__ = "submissions"

    key: Mapped[bytes] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime] = mapped_column(index=True)
    content: Mapped[bytes | None]  # None while the request that claimed the row is under way.


class Submission:
    """Each method that writes also commits, so that a request in another process sees it at once."""

    def __init__(self, secret: str) -> None:
        site_secret = config.current().secret_key.encode()
        derived = hmac.digest(site_secret, f"submission {secret}".encode(), "sha512")
        self._key, self._cipher = derived[:32], Fernet(urlsafe_b64encode(derived[32:]))

    def claim(self) -> bool:
        """False if another request has claimed it."""
        now = clock.now()
        db.session.execute(delete(SubmissionRow).where(SubmissionRow.expires_at <= now))
        db.session.commit()
        first = upsert(SubmissionRow).values(key=self._key, expires_at=now + _UNANSWERED).on_conflict_do_nothing()
        claimed = db.session.scalar(first.returning(SubmissionRow.key))
        db.session.commit()
        return claimed is not None

    def store(self, content: str) -> None:
        encrypted = self._cipher.encrypt(content.encode())
        answered = {"content": encrypted, "expires_at": clock.now() + LIFETIME}
        db.session.execute(update(SubmissionRow).where(SubmissionRow.key == self._key).values(answered))
        db.session.commit()

    def release(self) -> None:
        db.session.execute(delete(SubmissionRow).where(SubmissionRow.key == self._key))
        db.session.commit()

    def read(self) -> str | None:
        """None if it is not claimed, and empty while nothing is stored."""
        live = (SubmissionRow.key == self._key, SubmissionRow.expires_at > clock.now())
        if not (row := db.session.execute(select(SubmissionRow.content).where(*live)).first()):
            return None
        return self._cipher.decrypt(row.content).decode() if row.content else ""


def erase_contents() -> None:
    """For an erasure, which cannot tell whom a row mentions. Joins the caller's transaction."""
    db.session.execute(delete(SubmissionRow).where(SubmissionRow.content.is_not(None)))
