import pytest
from sqlalchemy import func, select

from tests.support.records import booking, crowd, edit, event, person, registration
from webapp.db import db
from webapp.events.models import Definition, Event, Venue


def edit_url(office):
    return f"/events/{office.get(Event, 'workshop').id}/edit"


def test_a_new_event_is_created_once_however_often_its_form_is_sent(office, sign_in):
    client = sign_in(["events"])
    form, typed = client.visit("/events/new"), {"title": "Choir", "start_date": "2027-05-03", "start_time": "19:00"}
    pages = [client.submit(form, typed | {"end_time": "21:00", "timezone": "Europe/Berlin"}) for _ in range(2)]
    assert "Monday, 3 May 2027, 19:00–21:00 (Europe/Berlin)" in pages[1].visible_text
    assert len(db.session.scalars(select(Event)).one().definition_ids) == 3
    client.submit(form, typed | {"title": "Another, from the same form"})
    assert db.session.scalar(select(func.count(Event.id))) == 2


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"title": " "}, "title"),
        ({"timezone": "Mars/Base"}, "timezone"),
        ({"start_date": "2027-02-30"}, "start_date"),
        ({"start_date": ""}, "start_date"),
        ({"end_time": "08:00"}, "end_time"),
        ({"join_link": "javascript:x"}, "join_link"),
        ({"start_date": "2027-03-28", "start_time": "02:30", "timezone": "Europe/Berlin"}, "start_date"),
    ],
)
def test_wrong_input_marks_its_field_and_keeps_what_was_typed(office, sign_in, typed, field):
    good = {"title": "Choir", "start_date": "2027-05-03", "start_time": "19:00", "description": "Bring <b>notes"}
    page = sign_in().submit("/events/new", good | typed)
    assert list(page.errors) == [field]
    assert page.soup.select_one("#description").text.strip() == "Bring <b>notes"
    assert db.session.scalar(select(Event)) is None


@pytest.mark.parametrize(
    "times",
    [
        {"start": "2027-05-03T14:00:30+05:00", "end": "2027-05-03T16:00:10+05:00"},
        {"start": "2027-10-31T02:30:00+01:00", "end": None},
        {"start": "2027-05-03", "end": "2027-05-03"},
    ],
)
def test_an_edit_leaves_what_was_not_touched(office, sign_in, times):
    office.apply(*booking(**times, timezone="Europe/Berlin", description="One\ntwo"), notify=False)
    client = sign_in()
    form = client.visit(edit_url(office))
    office.apply(edit("event", "workshop", join_link="https://example.org/set-meanwhile", reminders=["2h"]))
    client.submit(form, {"title": "Renamed", "description": "One\r\ntwo"})
    saved = office.get(Event, "workshop")
    assert (saved.title, saved.start, saved.end, saved.description) == ("Renamed", *times.values(), "One\ntwo")
    assert (saved.join_link, len(saved.definition_ids)) == ("https://example.org/set-meanwhile", 1)
    assert office.history(kind="event.changed") == []


def test_a_time_in_the_repeated_hour_is_asked_about(office, sign_in):
    client = sign_in()
    typed = {"title": "Vigil", "start_date": "2027-10-31", "start_time": "02:30", "timezone": "Europe/Berlin"}
    asked = client.submit("/events/new", typed)
    assert "happens twice" in asked.errors["start_offset"]
    client.submit(asked, {"start_offset": "+01:00"})
    assert db.session.scalars(select(Event)).one().starts_at.isoformat() == "2027-10-31T01:30:00+00:00"


def test_an_end_on_the_same_day_moves_with_the_date_and_boxes_can_be_cleared(office, sign_in):
    office.apply(event(end="2027-05-03T16:00"))
    sign_in().submit(edit_url(office), {"start_date": "2027-05-10", "reminders": [], "reminders_on": False})
    saved = office.get(Event, "workshop")
    assert (saved.end, saved.definition_ids, saved.reminders_on) == ("2027-05-10T16:00:00", [], False)


def test_many_mails_are_counted_first(office, sign_in):
    office.apply(event(), *map(person, crowd(6)), *map(registration, crowd(6)), notify=False)
    client = sign_in()
    asked = client.submit(edit_url(office), {"cancelled": True})
    assert "Send 6 mails?" in asked.visible_text
    assert not office.get(Event, "workshop").cancelled
    client.submit(asked, button="Send 6 mails")
    assert len(office.history(kind="event.cancelled")) == 6


def test_saving_without_notifying_shows_on_the_events_page(office, sign_in):
    office.apply(*booking(), notify=False)
    page = sign_in(name="Ines").submit(edit_url(office), {"start_time": "15:00"}, button="Save without notifying")
    assert "Saved without notifying 1 mail was not sent Ines" in page.visible_text
    assert office.history(kind="event.changed") == []


def test_a_venue_is_created_found_and_moved(office, sign_in):
    client = sign_in()
    assert "timezone" in client.submit("/venues/new", {"name": "Hall", "timezone": "Nowhere"}).errors
    client.submit("/venues/new", {"name": "Town hall", "address": "Market 1"})
    venue = db.session.scalars(select(Venue)).one()
    office.apply(*booking(venue=venue.ref), notify=False)
    client.submit(f"/venues/{venue.id}/edit", {"address": "Market 2"})
    assert office.only(kind="event.changed")["to"] == "zoe@example.org"
    assert "Market 2" in client.visit("/venues?q=town").visible_text
    assert "Nothing matches" in client.visit("/venues?q=barn").visible_text


def test_a_reminder_is_defined_and_unpublished(office, sign_in):
    office.apply(*booking(), notify=False)
    client = sign_in()
    assert "amount" in client.submit("/reminders/new", {"name": "Soon", "amount": "ten"}).errors
    page = client.submit("/reminders/new", {"name": "Soon", "amount": "10", "unit": "minutes"})
    assert "10 minutes before the start" in page.visible_text
    client.submit(f"/reminders/{office.get(Definition, '7d').id}/edit", {"published": False})
    assert office.only(status="cancelled")["reason"] == "This reminder is not published."


def test_the_list_keeps_past_and_upcoming_apart_and_pages(office, sign_in):
    office.apply(event("old", title="Old fair", start="2027-01-05"), event("open", title="Undated", start=None))
    office.apply(*(event(ref, title=ref) for ref in crowd(50, "talk")))
    client = sign_in()
    first = client.visit("/events")
    assert "Old fair" not in first.visible_text
    rest = client.visit(first.soup.select_one("[rel=next]")["href"])
    assert [link.text for link in rest.soup.select("tbody a")] == ["Undated"]
    assert all("Old fair" in client.visit(url).visible_text for url in ("/events?when=past", "/events?q=FAIR"))
