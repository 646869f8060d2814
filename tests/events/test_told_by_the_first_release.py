"""After an upgrade, changes are told against the mail that the first release sent."""

from datetime import datetime

import pytest
import time_machine

from tests.support.first_release import store_rows
from tests.support.office import TODAY
from tests.support.programs import postbook
from tests.support.records import edit, lines
from tests.support.smtp import SmtpServer

BOOKED, MOVED = (datetime.fromisoformat(f"2027-03-0{day}T10:00") for day in (1, 2))
WAS = {"start": "2027-05-03T14:00:00+00:00", "end": None, "zone": "UTC", "all_day": False, "venue": ""}
# The event moved from Monday to Tuesday. This is what became of each person's news of that.
NEWS = {"heard": "sent", "missed": "failed", "waits": "queued"}


def first_release_rows():
    event = {"ref": "workshop", "uid": "old-uid", "title": "Workshop", "description": "", "zone": "UTC"}
    event |= {"start": "2027-05-04T14:00:00", "all_day": False, "cancelled": False, "reminders_on": False}
    event |= dict.fromkeys(("starts_at", "over_at"), datetime.fromisoformat(event["start"]))
    yield "events", {"id": 1, **event, "definition_ids": [], "revision": 1, "announced": 1, "revised_at": MOVED}
    for number, (name, status) in enumerate(NEWS.items(), 1):
        address = f"{name}@example.org"
        yield "people", {"id": number, "ref": name, "name": name, "email": address, "active": True, "verified": True}
        booking = {"event_id": 1, "person_id": number, "status": "confirmed", "revision": 1, "announced": 1}
        yield "registrations", {"id": number, **booking, "created_at": BOOKED, "changed_at": BOOKED}
        payload = {"registration": number, "revision": 1}
        yield from mail(number, address, "registration.confirmed", "sent", payload | {"was": None}, BOOKED)
        yield from mail(10 + number, address, "event.changed", status, payload | WAS | {"reinstated": False}, MOVED)


def mail(number, address, kind, status, payload, at):
    row = {"id": number, "kind": kind, "topic": "event:1", "recipient": f"person:{payload['registration']}"}
    row |= {"payload": payload, "needs_link": False, "to_name": "", "to_address": address, "subject": kind}
    row |= {"status": status, "priority": 0, "created_at": at, "due_at": at}
    yield "notifications", row | {"next_attempt_at" if status == "queued" else "finished_at": at}
    if status != "queued":
        attempt = {"notification_id": number, "claim": number, "at": at.replace(minute=1), "outcome": status}
        yield "attempts", attempt | {"trigger": "immediate", "server": "", "detail": "", "duration_ms": 1}


@pytest.fixture
def smtp():
    with SmtpServer() as server, time_machine.travel(TODAY.timestamp()):
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def run(request, smtp, tmp_path):
    env = {"POSTBOOK_HOME": str(tmp_path), "SECRET_KEY": "a secret", "SMTP_URL": smtp.url, "MAIL_FROM": "a@example.org"}
    if request.param == "postgresql":
        env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    store_rows(env, first_release_rows())

    def run(*arguments, stdin=None):
        done = postbook(env, *arguments, stdin=stdin)
        assert done.exit_code == 0, done.output

    run("migrate")
    return run


def previous_days(smtp):
    return {
        mail.recipients[0].partition("@")[0]: mail.text.partition("Previous time: ")[2][:3] for mail in smtp.received
    }


def test_pending_news_goes_under_the_old_uid_and_nothing_else_does(run, smtp):
    run("tick", "--drain")
    assert previous_days(smtp) == {"waits": "Mon"}
    (entry,) = (part for part in smtp.received[0].message.walk() if part.get_content_type() == "text/calendar")
    assert b"UID:old-uid\r\nSEQUENCE:10001\r\n" in entry.get_payload(decode=True)


@pytest.mark.parametrize(
    ("start", "expected"),
    [("2027-05-05T14:00", {"heard": "Tue", "missed": "Mon", "waits": "Mon"}), ("2027-05-03T14:00", {"heard": "Tue"})],
)
def test_the_next_change_is_told_against_what_each_person_had(run, smtp, start, expected):
    run("apply", "-", stdin=lines(edit("event", "workshop", start=start)))
    run("tick", "--drain")
    assert (previous_days(smtp), len(smtp.received)) == (expected, len(expected))
