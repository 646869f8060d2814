from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField, StringField

from webapp import records
from webapp.accounts import api_tokens, roles
from webapp.db import db
from webapp.records.users import role_named
from webapp.web.access import actor, needs
from webapp.web.forms import Form

blueprint = Blueprint("tokens", __name__, url_prefix="/tokens")


class TokenForm(Form):
    name = StringField("Name", description="The program that will use it. History and the audit log show this.")
    role = SelectField("Role", default="staff", description="The token follows later changes to its role.")


@blueprint.route("", methods=["GET", "POST"])
@needs("users")
def index() -> str:
    form, secret = TokenForm(), None
    form.role.choices = [SelectChoice(role.name, role.name) for role in roles.every_role()]
    if form.validate_on_submit():
        with form.catching(), records.changing(actor()):
            secret = api_tokens.create(form.name.data or "", role_named(form.role.data), actor().name)
    # No redirect: the secret would have to travel in the session's cookie.
    return render_template("tokens/index.html", form=form, secret=secret, tokens=api_tokens.every_token())


@blueprint.post("/<int:id>/revoke")
@needs("users")
def revoke(id: int) -> ResponseReturnValue:
    revoked = api_tokens.revoke(id, actor().name)
    db.session.commit()
    flash("The token is revoked." if revoked else "That token was revoked already.", "success" if revoked else "info")
    return redirect(url_for(".index"))
