"""Invitations and password resets. A link is made only as its mail is built, so the database never holds one."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import select

from webapp import clock
from webapp.accounts import tokens
from webapp.accounts.models import User
from webapp.db import db
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Content, Kind, NotificationRow, PersonalLink, Stop, declare
from webapp.settings import Site

INVITATION_HOURS, RESET_HOURS = 72, 2
_RESET_LAPSES = timedelta(days=1)
_VARIABLES = {"link": "The recipient's own link to choose a password", "valid_hours": "How long the link works"}


def draft(user: User) -> Draft:
    kind = RESET if user.password_hash else INVITATION
    payload = {"user": user.id, "state": _mark(user), "once": secrets.token_hex(8)}
    to, expires_at = (user.name, user.email), _expiry(kind.name, clock.now())
    return Draft(kind.name, None, f"user:{user.id}", payload, *to, kind.label, expires_at=expires_at, needs_link=True)


def user_for(token: str) -> User | None:
    """Choosing a password renews the session key, which is what makes a link work once."""
    claimed = token.partition(".")[0]
    user = db.session.get(User, int(claimed)) if claimed.isdecimal() and len(claimed) < 10 else None
    if user and user.active and tokens.is_valid(token, _state(user), timedelta(hours=_valid_hours(user))):
        return user
    return None


def _expiry(kind: str, asked_at: datetime) -> datetime | None:
    """A link's own hours begin when its mail is written, so an invitation can wait."""
    return asked_at + _RESET_LAPSES if kind == RESET.name else None


def _valid_hours(user: User) -> int:
    return RESET_HOURS if user.password_hash else INVITATION_HOURS


def _state(user: User) -> str:
    return f"password {user.session_key}"


def _mark(user: User) -> str:
    return hashlib.sha256(_state(user).encode()).hexdigest()[:12]


def _review(mails: Sequence[NotificationRow], _site: Site) -> Check:
    users = db.session.scalars(select(User).where(User.id.in_({mail.payload["user"] for mail in mails})))
    return partial(_check, {user.id: user for user in users})


def _check(users: dict[int, User], mail: NotificationRow) -> Content | Stop:
    user = users.get(mail.payload["user"])
    if not (user and user.active):
        return Stop("The user is no longer active.")
    if mail.payload["state"] != _mark(user):
        return Stop("The user's password, address or sessions have changed since the link was asked for.")
    if (expires_at := _expiry(mail.kind, mail.created_at)) and expires_at <= clock.now():
        return Stop("The reset was asked for more than a day ago.")
    link = PersonalLink("/password/", tokens.issue(str(user.id), _state(user)))
    values = {"valid_hours": _valid_hours(user)}
    return Content(user.name, user.email, values, user.language, links={"link": link}, expires_at=expires_at)


INVITATION = declare(Kind("user.invitation", "Invitation", _review, {None: _VARIABLES}, awaited=True))
RESET = declare(
    Kind("user.password_reset", "Password reset", _review, {None: _VARIABLES}, ignores_suppression=True, awaited=True)
)
