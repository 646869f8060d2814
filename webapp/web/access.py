"""Who may reach a view. A view that does not say is refused."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from flask import Blueprint, Flask, abort, current_app, redirect, request, url_for
from flask_login import LoginManager, UserMixin, current_user, login_user
from werkzeug import Response

from webapp.accounts.models import User
from webapp.accounts.permissions import PERMISSIONS, Actor
from webapp.db import db

View = TypeVar("View", bound=Callable[..., Any])
_NOBODY = Actor("a visitor", frozenset())


@dataclass(frozen=True)
class Rule:
    signed_in: bool = True
    any_of: tuple[str, ...] = ()
    csrf: bool = True

    def __call__(self, view: View) -> View:
        vars(view)["access"] = self
        return view


signed_in = Rule()
public = Rule(signed_in=False)
# For programs, which prove themselves by a token in the request and never by the session's cookie.
sessionless = Rule(signed_in=False, csrf=False)


def needs(*any_of: str) -> Rule:
    if not any_of or not PERMISSIONS.keys() >= set(any_of):
        raise ValueError(f"{any_of} is not a choice of permissions")
    return Rule(any_of=any_of)


class _Session(UserMixin):
    def __init__(self, user: User) -> None:
        self.user = user

    def get_id(self) -> str:
        return f"{self.user.id}:{self.user.session_key}"


def start_session(user: User) -> None:
    login_user(_Session(user))


def viewer() -> User | None:
    return getattr(current_user, "user", None)


def signed_in_user() -> User:
    return viewer() or abort(403)


def actor() -> Actor:
    return user.actor if (user := viewer()) else _NOBODY


def rule_of(endpoint: str | None) -> Rule | None:
    return getattr(current_app.view_functions.get(endpoint or ""), "access", None)


def may_open(endpoint: str) -> bool:
    """False too for a page that does not exist."""
    if not (rule := rule_of(endpoint)) or (rule.signed_in and not viewer()):
        return False
    return not rule.any_of or any(map(actor().can, rule.any_of))


def register_sessionless(app: Flask, blueprint: Blueprint) -> None:
    """For a blueprint from a lower layer, which checks its own tokens."""
    app.register_blueprint(blueprint)
    for endpoint, view in app.view_functions.items():
        if endpoint.startswith(f"{blueprint.name}."):
            sessionless(view)


def install(app: Flask) -> None:
    LoginManager(app, add_context_processor=False).user_loader(_load)
    sessionless(app.view_functions["static"])
    app.jinja_env.globals.update(viewer=viewer, may_open=may_open, can=lambda permission: actor().can(permission))


def _load(session_id: str) -> _Session | None:
    user_id, _, key = session_id.partition(":")
    user = db.session.get(User, int(user_id))
    return _Session(user) if user and user.active and hmac.compare_digest(user.session_key, key) else None


def guard() -> Response | None:
    if request.routing_exception:
        raise request.routing_exception
    if not (rule := rule_of(request.endpoint)):
        abort(403, "This page does not say who may open it, so nobody may.")
    if rule.signed_in and not viewer():
        wanted = request.full_path.removesuffix("?") if request.method == "GET" and request.path != "/" else None
        return redirect(url_for("auth.login", next=wanted and request.script_root + wanted))
    if request.path == "/" and not may_open(request.endpoint or ""):
        return redirect(url_for("start"))
    if rule.any_of:
        actor().require(*rule.any_of)
    return None
