from base64 import b64encode
from io import BytesIO

import pytest

from tests.support.outbox import copies, statuses
from tests.support.records import booking, crowd, edit, person, registration
from webapp.delivery import claims, messages
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.records import event_messages

TYPED = {"subject": "Parking", "text": "Use the north gate."}
LATER = "2027-04-10T09:00"


@pytest.fixture
def url(office):
    office.apply(*booking(reminders=[]), person("max"), registration("max", status="waiting"), notify=False)
    return f"/events/{office.get(Event, 'workshop').id}"


def message(**fields):
    return {"type": "event_message", "ref": "m1", "event": "workshop", **TYPED, **fields}


def test_it_says_how_many_and_goes_once_with_its_file(office, sign_in, url):
    client, content = sign_in(), bytes(range(256)) * 20
    form = client.visit(f"{url}/write")
    for _ in range(2):
        client.submit(form, TYPED | {"attachment": (BytesIO(content), "Plän.pdf")}, button="Send to 1 person")
    office.tick()
    (mail,) = office.smtp.received
    assert (mail.recipients, mail.message["Subject"]) == (["zoe@example.org"], "Spring workshop: Parking")
    files = {part.get_filename(): part for part in mail.message.iter_attachments()}
    assert (files["Plän.pdf"].get_content(), files["Plän.pdf"].get_content_type()) == (content, "application/pdf")
    assert "1 sent" in client.visit(url).soup.select_one("#messages").text


def test_the_waiting_list_is_an_audience_of_its_own(office, sign_in, url):
    sign_in().submit(f"{url}/write?to=waiting", TYPED)
    office.tick()
    assert copies(office.smtp) == {"max": 1}


def test_a_timed_one_reaches_those_who_are_booked_by_then(office, sign_in, url):
    page = sign_in().submit(f"{url}/write", TYPED | {"send_date": "2027-04-10", "send_time": "09:00"})
    assert "Planned For 1 person at present" in page.visible_text
    office.apply(registration("max", status="confirmed"), registration(status="cancelled"), notify=False)
    office.tick()
    assert not office.smtp.received
    office.move_to(f"{LATER}Z")
    office.tick()
    office.tick()
    assert copies(office.smtp) == {"max": 1}


def test_a_new_time_replaces_the_old(office, url):
    office.apply(message(send_at=LATER), message(send_at="2027-04-11T09:00"))
    for moment, sent in ((f"{LATER}Z", 0), ("2027-04-11T09:00Z", 1)):
        office.move_to(moment)
        office.tick()
        assert len(office.smtp.received) == sent


@pytest.mark.parametrize("send_at", [LATER, None])
def test_it_can_be_withdrawn_until_it_has_gone(office, sign_in, url, send_at):
    office.apply(message(send_at=send_at))
    assert "Message withdrawn Parking" in sign_in().submit(url, button="Yes, withdraw it").visible_text
    office.move_to(f"{LATER}Z")
    office.tick()
    assert not office.smtp.received


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (registration(status="waiting"), "no longer true"),
        (edit("person", "zoe", active=False), "person inactive"),
        (edit("event", "workshop", cancelled=True), "event cancelled"),
    ],
)
def test_it_is_checked_again_before_it_goes(office, url, change, cause):
    office.apply(message())
    office.apply(change, notify=False)
    office.tick()
    assert (office.only()["status"], office.only()["cause"]) == ("cancelled", cause)


def test_it_may_be_about_an_event_that_is_cancelled_and_over(office, url):
    office.apply(edit("event", "workshop", cancelled=True), notify=False)
    office.move_to("2027-06-01T09:00Z")
    office.apply(message())
    office.tick()
    assert office.only()["status"] == "sent"


def test_a_large_audience_is_left_to_a_worker_which_builds_few_at_once(office, url, monkeypatch):
    office.apply(*map(person, crowd(8)), *map(registration, crowd(8)), notify=False)
    monkeypatch.setattr(event_messages, "MOST_IN_A_PAGE", 3)
    monkeypatch.setattr(claims, "MOST_HEAVY", 2)
    sizes, build = [], messages.build
    monkeypatch.setattr(messages, "build", lambda mails, *rest: sizes.append(len(mails)) or build(mails, *rest))
    assert office.apply(message(), in_page=True).mails == 9
    assert office.history() == []
    office.tick()
    assert (statuses(office), max(sizes)) == ({"sent": 9}, 2)


def test_a_file_that_is_too_large_is_refused_and_the_text_kept(office, sign_in, url):
    page = sign_in().submit(f"{url}/write", TYPED | {"attachment": (BytesIO(b"x" * 2_000_001), "big.pdf")})
    assert "larger than 2 MB" in page.errors["attachment"]
    assert "Use the north gate." in page.soup.select_one("#text").text


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"send_at": "2027-03-01T09:00"}, "send_at: has already passed"),
        ({"send_at": "2027-04-10"}, "send_at: needs a time of day"),
        ({"attachment": "not base64!", "attachment_name": "a.txt"}, "attachment: must be the file's bytes"),
        ({"attachment_name": "empty.txt"}, "attachment: needs both"),
        ({"attachment": b64encode(b"x" * 3000).decode(), "attachment_name": "a.txt"}, "who can be sent 2 kB"),
        ({"audience": "cancelled"}, "audience: must be"),
    ],
)
def test_wrong_records_are_refused(office, url, monkeypatch, fields, problem):
    monkeypatch.setattr(event_messages, "MOST_BYTES_IN_ALL", 2000)
    with pytest.raises(UserError, match=problem):
        office.apply(message(**fields))
    assert office.history() == []


def test_what_has_gone_out_cannot_be_rewritten(office, url):
    assert office.apply(message(), message()).unchanged == 1
    with pytest.raises(UserError, match="can only be withdrawn"):
        office.apply(message(text="Use the south gate."))
