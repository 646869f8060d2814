"""Remembering that an account has signed in with this browser. That earns a rate limit of its own, and no more."""

import hashlib
from datetime import timedelta

from flask import current_app, request
from werkzeug import Response

from webapp.accounts import tokens
from webapp.web.client import is_https

_LIFETIME = timedelta(days=365)


def remember(address: str, response: Response) -> Response:
    token = tokens.issue("known", _state(address))
    response.set_cookie(_cookie(address), token, _LIFETIME, httponly=True, secure=is_https(), samesite="Strict")
    return response


def is_known(address: str) -> bool:
    return tokens.is_valid(request.cookies.get(_cookie(address), ""), _state(address), _LIFETIME)


def _state(address: str) -> str:
    return f"known browser {address.strip().lower()}"


def _cookie(address: str) -> str:
    mark = hashlib.sha256(_state(address).encode()).hexdigest()[:6]
    return f"{current_app.config['SESSION_COOKIE_NAME']}-known-{mark}"
