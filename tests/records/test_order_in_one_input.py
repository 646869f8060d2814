from importlib import import_module

import pytest

from tests.support.records import booking, crowd, edit, event, notice, person, registration
from tests.support.reminders import outcomes, planned, run
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.errors import UserError

HALL = edit("venue", "hall", name="Town hall")


@pytest.fixture(params=[1, 2, 1000], ids="chunks of {}".format)
def chunked(request, monkeypatch, office):
    monkeypatch.setattr(import_module("webapp.records.apply"), "_CHUNK", request.param)
    return office


@pytest.mark.parametrize(
    ("later", "due"),
    [
        (edit("person", "zoe", verified=False), None),
        (edit("event", "workshop", start="2027-06-01T10:00"), "2027-06-01T08:00"),
        (edit("venue", "hall", timezone="Asia/Tokyo"), "2027-05-03T03:00"),
        (edit("definition", "2h", amount=3), "2027-05-03T11:00"),
        ({"type": "settings", "timezone": "Europe/Berlin"}, "2027-05-03T10:00"),
        ({"type": "settings", "event_reminders": False}, None),
        (registration(status="waiting"), None),
    ],
)
def test_reminders_are_planned_for_how_the_input_ends(chunked, later, due):
    chunked.apply(HALL, *booking(venue="hall", reminders=["2h"]), later)
    assert [entry["due_at"][:16] for entry in chunked.history(kind="event.reminder")] == ([due] if due else [])


def test_mail_goes_to_the_address_that_the_input_ends_with(chunked):
    chunked.apply(*booking(), notice(), edit("person", "zoe", email="new@example.org"))
    run(chunked)
    assert [mail.recipients for mail in chunked.smtp.received] == [["new@example.org"]] * 2


def test_a_registration_named_twice_is_one(chunked):
    assert chunked.apply(*booking(), HALL, registration(), registration()).new == 4
    assert outcomes(chunked, "registration.confirmed") == ["queued"]


def test_a_booking_after_a_move_hears_only_of_the_booking(chunked):
    chunked.apply(event())
    chunked.apply(event(start="2027-06-01T10:00"), person(), registration())
    assert run(chunked) == ["Registration confirmed: Spring workshop"]


def test_references_reach_across_a_long_input_and_a_late_error_undoes_it_all(office):
    long = [person(), event(), *map(person, crowd(1000)), registration(), registration("guest999")]
    with pytest.raises(UserError, match="record 1005: event: there is no event with the ref 'other'"):
        office.apply({"type": "settings", "timezone": "Asia/Tokyo"}, *long[:-1], registration(event="other"))
    assert office.history() == []
    assert office.apply(*long).new == 1004
    assert planned(office)[0] == "2027-04-26T14:00"


def test_a_record_cannot_refer_to_a_later_one(chunked):
    with pytest.raises(UserError, match="record 2: person: there is no person"):
        chunked.apply(event(), registration(), person())


def test_a_preview_counts_what_would_happen_and_changes_nothing(chunked):
    report = records.preview(records.numbered(*booking(), notice()), COMMAND_LINE)
    assert chunked.history() == []
    assert report == chunked.apply(*booking(), notice())


def test_a_preview_goes_on_after_each_kind_of_error(chunked):
    chunked.apply(*booking())
    before = chunked.history()
    wrong = [
        "not a record",
        edit("event", "untitled"),
        event(end="2027-01-01T10:00"),
        event("backwards", end="2027-01-01T10:00"),
        event("endless", start=None, end="2027-01-01"),
        edit("definition", "huge", amount=10**30, unit="days"),
        edit("definition", "24h", amount=80_000, unit="days"),
        {"type": "settings", "timezone": "Mars"},
        notice("nobody"),
    ]
    data = [record for each in wrong for record in (each, registration(status="waiting"), HALL)]
    report = records.preview(records.numbered(*data), COMMAND_LINE)
    assert [error.where for error in report.errors] == [f"record {number}" for number in range(1, 27, 3)]
    assert chunked.history() == before


def test_a_preview_stops_at_a_hundred_errors(office):
    assert len(records.preview(records.numbered(*[{}] * 150), COMMAND_LINE).errors) == 100
