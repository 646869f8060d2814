import io
import time
from zipfile import ZipFile

import pytest
from icalendar import Calendar

from tests.support import why
from tests.support.cases import case, inbox, item, open_case
from tests.support.imports import stored
from tests.support.records import booking, edit, notice, person, sender, user
from tests.support.services import wait_until
from webapp.cases.models import Case
from webapp.events.models import Event
from webapp.outbox.senders import Sender
from webapp.people.models import Person

COURSES = ("Evening courses <courses@school.example>", "desk@example.org", "courses@school.example", "school.example")
SITE = ("postbook@example.org", None, "postbook@example.org", "example.org")


def origin(mail):
    """From, Reply-To, the envelope's sender and the domain of the Message-ID."""
    message = mail.message
    return message["From"], message["Reply-To"], mail.sender, message["Message-ID"].rstrip(">").partition("@")[2]


def organizer(mail):
    part = next(part for part in mail.message.walk() if part.get_content_type() == "text/calendar")
    found = Calendar.from_ical(part.get_content()).walk("VEVENT")[0]["ORGANIZER"]
    return found.params.get("CN"), str(found)


@pytest.fixture
def courses(office, spare):
    office.apply(sender(reply_to="desk@example.org", account="spare"))


def test_all_mail_of_an_event_is_from_its_sender(office, spare, courses):
    office.apply(*booking(sender="courses", reminders=["2h"]), notice())
    office.drain()
    office.apply(edit("event", "workshop", start="2027-05-03T15:00"))
    office.drain()
    office.apply(edit("event_message", "news", event="workshop", subject="News", text="Hello"))
    office.drain()
    office.move_to("2027-05-03T13:00:30+00:00")
    office.drain()
    assert [origin(mail) for mail in spare.received] == [COURSES] * 4
    assert [organizer(mail) for mail in spare.received[:2]] == [("Evening courses", f"mailto:{COURSES[2]}")] * 2
    assert [origin(mail) for mail in office.smtp.received] == [SITE]


def test_client_and_staff_hear_from_the_sender_of_their_case(office, spare, courses):
    office.apply(person(), user(), case(sender="courses"), case("other"))
    office.drain()
    for address in ("zoe@example.org", "ines@example.org"):
        assert [origin(mail) for mail in spare.to(address)] == [COURSES]
        assert [origin(mail) for mail in office.smtp.to(address)] == [SITE]


def test_a_sender_takes_nothing_from_the_sites_own(office):
    office.settings(sender_name="Town", reply_to="town@example.org")
    office.apply(sender(name=""), *booking(sender="courses"))
    office.drain()
    assert origin(inbox(office, "zoe")[0])[:2] == ("courses@school.example", None)


def test_a_name_stays_text_in_the_header(office):
    office.apply(sender(name='Zoë "Z", <z@x.net>\r\nBcc: y@x.net'), *booking(sender="courses"))
    office.drain()
    [mail] = office.smtp.received
    [address] = mail.message["From"].addresses
    assert (address.display_name, address.addr_spec) == ('Zoë "Z", <z@x.net> Bcc: y@x.net', COURSES[2])
    assert (mail.message["Bcc"], organizer(mail)[1]) == (None, f"mailto:{COURSES[2]}")


def test_waiting_mail_follows_a_change_of_sender_and_of_choice(office, spare):
    office.apply(sender(name="Earlier", email="earlier@example.net"), *booking(sender="courses"))
    open_case(office, sender="courses")
    office.apply(item("message"))
    office.apply(sender(reply_to="desk@example.org", account="spare"), edit("case", "permit", sender=None))
    office.drain()
    assert [origin(mail) for mail in spare.received] == [COURSES]
    assert [origin(mail) for mail in office.smtp.received] == [SITE]


def test_a_retry_is_from_the_new_sender_under_its_first_message_id(office, spare, courses):
    office.apply(*booking("flaky"))
    office.drain()
    first = office.only(kind="registration.confirmed")["message_id"]
    office.apply(edit("event", "workshop", sender="courses"), sender(account="default"))
    office.wait(minutes=11)
    office.drain()
    [mail] = office.smtp.received
    assert (origin(mail)[:3], mail.message["Message-ID"]) == (COURSES[:3], first)


