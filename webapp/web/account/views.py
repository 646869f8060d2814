"""Your account."""

from dataclasses import replace

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from webapp import audit, records
from webapp.accounts.passwords import set_password
from webapp.accounts.signing_in import authenticate
from webapp.db import db
from webapp.errors import UserError
from webapp.web.access import actor, signed_in, signed_in_user, start_session
from webapp.web.account.forms import AccountForm, PasswordForm
from webapp.web.client import client_address
from webapp.web.forms import announce

blueprint = Blueprint("account", __name__, url_prefix="/account")


@blueprint.route("", methods=["GET", "POST"])
@signed_in
def index() -> ResponseReturnValue:
    user = signed_in_user()
    form = AccountForm(obj=user)
    if form.validate_on_submit():
        with form.catching():
            # Lent for this one record, whose fields the form fixes.
            allowed = replace(actor(), permissions=frozenset({"users"}))
            record = {"type": "user", "ref": user.ref, **form.touched()}
            announce(records.apply(records.numbered(record), allowed, in_page=True), "Saved.")
            return redirect(url_for(".index"))
    return render_template("account/index.html", form=form)


@blueprint.route("/password", methods=["GET", "POST"])
@signed_in
def password() -> ResponseReturnValue:
    user, form = signed_in_user(), PasswordForm()
    if form.validate_on_submit():
        with form.catching():
            if not authenticate(user.email, form.current.data or "", client_address(), known_browser=True):
                raise UserError("this is not your current password", field="current")
            set_password(user, form.password.data or "")
            audit.record(actor().name, "password changed", user.email)
            db.session.commit()
            start_session(user)
            flash("Your password is changed, and you are signed out everywhere else.", "success")
            return redirect(url_for(".index"))
    return render_template("account/password.html", form=form)
