import pytest

from tests.support.records import booking, edit, event, person, registration
from tests.support.reminders import outcomes, run, run_at

HALL = edit("venue", "hall", name="Town hall", address="1 Market Street")
BARN = edit("venue", "barn", name="Old barn")
CHANGED = ["Changed: Spring workshop"]


def change(**fields):
    return edit("event", "workshop", **fields)


@pytest.fixture
def booked(office):
    office.apply(HALL, BARN, *booking(venue="hall", reminders=[]), notify=False)
    return office


@pytest.mark.parametrize(
    ("record", "kind", "says"),
    [
        (change(start="2027-05-04T10:00"), "event.changed", "Previous time: Monday, 3 May 2027, 14:00"),
        (change(start=None), "event.changed", "to be announced"),
        (change(end="2027-05-03T16:00"), "event.changed", "14:00–16:00"),
        (change(venue="barn"), "event.changed", "Previous venue: Town hall, 1 Market Street"),
        (edit("venue", "hall", address="9 Mill Lane"), "event.changed", "9 Mill Lane"),
        (edit("venue", "hall", timezone="Asia/Tokyo"), "event.changed", "14:00 (Asia/Tokyo)"),
        ({"type": "settings", "timezone": "Asia/Tokyo"}, "event.changed", "14:00 (Asia/Tokyo)"),
        (change(cancelled=True, start="2027-05-04T10:00"), "event.cancelled", "cancelled"),
    ],
)
def test_confirmed_and_waiting_registrants_hear(booked, record, kind, says):
    others = [registration("ann", status="waiting"), registration("bob", status="cancelled")]
    booked.apply(person("ann"), person("bob"), *others, notify=False)
    assert booked.apply(record).mails == 2
    run(booked)
    assert [(entry["kind"], entry["to"][:3]) for entry in booked.history()] == [(kind, "zoe"), (kind, "ann")]
    assert [says in mail.text for mail in booked.smtp.received] == [True, True]
    still_waiting = [mail.recipients for mail in booked.smtp.received if "still on the waiting list" in mail.text]
    assert still_waiting == ([["ann@example.org"]] if kind == "event.changed" else [])


def test_what_moves_nobody_is_not_announced(booked):
    booked.apply(
        change(title="Talk", description="New", join_link="https://meet.example.org"),
        change(start="2027-05-03T16:00+02:00", timezone="Europe/Berlin"),
        edit("venue", "hall", name="City hall"),
    )
    assert booked.history() == []


@pytest.mark.parametrize("record", [change(cancelled=True), change(venue="barn"), change(start="2027-05-03T13:00")])
def test_nothing_is_announced_about_a_past_event(booked, record):
    booked.move_to("2027-05-04T00:00Z")
    booked.apply(record)
    assert booked.history() == []


def test_a_past_event_that_is_given_a_new_date_is_announced(booked):
    booked.move_to("2027-05-04T00:00Z")
    booked.apply(change(start="2027-06-01T10:00"))
    assert run(booked) == CHANGED


def test_a_time_that_goes_back_and_forth_is_announced_each_time(booked):
    for start in ("2027-05-04T10:00", "2027-05-03T14:00", "2027-05-04T10:00"):
        booked.apply(change(start=start))
        assert run(booked) == CHANGED


def test_several_untold_changes_give_one_mail_against_what_the_person_last_knew(booked):
    for record in (change(start="2027-05-04T10:00"), change(start="2027-05-05T10:00"), change(venue="barn")):
        booked.apply(record)
    assert run(booked) == CHANGED
    assert "Previous time: Monday, 3 May 2027, 14:00" in booked.smtp.received[0].text
    assert "Previous venue: Town hall" in booked.smtp.received[0].text


@pytest.mark.parametrize(
    "slip",
    [
        (change(start="2027-05-04T10:00"), change(start="2027-05-03T14:00")),
        (change(cancelled=True), change(cancelled=False)),
    ],
)
def test_a_slip_undone_before_its_mail_went_is_never_told(booked, slip):
    for record in slip:
        booked.apply(record)
    assert run(booked) == []
    assert [entry["status"] for entry in booked.history()] == ["cancelled"] * 2


def test_a_slip_is_corrected_if_another_mail_has_shown_it(booked):
    booked.smtp.script("rcpt", "451 4.3.0 Later", times=1)
    booked.apply(change(start="2027-05-04T10:00"))
    assert run(booked) == []
    booked.apply(registration(status="waiting"))
    assert len(run(booked)) == 1
    booked.apply(change(start="2027-05-03T14:00"))
    assert run(booked) == CHANGED


def test_a_slip_is_corrected_if_its_mail_may_have_arrived(office):
    office.apply(*booking("drop", reminders=[]), notify=False)
    for start in ("2027-05-04T10:00", "2027-05-03T14:00"):
        office.apply(change(start=start))
        assert run(office) == CHANGED


def test_a_cancelled_event_is_silent_until_it_is_reinstated(booked):
    booked.apply(change(cancelled=True))
    run(booked)
    assert booked.apply(change(start="2027-05-04T10:00")).mails == 0
    booked.apply(change(cancelled=False))
    assert run(booked) == CHANGED
    assert "take place after all" in booked.smtp.received[1].text
    assert "4 May 2027" in booked.smtp.received[1].text


@pytest.mark.parametrize(
    ("first", "then", "cause"),
    [
        (change(venue="barn"), change(venue="hall"), "no longer true"),
        (change(venue="barn"), change(cancelled=True), "event cancelled"),
        (change(venue="barn"), change(start="2027-03-01T10:00"), "event over"),
        (change(venue="barn"), registration("flaky", status="cancelled"), "registration cancelled"),
        (change(venue="barn"), edit("person", "flaky", active=False), "person inactive"),
        (change(cancelled=True), change(cancelled=False), "no longer true"),
        (change(cancelled=True), change(start="2027-03-01T10:00"), "event over"),
        (change(cancelled=True), registration("flaky", status="cancelled"), "registration cancelled"),
        (change(cancelled=True), edit("person", "flaky", active=False), "person inactive"),
    ],
)
def test_a_retry_is_cancelled_when_it_is_no_longer_true(office, first, then, cause):
    office.apply(HALL, BARN, person("flaky"), event(venue="hall", reminders=[]), registration("flaky"), notify=False)
    office.apply(first)
    assert office.tick().failed == 1
    office.apply(then, notify=False)
    assert run_at(office, "2027-04-01T09:00") == []
    assert outcomes(office, office.only(status="cancelled")["kind"]) == [cause]
