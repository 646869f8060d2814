"""Listing and editing senders."""

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import EmailField, SelectChoice, SelectField, StringField

from webapp.db import db
from webapp.outbox.senders import Sender
from webapp.records.senders import account_names
from webapp.web.access import needs
from webapp.web.display import alphabetical
from webapp.web.forms import Form, save
from webapp.web.paging import paginate_by_name


class SenderField(SelectField):
    """A page leaves it out while there are no senders. A form that is posted without it keeps the stored choice."""

    def process_data(self, value: Sender | None) -> None:
        self.data = value.ref if value else ""
        senders = alphabetical(db.session.scalars(select(Sender)), "label")
        self.choices = [SelectChoice("", "The site's own"), *(SelectChoice(one.ref, one.label) for one in senders)]


class AccountField(SelectField):
    """The accounts of the environment, and any other that is stored already. A fallback may also be none."""

    def process_data(self, value: str | None) -> None:
        offered = ({} if self.name == "account" else {"": "None"}) | {name: name for name in account_names()}
        self.data = value or next(iter(offered))
        offered.setdefault(self.data, f"{value} (no longer set)")
        self.choices = [SelectChoice(name, label) for name, label in offered.items()]


class SenderForm(Form):
    together = ("account", "fallback_account")

    name = StringField("Name", description="Recipients see it beside the address.")
    email = EmailField("Address", description="The account's server must allow mail from it.")
    reply_to = EmailField("Reply-To address", description="Empty: replies go to the address above.")
    account = AccountField("Mail account", description="Settings lists the accounts, and says how to add one.")
    fallback_account = AccountField("Fallback account", description="Takes its mail while its own account is paused.")


blueprint = Blueprint("senders", __name__, url_prefix="/senders")


@blueprint.get("")
@needs("settings")
def index() -> ResponseReturnValue:
    return render_template("senders/index.html", page=paginate_by_name(select(Sender).order_by(Sender.id), "label"))


@blueprint.route("/new", methods=["GET", "POST"], endpoint="new")
@blueprint.route("/<int:sender_id>/edit", methods=["GET", "POST"])
@needs("settings")
def edit(sender_id: int | None = None) -> ResponseReturnValue:
    sender = None if sender_id is None else db.get_or_404(Sender, sender_id)
    form = SenderForm(obj=sender)
    if form.validate_on_submit() and save(form, form.as_record("sender", Sender, sender)):
        return redirect(url_for(".index"))
    return render_template("senders/edit.html", form=form, sender=sender)
