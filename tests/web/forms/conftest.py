from types import SimpleNamespace

import pytest

from tests.support.cases import item, open_case
from tests.support.records import event, registration
from webapp.accounts.models import User
from webapp.cases.models import Case
from webapp.events.models import Event
from webapp.people.models import Person


@pytest.fixture
def urls(office):
    """Zoe has a case, assigned to Ines, and a place at an event. No mail has gone."""
    open_case(office, due="2027-06-01")
    venue = {"type": "venue", "ref": "hall", "name": "Hall"}
    office.apply(venue, event(end="2027-05-03T16:00", reminders=[]), registration(), item("task"), notify=False)
    return SimpleNamespace(
        case=f"/cases/{office.get(Case, 'permit').id}",
        event=f"/events/{office.get(Event, 'workshop').id}",
        person=f"/people/{office.get(Person, 'zoe').id}",
        user=f"/users/{office.get(User, 'ines').id}",
        evidence=f"/evidence?about=person:{office.get(Person, 'zoe').id}",
    )
