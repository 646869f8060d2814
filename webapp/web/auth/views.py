"""Signing in and out."""

from flask import Blueprint, redirect, render_template, session, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from werkzeug.security import check_password_hash
from wtforms import EmailField, PasswordField

from webapp.accounts.models import User
from webapp.db import db
from webapp.web.access import public, signed_in, start_session
from webapp.web.forms import Form

blueprint = Blueprint("auth", __name__)


class LoginForm(Form):
    email = EmailField("Email")
    password = PasswordField("Password")


@blueprint.route("/login", methods=["GET", "POST"])
@public
def login() -> ResponseReturnValue:
    form = LoginForm()
    if form.validate_on_submit():
        user = db.session.scalar(select(User).where(User.email == (form.email.data or "").lower(), User.active))
        if user and user.password_hash and check_password_hash(user.password_hash, form.password.data or ""):
            start_session(user)
            return redirect(url_for("start"))
        form.form_errors.append("The email or the password is wrong.")
    return render_template("auth/login.html", form=form)


@blueprint.post("/logout")
@signed_in
def logout() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("auth.login"))
