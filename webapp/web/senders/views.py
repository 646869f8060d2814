"""Listing and editing senders."""

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from webapp.db import db
from webapp.outbox.senders import Sender
from webapp.web.access import needs
from webapp.web.forms import save
from webapp.web.paging import paginate_by_name
from webapp.web.senders.forms import SenderForm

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
