from datetime import UTC, date, datetime

from icalendar import Calendar

from tests.support.records import booking, edit, event, registration
from tests.support.reminders import run


def calendars(office):
    parts = [part for mail in office.smtp.received for part in mail.message.walk()]
    found = [part for part in parts if part.get_content_type() == "text/calendar"]
    return [Calendar.from_ical(part.get_payload(decode=True)) for part in found]


def entries(office):
    return [calendar.walk("VEVENT")[0] for calendar in calendars(office)]


def test_one_entry_is_updated_through_a_bookings_life(office):
    office.apply(*booking(), notify=False)
    for record in (
        registration(status="waiting"),
        registration(status="confirmed"),
        edit("event", "workshop", start="2027-05-04T10:00", timezone="Europe/Berlin"),
        edit("event", "workshop", cancelled=True),
        edit("event", "workshop", cancelled=False),
        registration(status="cancelled"),
    ):
        office.apply(record)
        run(office)
    found = entries(office)
    assert len({entry["UID"] for entry in found}) == 1
    assert [entry["SEQUENCE"] for entry in found] == sorted({entry["SEQUENCE"] for entry in found})
    assert [each["METHOD"] for each in calendars(office)] == [*["REQUEST"] * 3, "CANCEL", "REQUEST", "CANCEL"]
    assert [entry["STATUS"] for entry in found[:2]] == ["TENTATIVE", "CONFIRMED"]
    assert found[2]["DTSTART"].dt == datetime(2027, 5, 4, 8, tzinfo=UTC)


def test_each_event_has_its_own_entry_and_one_without_a_date_has_none(office):
    office.apply(*booking(), event("talk"), event("someday", start=None))
    office.apply(registration(event="talk"), registration(event="someday"))
    assert len(run(office)) == 3
    assert len({entry["UID"] for entry in entries(office)}) == len(entries(office)) == 2


def test_an_all_day_entry_covers_its_days_in_any_zone(office):
    office.apply(*booking(start="2027-05-03", end="2027-05-04", timezone="Pacific/Kiritimati"))
    run(office)
    (entry,) = entries(office)
    assert (entry["DTSTART"].dt, entry["DTEND"].dt) == (date(2027, 5, 3), date(2027, 5, 5))
