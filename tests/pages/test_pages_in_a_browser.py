from tests.support.browser import check_page, log_in, sqlite_only
from tests.support.cases import case
from tests.support.outbox import SEVEN_DAYS_BEFORE
from tests.support.records import booking, person, registration, user
from webapp import settings
from webapp.events.models import Event
from webapp.outbox.composing import optout
from webapp.people.models import Person


@sqlite_only
def test_the_pages_are_accessible_and_fit_wide_and_narrow(office, page):
    message = {"type": "event_message", "ref": "m", "event": "workshop", "subject": "Parking", "text": "North gate."}
    office.apply({"type": "venue", "ref": "hall", "name": "Town hall", "address": "Market Square 1"})
    office.apply(*booking(venue="hall", join_link="https://example.org/" + "long" * 20), user(), case())
    office.apply(person("reject"), registration("reject"), message | {"send_at": "2027-05-02T09:00"})
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    event, zoe = f"/events/{office.get(Event, 'workshop').id}", office.get(Person, "zoe").id
    preferences = "".join(optout.link(f"person:{zoe}", "zoe@example.org", settings.site()))
    paths = ["/events", event, f"{event}/edit", f"{event}/write", "/venues", "/reminders", "/people"]
    log_in(page)
    for path in [*paths, f"/people/{zoe}", f"/people/{zoe}/edit", f"/people/{zoe}/erase", preferences]:
        assert page.goto(path).status == 200
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            check_page(page)
