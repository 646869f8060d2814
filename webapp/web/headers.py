"""Cookies and response headers that are safe by default."""

from datetime import timedelta

from flask import Flask, Response
from flask.sessions import SecureCookieSessionInterface

from webapp.web.client import is_https

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_ALWAYS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return is_https()


def install(app: Flask) -> None:
    app.config.update(
        SESSION_COOKIE_NAME="postbook",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=14),
    )
    app.session_interface = _Sessions()
    app.after_request(_add)


def _add(response: Response) -> Response:
    """A view's own choice of a header stands."""
    for name, value in _ALWAYS.items():
        response.headers.setdefault(name, value)
    if is_https():
        response.headers.setdefault("Strict-Transport-Security", "max-age=31536000")
    return response
