import time

import pytest

from tests.support.records import booking, edit, event, person, registration
from tests.support.reminders import HOURS, planned, run
from webapp.errors import UserError

HALL = edit("venue", "hall", name="Town hall", timezone="Asia/Tokyo")


def test_the_zone_is_the_events_else_the_venues_else_the_sites(office):
    office.apply(*booking(reminders=["2h"]))
    assert planned(office) == [HOURS]
    steps = [
        ([{"type": "settings", "timezone": "Europe/Berlin"}], "10:00"),
        ([HALL, edit("event", "workshop", venue="hall")], "03:00"),
        ([edit("event", "workshop", timezone="America/New_York")], "16:00"),
        ([edit("venue", "hall", timezone="Asia/Kolkata")], "16:00"),
        ([edit("event", "workshop", timezone=None)], "06:30"),
        ([edit("venue", "hall", timezone=None)], "10:00"),
    ]
    for records, due in steps:
        office.apply(*records)
        assert planned(office) == [f"2027-05-03T{due}"]


def test_a_start_with_an_offset_keeps_its_moment_when_the_zone_changes(office):
    office.apply(*booking(start="2027-05-03T16:00+02:00", reminders=["2h"]))
    assert office.settings(timezone="Asia/Tokyo").mails == 0
    assert planned(office) == [HOURS]
    run(office)
    assert "23:00 (Asia/Tokyo)" in office.smtp.received[0].text


@pytest.fixture
def server_far_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Kiritimati")
        time.tzset()
        yield
    time.tzset()


def test_the_servers_zone_never_matters(office, server_far_east):
    assert time.localtime().tm_gmtoff == 14 * 3600
    office.apply(*booking(reminders=["2h"]), event("fair", start="2027-05-03", reminders=["7d"]))
    office.apply(registration(event="fair"), notify=False)
    assert planned(office) == ["2027-04-26T09:00", HOURS]
    run(office)
    assert "Monday, 3 May 2027, 14:00 (UTC)" in office.smtp.received[0].text


def test_an_all_day_event_starts_at_the_reference_time_in_its_zone(office):
    office.apply(*booking(start="2027-05-03", timezone="Europe/Berlin"))
    assert planned(office) == ["2027-04-26T07:00", "2027-05-02T07:00", "2027-05-03T05:00"]
    assert office.settings(all_day_time="11:30").mails == 0
    assert planned(office) == ["2027-04-26T09:30", "2027-05-02T09:30", "2027-05-03T07:30"]
    run(office)
    assert "Monday, 3 May 2027\n" in office.smtp.received[0].text


@pytest.mark.parametrize(
    ("start", "offset", "due"),
    [
        ("2028-03-26T10:00", (1, "days"), "2028-03-25T09:00"),  # 23 hours, as the clocks go forward.
        ("2028-03-26T10:00", (24, "hours"), "2028-03-25T08:00"),
        ("2028-03-26T10:00", (1440, "minutes"), "2028-03-25T08:00"),
        ("2027-10-31T10:00", (1, "days"), "2027-10-30T08:00"),  # 25 hours, as they go back.
        ("2027-10-31T10:00", (24, "hours"), "2027-10-30T09:00"),
        ("2027-10-31", (7, "days"), "2027-10-24T07:00"),
        ("2028-03-27T02:30", (1, "days"), "2028-03-26T01:30"),  # No 02:30 that night: 03:30.
        ("2027-11-01T02:30", (1, "days"), "2027-10-31T00:30"),  # Two of them: the first.
    ],
)
def test_days_keep_the_wall_clock_and_hours_are_elapsed_time(office, start, offset, due):
    definition = edit("definition", "own", amount=offset[0], unit=offset[1])
    office.apply(definition, *booking(start=start, timezone="Europe/Berlin", reminders=["own"]))
    assert planned(office) == [due]


@pytest.mark.parametrize(
    ("start", "problem"),
    [("2028-03-26T02:30", "does not exist"), ("2027-10-31T02:30", r"happens twice.*02:30\+02:00 or .*02:30\+01:00")],
)
def test_a_start_that_a_clock_change_skips_or_repeats_is_refused(office, start, problem):
    with pytest.raises(UserError, match=f"start: .*{problem}"):
        office.apply(event(start=start, timezone="Europe/Berlin"))


@pytest.mark.parametrize(
    ("zone", "start", "theirs"),
    [
        ("America/New_York", "2027-05-03T14:00", "08:00 (America/New_York)"),
        ("Europe/Paris", "2027-05-03T14:00", None),
        ("Africa/Lagos", "2027-05-03T14:00", "13:00 (Africa/Lagos)"),
        ("Africa/Lagos", "2027-12-03T14:00", None),
        ("America/New_York", "2027-05-03", None),
        (None, "2027-05-03T14:00", None),
    ],
)
def test_a_persons_own_time_is_shown_only_when_it_differs(office, zone, start, theirs):
    office.apply(person(timezone=zone), event(start=start, timezone="Europe/Berlin"), registration())
    run(office)
    text = office.smtp.received[0].text
    assert ("Your time" in text) == bool(theirs)
    assert not theirs or (theirs in text and "14:00 (Europe/Berlin)" in text)


@pytest.mark.parametrize(
    ("own", "site", "day"),
    [("de-AT", "en", "Montag"), (None, "fr", "lundi"), ("xx", "es", "lunes"), (None, "en", "Monday")],
)
def test_mail_is_in_the_persons_language_else_the_sites(office, own, site, day):
    office.settings(language=site)
    office.apply(person(language=own), event(), registration())
    run(office)
    assert day in office.smtp.received[0].text
