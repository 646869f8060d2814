from tests.support.records import booking
from tests.support.services import wait_until


def test_a_booking_is_confirmed_and_then_reminded_three_times(office):
    office.apply(*booking())
    assert office.tick().summary == "1 due, 1 sent, 0 failed, 0 cancelled, 0 recovered, 0 purged"
    for moment in ("2027-04-26T14:00Z", "2027-05-02T14:00Z", "2027-05-03T12:00Z"):
        office.move_to(moment)
        assert office.tick().sent == 1
    assert [entry["status"] for entry in office.history()] == ["sent"] * 4
    assert [mail.message["Message-ID"] for mail in office.smtp.received] == [e["message_id"] for e in office.history()]


def test_a_worker_sends_the_confirmation_at_once_and_wakes_for_the_reminder(office):
    with office.worker():
        office.apply(*booking())
        wait_until(lambda: office.history(kind="registration.confirmed", status="sent"))
        office.move_to("2027-04-26T14:00Z")
        wait_until(lambda: office.history(kind="event.reminder", status="sent"))
    assert [entry["attempts"][0]["trigger"] for entry in office.history(status="sent")] == ["immediate", "schedule"]
