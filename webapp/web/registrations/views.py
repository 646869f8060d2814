"""Adding a person to an event, and changing their place."""

from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from webapp.db import db
from webapp.events.models import Event, Registration
from webapp.web.access import needs
from webapp.web.forms import save
from webapp.web.registrations.forms import PLACE_NOW, NewRegistrationForm, StatusForm

blueprint = Blueprint("registrations", __name__)


@blueprint.route("/events/<int:event_id>/register", methods=["GET", "POST"])
@needs("events")
def new(event_id: int) -> ResponseReturnValue:
    event, form = db.get_or_404(Event, event_id), NewRegistrationForm()
    if form.validate_on_submit():
        with form.catching():
            person, label = form.person(event)
            booking = {"type": "registration", "event": event.ref, "person": person["ref"], "status": form.status.data}
            if save(form, person, booking, done=f"{label} {PLACE_NOW[form.status.data]}."):
                return redirect(url_for("events.show", event_id=event.id))
    return render_template("registrations/new.html", form=form, event=event)


@blueprint.route("/registrations/<int:registration_id>", methods=["GET", "POST"])
@needs("events")
def edit(registration_id: int) -> ResponseReturnValue:
    registration = db.get_or_404(Registration, registration_id)
    event, person, form = registration.event, registration.person, StatusForm(obj=registration)
    if form.validate_on_submit():
        record = {"type": "registration", "event": event.ref, "person": person.ref, **form.values()}
        if save(form, record, done=f"{person.label} {PLACE_NOW[form.status.data]}."):
            place_in_list: dict[str, Any] = {name: request.args.get(name) for name in ("q", "status", "page")}
            row = f"registration-{registration.id}"
            return redirect(url_for("events.show", event_id=event.id, _anchor=row, **place_in_list))
    return render_template("registrations/edit.html", form=form, event=event, person=person)
