"""Invitations and password resets. A link is made only as its mail is built, so the database never holds one."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta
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
_VARIABLES = {"link": "The recipient's own link to choose a password", "valid_hours": "How long the link works"}


def draft(user: User) -> Draft:
    kind = RESET if user.password_hash else INVITATION
    payload = {"user": user.id, "state": _mark(user), "once": secrets.token_hex(8)}
    return Draft(kind.name, None, f"user:{user.id}", payload, user.name, user.email, kind.label, needs_link=True)


def user_for(token: str) -> User | None:
    """Choosing a password renews the session key, which is what makes a link work once."""
    claimed = token.partition(".")[0]
    user = db.session.get(User, int(claimed)) if claimed.isdecimal() and len(claimed) < 10 else None
    if user and user.active and tokens.is_valid(token, _state(user), timedelta(hours=_valid_hours(user))):
        return user
    return None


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
    if mail.kind == RESET.name and clock.now() - mail.created_at > timedelta(days=1):
        return Stop("The reset was asked for more than a day ago.")
    link = PersonalLink("/password/", tokens.issue(str(user.id), _state(user)))
    return Content(user.name, user.email, {"valid_hours": _valid_hours(user)}, user.language, links={"link": link})


INVITATION = declare(Kind("user.invitation", "Invitation", _review, {None: _VARIABLES}, awaited=True))
RESET = declare(
    Kind("user.password_reset", "Password reset", _review, {None: _VARIABLES}, ignores_suppression=True, awaited=True)
)
