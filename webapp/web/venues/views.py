"""Listing and editing venues."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import StringField

from webapp.db import db
from webapp.db.search import contains
from webapp.events.models import Venue
from webapp.web.access import needs
from webapp.web.forms import Form, ZoneField, save
from webapp.web.paging import paginate_by_name

blueprint = Blueprint("venues", __name__, url_prefix="/venues")


class VenueForm(Form):
    name = StringField("Name")
    address = StringField("Address")
    timezone = ZoneField("Time zone", description="For its events that have no zone of their own. Empty: the site's.")


@blueprint.get("")
@needs("events")
def index() -> ResponseReturnValue:
    query = select(Venue).where(contains(request.args.get("q", ""), Venue.name, Venue.address, Venue.ref))
    return render_template("venues/index.html", page=paginate_by_name(query.order_by(Venue.id), "name"))


@blueprint.route("/new", methods=["GET", "POST"], endpoint="new")
@blueprint.route("/<int:venue_id>/edit", methods=["GET", "POST"])
@needs("events")
def edit(venue_id: int | None = None) -> ResponseReturnValue:
    venue = None if venue_id is None else db.get_or_404(Venue, venue_id)
    form = VenueForm(obj=venue)
    if form.validate_on_submit() and save(form, form.as_record("venue", Venue, venue)):
        return redirect(url_for(".index"))
    return render_template("venues/edit.html", form=form, venue=venue)
