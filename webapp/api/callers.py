"""Who is calling, and how often they may."""

import math
import threading
from time import monotonic

from flask import current_app, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from webapp.accounts import api_tokens
from webapp.accounts.permissions import Actor

MOST_A_MINUTE = 20_000
_counting = threading.Lock()


def caller() -> Actor:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise _unauthorized("send a token in the header Authorization: Bearer TOKEN")
    if not (actor := api_tokens.actor_of(secret.strip())):
        raise _unauthorized("this token is unknown or has been revoked", error="invalid_token")
    _count(actor)
    return actor


def _unauthorized(message: str, **more: str) -> Unauthorized:
    return Unauthorized(message, www_authenticate=WWWAuthenticate("Bearer", {"realm": "Postbook API", **more}))


def _count(actor: Actor) -> None:
    """In this process's memory: counting in SQL would add a commit to every call."""
    now = monotonic()
    with _counting:
        minutes = current_app.extensions.setdefault("api calls", {})
        ends, used = minutes.get(actor.name, (now, 0))
        minutes[actor.name] = ends, used = (ends, used + 1) if now < ends else (now + 60, 1)
    if used > MOST_A_MINUTE:
        raise TooManyRequests(f"a token may make {MOST_A_MINUTE:,} calls a minute", retry_after=math.ceil(ends - now))
