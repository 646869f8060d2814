"""Adding a person to an event, and changing their place."""

from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select

from webapp import fields
from webapp.db import db
from webapp.errors import Refused
from webapp.events.models import Event, Registration
from webapp.people.models import Person
from webapp.web.access import needs
from webapp.web.forms import save
from webapp.web.registrations.forms import NewRegistrationForm, StatusForm

blueprint = Blueprint("registrations", __name__)
_NOW = {"confirmed": "has a confirmed place", "waiting": "is on the waiting list", "cancelled": "is no longer booked"}


@blueprint.route("/events/<int:event_id>/register", methods=["GET", "POST"])
@needs("events")
def new(event_id: int) -> ResponseReturnValue:
    event, form = db.get_or_404(Event, event_id), NewRegistrationForm()
    if form.validate_on_submit():
        with form.catching():
            person, label = _person(form)
            booking = {"type": "registration", "event": event.ref, "person": person["ref"], "status": form.status.data}
            if save(form, person, booking, done=f"{label} {_NOW[form.status.data]}."):
                return redirect(url_for("events.show", event_id=event.id))
    return render_template("registrations/new.html", form=form, event=event)


@blueprint.route("/registrations/<int:registration_id>", methods=["GET", "POST"])
@needs("events")
def edit(registration_id: int) -> ResponseReturnValue:
    registration = db.get_or_404(Registration, registration_id)
    event, person, form = registration.event, registration.person, StatusForm(obj=registration)
    if form.validate_on_submit():
        record = {"type": "registration", "event": event.ref, "person": person.ref, **form.values()}
        if save(form, record, done=f"{person.label} {_NOW[form.status.data]}."):
            place_in_list: dict[str, Any] = {name: request.args.get(name) for name in ("q", "status", "page")}
            return redirect(url_for("events.show", event_id=event.id, **place_in_list))
    return render_template("registrations/edit.html", form=form, event=event, person=person)


def _person(form: NewRegistrationForm) -> tuple[dict[str, Any], str]:
    """The record of whom the form means, and what to call them."""
    name = fields.checked("name", fields.Line, form.name.data)
    email = fields.checked("email", fields.OptionalAddress, form.email.data)
    if not (name or email):
        raise Refused("give an address, or at least a name", field="email")
    same = func.lower(Person.email) == func.lower(email) if email else Person.email.is_(None) & (Person.name == name)
    known = db.session.scalars(select(Person).where(same).order_by(Person.id)).all()
    if len(known) > 1:
        known = [person for person in known if person.name.casefold() == name.casefold()][:1] or known
    if len(known) > 1:
        names = ", ".join(person.label for person in known[:10])
        raise Refused(f"several people have this address ({names}); type the name of the one you mean", field="name")
    if not known:
        return {"type": "person", "ref": form.new_ref(Person), "name": name, "email": email}, name or email
    person = known[0]
    label = f"{person.name}, who already has this address," if person.name and name and person.name != name else ""
    unnamed = {} if person.name else {"name": name}
    return {"type": "person", "ref": person.ref, **unnamed}, label or name or person.label
