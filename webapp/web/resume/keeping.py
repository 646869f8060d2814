"""Keeping what a form holds until the user who typed it has signed in again."""

import json
import secrets
from typing import NamedTuple

from flask import current_app, flash, g, redirect, request, url_for
from flask_wtf.csrf import validate_csrf
from itsdangerous import BadData, URLSafeSerializer
from werkzeug import Response
from wtforms import Form, PasswordField, TextAreaField, ValidationError

from webapp.accounts.models import User
from webapp.accounts.submissions import Submission
from webapp.db import db
from webapp.web import once
from webapp.web.access import rule_of, viewer


class Owner(NamedTuple):
    """Signed into each form, so that no other site can pass off a form as one that the user filled in."""

    user_id: int
    passwords: list[str]  # The names of the fields that are never kept.
    texts: list[str]  # The names of the text areas.


class Kept(NamedTuple):
    user_id: int
    url: str
    fields: list[tuple[str, str]]
    texts: list[str]


def owner_token(form: Form) -> str:
    if not (user := viewer()):
        return ""
    passwords, texts = ([one.name for one in form if isinstance(one, kind)] for kind in (PasswordField, TextAreaField))
    return _signer().dumps(Owner(user.id, passwords, texts))


def keep_if_session_ended() -> Response | None:
    """Also if the user has since signed in again in another tab, which makes the form's CSRF token useless."""
    rule = rule_of(request.endpoint)
    if not (request.method == "POST" and rule and rule.signed_in and (owner := _owner())):
        return None
    texts = [text for name in owner.texts if (text := request.form.get(name))]
    is_owner = (user := viewer()) is not None and user.id == owner.user_id
    if is_owner and _has_valid_csrf_token():
        g.typed_texts = texts  # A page that reports an error offers them for copying.
        return None
    if not ((author := db.session.get(User, owner.user_id)) and author.active):
        return None
    dropped = ("csrf_token", once.FIELD, *owner.passwords)
    fields = [(name, value) for name, value in request.form.items(multi=True) if name not in dropped]
    kept = Kept(owner.user_id, request.script_root + request.full_path.removesuffix("?"), fields, texts)
    submission = _submission(secret := secrets.token_urlsafe(24))
    submission.claim()
    submission.store(json.dumps(kept))
    url = url_for("resume.show", secret=secret)
    if is_owner:
        return redirect(url)
    flash("Your session has ended, so nothing was saved. Sign in again to get back what you typed.", "warning")
    return redirect(url_for("auth.login", next=url))


def find(secret: str) -> Kept | None:
    return Kept(*json.loads(stored)) if (stored := _submission(secret).read()) else None


def _submission(secret: str) -> Submission:
    return Submission(f"typed {secret!a}")


def _owner() -> Owner | None:
    try:
        return Owner(*_signer().loads(request.form.get("owner", "")))
    except BadData:
        return None


def _signer() -> URLSafeSerializer:
    return URLSafeSerializer(current_app.config["SECRET_KEY"], salt="owner of a form")


def _has_valid_csrf_token() -> bool:
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        return False
    return True
