"""Listing, adding and changing users."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import BooleanField, EmailField, SelectChoice, SelectField

from webapp import audit, records
from webapp.accounts import password_links
from webapp.accounts.models import User
from webapp.accounts.passwords import set_password
from webapp.accounts.roles import every_role
from webapp.db import db
from webapp.db.search import contains
from webapp.errors import UserError
from webapp.web.access import actor, needs, start_session
from webapp.web.account.forms import AccountForm
from webapp.web.auth.forms import new_password_field
from webapp.web.forms import announce, save
from webapp.web.paging import paginate_by_name


class _UserForm(AccountForm):
    email = EmailField("Email", render_kw={"autocomplete": "off"})
    role = SelectField(
        "Role",
        choices=lambda: [SelectChoice(role.name, role.name) for role in every_role()],
        coerce=lambda role: getattr(role, "name", role),
        default="staff",
    )


class NewUserForm(_UserForm):
    password = new_password_field("Password")


class EditUserForm(_UserForm):
    active = BooleanField("Active", description="An inactive user is signed out, cannot sign in and gets no mail.")


blueprint = Blueprint("users", __name__, url_prefix="/users")


@blueprint.get("")
@needs("users")
def index() -> str:
    found = select(User).where(contains(request.args.get("q", ""), User.name, User.email))
    return render_template("users/index.html", page=paginate_by_name(found.order_by(User.email), "label"))


@blueprint.route("/new", methods=["GET", "POST"])
@needs("users")
def new() -> ResponseReturnValue:
    form = NewUserForm()
    if form.validate_on_submit():
        with form.catching():
            _create(form)
            return redirect(url_for(".index"))
    return render_template("users/form.html", form=form, user=None)


@blueprint.route("/<int:id>", methods=["GET", "POST"])
@needs("users")
def edit(id: int) -> ResponseReturnValue:
    user = db.get_or_404(User, id)
    form = EditUserForm(obj=user)
    if form.validate_on_submit() and save(form, {"type": "user", "ref": user.ref, **form.touched()}):
        if user.id == actor().user_id:
            start_session(user)  # A new address has ended the user's sessions, but need not end this one.
            return redirect(url_for(".index" if actor().can("users") else "start"))
        return redirect(url_for(".index"))
    return render_template("users/form.html", form=form, user=user)


@blueprint.post("/<int:id>/link")
@needs("users")
def send_link(id: int) -> ResponseReturnValue:
    user = db.get_or_404(User, id)
    with records.changing(actor()) as change:
        if not user.active:
            raise UserError("An inactive user gets no mail. Make the user active first.")
        change.send(password_links.draft(user))
        audit.record(actor().name, "password link sent", user.email)
    announce(change.report, f"A link to choose a password is made for {user.email}.")
    return redirect(url_for(".edit", id=id))


def _create(form: NewUserForm) -> None:
    with records.changing(actor(), in_page=True) as change:
        record = {"type": "user", "ref": (ref := User.new_ref()), **form.values("password")}
        records.apply_to(change, records.numbered(record))
        user = change.require(User, ref, "ref")
        if form.password.data:
            set_password(user, form.password.data)
        else:
            change.send(password_links.draft(user))
    announce(
        change.report, f"{user.label} {'can now sign in' if user.password_hash else 'is added, with an invitation'}."
    )
