from datetime import UTC, date, datetime

import pytest
from icalendar import Calendar
from sqlalchemy import delete, update

from tests.support.records import booking, edit, event, person, registration
from tests.support.reminders import run
from webapp.db import db
from webapp.events.models import Event, Registration


def calendars(office):
    parts = [part for mail in office.smtp.received for part in mail.message.walk()]
    found = [part for part in parts if part.get_content_type() == "text/calendar"]
    return [Calendar.from_ical(part.get_payload(decode=True)) for part in found]


def entries(office):
    return [calendar.walk("VEVENT")[0] for calendar in calendars(office)]


def held(office):
    """The days in a calendar that has taken every entry. Each must be newer than the one that it replaces."""
    latest = {}
    for calendar in calendars(office):
        (entry,) = calendar.walk("VEVENT")
        assert entry["SEQUENCE"] > latest.get(entry["UID"], (-1,))[0]
        latest[entry["UID"]] = entry["SEQUENCE"], calendar["METHOD"], entry["DTSTART"].dt.day
    return [day for _, method, day in latest.values() if method == "REQUEST"]


def step(office, *records):
    office.apply(*records)
    assert run(office)
    return held(office)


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


def test_an_entry_is_withdrawn_with_the_date_and_comes_back_with_a_new_one(office):
    assert step(office, *booking(reminders=[])) == [3]
    assert step(office, edit("event", "workshop", start=None)) == []
    assert entries(office)[-1]["STATUS"] == "CANCELLED"
    step(office, person("ann"), registration("ann"))
    assert len(entries(office)) == 2
    assert step(office, edit("event", "workshop", start="2027-05-09")) == [9, 9]


@pytest.mark.parametrize(
    "record",
    [
        registration(status="cancelled"),
        edit("event", "workshop", cancelled=True),
        edit("event_message", "note", event="workshop", subject="Note", text="Hello."),
    ],
)
def test_any_mail_withdraws_the_entry_of_a_date_that_was_removed_quietly(office, record):
    step(office, *booking(reminders=[]))
    office.apply(edit("event", "workshop", start=None), notify=False)
    assert step(office, record) == []


def test_two_people_at_one_address_have_an_entry_each(office):
    assert step(office, *booking(reminders=[]), person("max", email="Zoe@example.org"), registration("max")) == [3, 3]
    assert step(office, registration("max", status="cancelled")) == [3]
    assert "STATUS" not in entries(office)[-1]


def test_an_entry_under_the_events_uid_stays_while_anyone_at_the_address_has_a_place(office):
    office.apply(*booking(reminders=[]), person("max", email="Zoe@example.org"), registration("max"), notify=False)
    db.session.execute(update(Registration).values(own_uid=False))
    db.session.commit()
    office.apply(registration("max", status="waiting"), notify=False)
    assert step(office, registration("max", status="confirmed")) == [3]
    assert step(office, registration("max", status="cancelled")) == [3]
    assert step(office, edit("event", "workshop", start="2027-05-04T14:00")) == [4]
    assert step(office, registration(status="cancelled")) == []
    assert {entry["UID"] for entry in entries(office)} == {office.get(Event, "workshop").uid}


@pytest.mark.parametrize("erased", [False, True])
def test_the_sequence_under_the_events_uid_rises_when_someone_leaves_the_address(office, erased):
    office.apply(*booking(reminders=[]), person("max", email="zoe@example.org"), registration("max"), notify=False)
    office.apply(registration("max", status="cancelled"), notify=False)
    db.session.execute(update(Registration).values(own_uid=False))
    db.session.commit()
    assert step(office, edit("event_message", "note", event="workshop", subject="Note", text="Hello.")) == [3]
    assert entries(office)[0]["SEQUENCE"] > 2  # The first release cancelled the entry with this one.
    assert step(office, edit("event", "workshop", start="2027-05-04T14:00")) == [4]
    if erased:
        db.session.execute(delete(Registration).where(Registration.status == "cancelled"))
        db.session.commit()
    else:
        office.apply(edit("person", "max", email="max@example.org"))
    assert step(office, registration(status="waiting")) == [4]
    assert step(office, edit("event", "workshop", start="2027-05-05T14:00")) == [5]


def test_the_link_is_in_the_description_of_those_who_have_a_place(office):
    link = "https://meet.example.org/a"
    step(office, *booking(join_link=link, description="Bring tea."))
    step(office, person("ann"), registration("ann", status="waiting"))
    assert [entry["DESCRIPTION"] for entry in entries(office)] == [f"{link}\n\nBring tea.", "Bring tea."]
