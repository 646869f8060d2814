"""Asking "why not?" in a test."""

from sqlalchemy import delete

from tests.support.heartbeats import beat
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cases.models import Case
from webapp.db import db
from webapp.delivery.heartbeats import Heartbeat
from webapp.events.models import Event
from webapp.explain import why_case, why_event
from webapp.explain.answer import Asking
from webapp.people.models import Person


def asking(actor=COMMAND_LINE, worker=True):
    """With a worker's heartbeat, unless told otherwise."""
    db.session.rollback()
    db.session.execute(delete(Heartbeat))
    if worker:
        beat()
    db.session.commit()
    return Asking(actor)


def of_event(office, name="zoe", **how):
    return why_event.explain(office.get(Event, "workshop"), office.get(Person, name), asking(**how))


def of_case(office, before=None, **how):
    return why_case.explain(office.get(Case, "permit"), asking(**how), before)


def causes(answer):
    """Every cause that is named for a mail that is current."""
    return {cause.code for item in answer.items if item.current for cause in item.causes}


def standing(answer, label, to=""):
    """The state and causes of each mail whose label and recipient begin so."""
    these = [item for item in answer.items if item.label.startswith(label) and (item.to or "").startswith(to)]
    return [(item.state, *(cause.code for cause in item.causes)) for item in these]
