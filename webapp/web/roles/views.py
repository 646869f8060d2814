"""Listing, changing and deleting roles."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select
from wtforms import SelectChoice, StringField

from webapp import records
from webapp.accounts import roles
from webapp.accounts.models import Role, User
from webapp.accounts.permissions import ADMIN, PERMISSIONS
from webapp.db import db
from webapp.records.users import save_role
from webapp.web.access import actor, needs
from webapp.web.forms import CheckboxesField, Form, announce

blueprint = Blueprint("roles", __name__, url_prefix="/roles")


class RoleForm(Form):
    name = StringField("Name")
    permissions = CheckboxesField(
        "Permissions",
        choices=[SelectChoice(name, f"{name}: {meaning}") for name, meaning in PERMISSIONS.items()],
        description="Whoever manages users can give themselves any other permission.",
    )


@blueprint.get("")
@needs("users")
def index() -> str:
    counted = db.session.execute(select(User.role_id, func.count()).group_by(User.role_id))
    users = dict(counted.all())
    return render_template("roles/index.html", roles=roles.every_role(), users=users, fixed=ADMIN)


@blueprint.route("/new", methods=["GET", "POST"])
@blueprint.route("/<int:id>", methods=["GET", "POST"])
@needs("users")
def edit(id: int | None = None) -> ResponseReturnValue:
    role = None if id is None else db.get_or_404(Role, id)
    form = RoleForm(obj=role)
    if form.validate_on_submit():
        with form.catching():
            with records.changing(actor()) as change:
                save_role(change, role, form.name.data or "", form.permissions.data or [])
            announce(change.report, "Saved. The role's permissions hold from now on.")
            return redirect(url_for(".index"))
    return render_template("roles/form.html", form=form, role=role)


@blueprint.post("/<int:id>/delete")
@needs("users")
def delete(id: int) -> ResponseReturnValue:
    with records.changing(actor()):
        roles.remove(db.get_or_404(Role, id), actor().name)
    flash("The role is deleted.", "success")
    return redirect(url_for(".index"))
