import pytest

from tests.support.outbox import act, at_once, copies, outcomes
from tests.support.records import edit, notices_to
from webapp import clock
from webapp.db import db
from webapp.errors import UserError
from webapp.outbox.actions import cancel_many, resend, retry
from webapp.outbox.composing.templates import TemplateVersion


def attempted(office, name):
    office.apply(*notices_to(name))
    office.tick()
    return office.only()["id"]


def test_retry_attempts_the_same_notification_now_and_names_who_asked(office):
    act(retry, attempted(office, "flaky"))
    office.tick()
    entry = office.only(status="sent")
    assert [attempt["trigger"] for attempt in entry["attempts"]] == ["immediate", "Ines"]
    assert entry["notes"][0]["text"] == "Ines asked for a retry."


def test_retry_of_a_final_failure_makes_one_attempt(office):
    office.settings(event_attempts=1)
    act(retry, attempted(office, "tempfail"))
    office.tick()
    entry = office.only(status="failed")
    assert (outcomes(entry), entry["next_attempt_at"]) == (["failed"] * 2, None)


def test_sent_mail_cannot_be_retried_nor_pending_mail_resent(office):
    office.apply(*notices_to("zoe", "tempfail"))
    office.tick()
    with pytest.raises(UserError, match="Only failed mail"):
        act(retry, office.only(status="sent")["id"])
    with pytest.raises(UserError, match="still pending"):
        act(resend, office.only(status="failed")["id"])


def test_resend_is_a_new_mail_from_current_data_and_leaves_the_original(office):
    original_id = attempted(office, "zoe")
    original = office.only()
    office.apply(
        edit("person", "zoe", email="new@example.org"), edit("notice", "notice-zoe", text="Walk."), notify=False
    )
    wording = {"subject": "Again: {{ subject }}", "body": "{{ text }}", "author": "Ines", "created_at": clock.now()}
    db.session.add(TemplateVersion(name="notice", language="en", version=1, **wording))
    act(resend, original_id)
    office.tick()
    again = office.only(resend_of=original_id)
    assert (again["to"], again["subject"], again["status"]) == ("new@example.org", "Again: Parking", "sent")
    assert again["attempts"][0]["trigger"] == "Ines"
    assert again["message_id"] != original["message_id"]
    assert "Walk." in office.smtp.received[1].text
    assert office.only(id=original_id) == original


@pytest.mark.parametrize(("action", "name"), [(retry, "flaky"), (resend, "zoe")])
def test_what_a_person_asks_for_is_checked_too(office, action, name):
    notification_id = attempted(office, name)
    office.apply(edit("person", name, active=False))
    act(action, notification_id)
    assert office.tick().summary.startswith("1 due, 0 sent, 0 failed, 1 cancelled")


@pytest.mark.parametrize("from_page", [True, False])
@pytest.mark.parametrize(("action", "name", "seen"), [(retry, "tempfail", 1), (resend, "zoe", 0)])
def test_a_double_click_does_it_once(office, action, name, seen, from_page):
    notification_id, seen = attempted(office, name), seen if from_page else None
    at_once(office, lambda: act(action, notification_id, seen))
    office.tick()
    act(action, notification_id, seen)
    office.tick()
    assert sum(len(entry["attempts"]) for entry in office.history()) == 2


def test_a_later_resend_is_a_new_one(office):
    notification_id = attempted(office, "zoe")
    for seen in (0, 1):
        act(resend, notification_id, seen)
    office.tick()
    assert copies(office.smtp) == {"zoe": 3}


def test_cancelling_by_hand_stops_pending_mail_only(office):
    office.apply(*notices_to("zoe", "flaky"))
    office.tick()
    cancel_many([entry["id"] for entry in office.history()], "Ines")
    db.session.commit()
    office.wait(minutes=10)
    office.tick()
    assert office.only(status="cancelled")["reason"] == "Cancelled by Ines."
    assert copies(office.smtp) == {"zoe": 1}
