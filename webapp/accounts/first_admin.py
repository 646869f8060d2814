"""The one-time link that creates the first admin, in place of a default password."""

from datetime import timedelta

from sqlalchemy import func, select

from webapp import settings
from webapp.accounts import tokens
from webapp.accounts.models import Role, User
from webapp.accounts.permissions import ADMIN
from webapp.audit import AuditEntry
from webapp.db import db

VALID_HOURS = 24
DONE = "site set up"  # The audit log's action.


def is_needed() -> bool:
    able = select(User.id).join(Role).where(Role.name == ADMIN, User.active, User.password_hash.is_not(None))
    return db.session.scalar(able.limit(1)) is None


def announcement() -> str | None:
    """What to print at a start, while no admin can sign in."""
    if not is_needed():
        return None
    url = settings.site().address
    how = "this link" if url else "this path at the site's address"
    link = f"{url or ''}/setup/{tokens.issue('admin', _state())}"
    return f"To create the first admin, open {how}. It works once, for {VALID_HOURS} hours:\n\n  {link}\n"


def admits(token: str) -> bool:
    return is_needed() and tokens.is_valid(token, _state(), timedelta(hours=VALID_HOURS))


def _state() -> str:
    """A link that was used stays dead even if the site one day has no admin again."""
    return f"first admin {db.session.scalar(select(func.count()).where(AuditEntry.action == DONE))}"
