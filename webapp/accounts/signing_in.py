"""Checking a password, within limits, and with the same work whether or not the user exists."""

import secrets
from functools import cache

from sqlalchemy import select
from werkzeug.security import check_password_hash, generate_password_hash

from webapp.accounts.models import User
from webapp.accounts.throttle import Limit
from webapp.db import db

BY_CLIENT = Limit("sign-ins by client", 50, 15)
BY_CLIENT_AND_ACCOUNT = Limit("sign-ins by client and account", 10, 15)
BY_ACCOUNT = Limit("sign-ins by account", 50, 15)
BY_KNOWN_BROWSER = Limit("sign-ins by known browser", 10, 15)


def user_at(address: str) -> User | None:
    return db.session.scalar(select(User).where(User.email == address.strip().lower()))


def authenticate(address: str, password: str, client: str, *, known_browser: bool = False) -> User | None:
    """A browser in which this account has signed in before is counted apart, so no stranger can lock it out."""
    address = address.strip().lower()
    counts: dict[Limit, tuple[str, ...]] = (
        {BY_KNOWN_BROWSER: (address,)}
        if known_browser
        else {BY_CLIENT: (client,), BY_CLIENT_AND_ACCOUNT: (client, address), BY_ACCOUNT: (address,)}
    )
    for limit, subject in counts.items():
        limit.take(*subject)
    user, decoy = user_at(address), _decoy_hash()
    if not (check_password_hash((user and user.password_hash) or decoy, password) and user and user.active):
        return None
    for limit, subject in counts.items():
        limit.give_back(*subject)
    return user


@cache
def _decoy_hash() -> str:
    return generate_password_hash(secrets.token_hex())
