"""Signing in and out, by password or by link, and creating the first admin."""

import re
import time

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from webapp import audit, records
from webapp.accounts import first_admin, password_links
from webapp.accounts.models import User
from webapp.accounts.passwords import set_password
from webapp.accounts.permissions import ADMIN, PERMISSIONS, Actor
from webapp.accounts.signing_in import authenticate, user_at
from webapp.accounts.throttle import Limit, TooMany
from webapp.db import db
from webapp.web.access import actor, public, signed_in, signed_in_user, start_session
from webapp.web.auth import browsers
from webapp.web.auth.forms import ForgottenForm, LoginForm, NewPasswordForm, SetupForm
from webapp.web.client import client_address
from webapp.web.display import site

blueprint = Blueprint("auth", __name__)
RESETS_BY_CLIENT, RESETS_BY_ACCOUNT = Limit("resets by client", 20, 60), Limit("resets by account", 3, 60)
_RESET_SECONDS = 0.25
_SET_UP = Actor("set-up link", frozenset(PERMISSIONS))
# Browsers read a backslash as a slash and drop tabs, so either could turn a path into another host.
_LOCAL_PATH = re.compile(r"/(?!/)[^\\\x00-\x1f\x7f]*")


@blueprint.route("/login", methods=["GET", "POST"])
@public
def login() -> ResponseReturnValue:
    form, status, headers = LoginForm(), 200, {}
    if form.validate_on_submit():
        address, password = form.email.data or "", form.password.data or ""
        try:
            if user := authenticate(address, password, client_address(), known_browser=browsers.is_known(address)):
                return _enter(user, request.args.get("next", ""))
            form.form_errors.append("The email or the password is wrong.")
        except TooMany as refusal:
            form.refuse(refusal)
            status, headers = 429, {"Retry-After": str(refusal.seconds)}
    return render_template("auth/login.html", form=form, no_admin=first_admin.is_needed()), status, headers


@blueprint.post("/logout")
@signed_in
def logout() -> ResponseReturnValue:
    # Dropping the cookie alone would leave a copy of it working.
    signed_in_user().end_sessions()
    db.session.commit()
    session.clear()
    flash("You are signed out.", "info")
    return redirect(url_for(".login"))


@blueprint.route("/password", methods=["GET", "POST"])
@public
def forgotten() -> ResponseReturnValue:
    form = ForgottenForm()
    if not form.validate_on_submit():
        return render_template("auth/forgotten.html", form=form)
    address = (form.email.data or "").strip().lower()
    RESETS_BY_CLIENT.take(client_address())
    RESETS_BY_ACCOUNT.take(address)
    answer_at = time.monotonic() + _RESET_SECONDS
    with records.changing(actor()) as change:
        if (user := user_at(address)) and user.active:
            change.send(password_links.draft(user))
    # Queueing a mail takes time, which would tell whether the address has an account.
    time.sleep(max(0, answer_at - time.monotonic()))
    flash("If that address belongs to a user, a link to choose a new password is on its way.", "info")
    return redirect(url_for(".login"))


@blueprint.route("/password/<token>", methods=["GET", "POST"])
@public
def choose_password(token: str) -> ResponseReturnValue:
    user, form = _holder_of(token), NewPasswordForm()
    if form.validate_on_submit():
        with form.catching():
            with records.changing(user.actor):
                set_password(_holder_of(token), form.password.data or "")  # Again, now that changes take turns.
                audit.record(user.actor.name, "password changed", f"{user.email}, by a link")
            return _enter(user, news="Your password is set.")
    return render_template("auth/choose_password.html", form=form, user=user)


@blueprint.route("/setup/<token>", methods=["GET", "POST"])
@public
def set_up(token: str) -> ResponseReturnValue:
    _require_live(token)
    # The request's host is only a suggestion, which the admin reads and confirms.
    form = SetupForm(data=site().settings.model_dump() | {"site_url": request.url_root.rstrip("/")})
    if site().address:
        del form.site_url
    if form.validate_on_submit():
        with form.catching():
            return _enter(_create_admin(form, token), news="You are the first admin.")
    zone_is_open = request.method == "GET" and "timezone" not in site().settings.model_fields_set
    return render_template("auth/setup.html", form=form, zone_is_open=zone_is_open)


def _holder_of(token: str) -> User:
    return password_links.user_for(token) or abort(
        404, "This link has expired or been used. Ask for a new one from the sign-in page."
    )


def _enter(user: User, wanted: str = "", news: str | None = None) -> Response:
    session.clear()
    start_session(user)
    if news:
        flash(news, "success")
    return browsers.remember(user.email, redirect(wanted if _LOCAL_PATH.fullmatch(wanted) else url_for("start")))


def _require_live(token: str) -> None:
    if not first_admin.admits(token):
        abort(404, "This set-up link has expired or been used. While there is no admin, each start prints a new one.")


def _create_admin(form: SetupForm, token: str) -> User:
    with records.changing(_SET_UP) as change:
        _require_live(token)  # Again, now that changes take turns.
        # Records may have brought this user in already, with no password.
        ref = known.ref if (known := user_at(form.email.data or "")) else User.new_ref()
        user = {"type": "user", "ref": ref, "role": ADMIN, "active": True, "email": form.email.data}
        site = {"type": "settings", **form.values("name", "email", "password")}
        records.apply_to(change, records.numbered(user | {"name": form.name.data}, site))
        set_password(admin := change.require(User, ref, "email"), form.password.data or "")
        audit.record(_SET_UP.name, first_admin.DONE, admin.email)
    return admin