def test_mail_waits_and_says_why_while_its_account_is_gone(office, spare, courses, sign_in):
    office.apply(*booking(sender="courses"), notice(), user(), case(sender="courses"))
    office.set_env(MAIL_ACCOUNT_SPARE=None)
    office.drain()
    assert [origin(mail) for mail in office.smtp.received + spare.received] == [SITE]
    waiting, client = office.only(kind="registration.confirmed"), sign_in()
    assert (waiting["status"], waiting["attempts"]) == ("queued", [])
    assert "no_server" in why.causes(why.of_event(office)) & why.causes(why.of_case(office))
    reason = "spare, is not configured, so any mail from it waits. Set MAIL_ACCOUNT_SPARE and restart"
    page = client.get("/senders")
    assert reason in page.soup.select_one(".site-alert").text
    assert "spare Not set" in page.visible_text
    assert reason in client.get(f"/history/{waiting['id']}").soup.select_one(".verdict").text
    office.set_env(MAIL_ACCOUNT_SPARE=spare.url)
    office.drain()
    assert [origin(mail) for mail in spare.received] == [COURSES] * 3


@pytest.mark.parametrize(
    ("held", "mend"),
    [
        (booking(sender="courses"), sender(account="default")),
        (booking(sender="courses"), edit("event", "workshop", sender=None)),
        ([person(), user(), case(sender="courses")], edit("case", "permit", sender=None)),
    ],
)
def test_a_worker_sends_held_mail_as_soon_as_a_change_lets_it_go(office, courses, held, mend):
    office.set_env(MAIL_ACCOUNT_SPARE=None)
    office.settings(profile="manual")
    with office.worker():
        office.apply(*held, person("ann"), notice("ann"))
        wait_until(lambda: office.history(status="sent"))
        time.sleep(1.5)  # Until the worker has noticed the new mail by itself too, and is idle.
        assert not inbox(office, "zoe")
        office.apply(mend)
        office.smtp.wait_for(2, timeout=2)


def test_an_attempt_names_its_account_unless_there_is_only_the_default(office, spare, courses, sign_in):
    office.apply(*booking(sender="courses"), notice())
    office.drain()
    client = sign_in()

    def shown():
        pages = [client.get(f"/history/{mail['id']}").visible_text for mail in office.history(status="sent")]
        with client.send(f"/evidence?about=person:{office.get(Person, 'zoe').id}") as answer:
            report = ZipFile(io.BytesIO(answer.data)).read("report.html").decode()
        return [(f"Account: {name}" in "".join(pages), f"account {name}" in report) for name in ("spare", "default")]

    assert shown() == [(True, True), (True, True)]
    office.set_env(MAIL_ACCOUNT_SPARE=None)
    assert shown() == [(True, True), (False, False)]


def test_the_test_mail_goes_as_any_sender(office, spare, courses, sign_in):
    client = sign_in()
    assert list(client.submit("/settings", {"to": "me@example.org", "sender": "nobody"}).errors) == ["sender"]
    page = client.submit("/settings", {"to": "me@example.org", "sender": "courses"})
    client.submit("/settings", {"to": "me@example.org"})
    office.set_env(MAIL_ACCOUNT_SPARE=None)
    assert "spare, is not configured" in client.get(page.request.url).soup.select_one("#server [role=status]").text
    office.set_env(MAIL_ACCOUNT_SPARE=spare.url)
    office.drain()
    assert [origin(mail) for mail in spare.received + office.smtp.received] == [COURSES, SITE]
    text = client.get(f"/history/{office.history()[0]['id']}").visible_text
    assert (f"About {COURSES[0]}" in text, "Evidence bundle" in text) == (True, False)


def test_erasing_a_client_leaves_the_sender(office, courses, sign_in):
    office.apply(*booking(sender="courses"), user(), case(sender="courses"))
    office.drain()
    sign_in().submit(f"/people/{office.get(Person, 'zoe').id}/erase", {"understood": True})
    assert (stored(Person, "ref"), stored(Case, "ref"), stored(Sender, "ref")) == ([], [], [("courses",)])
    assert office.get(Event, "workshop").sender.ref == "courses"
