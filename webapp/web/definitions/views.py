"""Listing and editing reminder definitions."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import BooleanField, SelectChoice, SelectField, StringField

from webapp.db import db
from webapp.db.search import contains
from webapp.events.models import Definition
from webapp.web.access import needs
from webapp.web.events.overview import by_lead_time
from webapp.web.forms import Form, save

blueprint = Blueprint("definitions", __name__, url_prefix="/reminders")


class DefinitionForm(Form):
    together = ("amount", "unit")

    name = StringField("Name")
    amount = StringField("How long before the start")
    unit = SelectField("Unit", choices=[SelectChoice(unit) for unit in ("days", "hours", "minutes")], default="days")
    published = BooleanField("Published", default=True, description="One that is not published is sent for no event.")


@blueprint.get("")
@needs("events")
def index() -> ResponseReturnValue:
    query = select(Definition).where(contains(request.args.get("q", ""), Definition.name, Definition.ref))
    return render_template("definitions/index.html", definitions=by_lead_time(db.session.scalars(query)))


@blueprint.route("/new", methods=["GET", "POST"], endpoint="new")
@blueprint.route("/<int:definition_id>/edit", methods=["GET", "POST"])
@needs("events")
def edit(definition_id: int | None = None) -> ResponseReturnValue:
    definition = None if definition_id is None else db.get_or_404(Definition, definition_id)
    form = DefinitionForm(obj=definition)
    if form.validate_on_submit() and save(form, form.as_record("definition", Definition, definition)):
        return redirect(url_for(".index"))
    return render_template("definitions/edit.html", form=form, definition=definition)
