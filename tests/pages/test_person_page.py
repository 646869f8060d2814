from sqlalchemy import select

from tests.support.cases import case
from tests.support.records import booking, person, user
from webapp.db import db
from webapp.people.models import Person


def url(office, ref="zoe"):
    return f"/people/{office.get(Person, ref).id}"


def test_a_person_is_created_found_and_edited(office, sign_in):
    client = sign_in(["cases"])
    assert "name" in client.submit("/people/new", {"name": ""}).errors
    refused = client.submit("/people/new", {"name": "Zoë", "email": "zoe(at)example.org"})
    assert list(refused.errors) == ["email"]
    shown = client.submit(refused, {"email": "zoe@example.org"})
    client.submit(f"{shown.request.path}/edit", {"verified": False, "language": "fr"})
    saved = db.session.scalars(select(Person)).one()
    assert (saved.name, saved.active, saved.verified, saved.language) == ("Zoë", True, False, "fr")
    assert "zoe@example.org Not verified" in client.visit("/people?q=ZOË").visible_text


def test_an_edit_keeps_a_language_that_has_no_translation(office, sign_in):
    office.apply(person(language="pl"))
    sign_in().submit(f"{url(office)}/edit", {"name": "Zofia"})
    assert office.get(Person, "zoe").language == "pl"


def test_each_part_needs_its_own_permission(office, sign_in):
    office.apply(*booking(), user())
    office.apply(case(), notify=False)
    office.tick()
    staff, auditor, organiser = (sign_in(role).visit(url(office)) for role in ("staff", "auditor", ["events"]))
    assert all(words in staff.visible_text for words in ("3 scheduled", "1 sent", "Work permit", "Send a notice"))
    assert "Reminder: Spring workshop" in auditor.visible_text
    assert not any(words in auditor.visible_text for words in ("Work permit", "Edit", "Erase", "Record an opt-out"))
    assert not any(words in organiser.visible_text for words in ("Work permit", "Reminder: Spring workshop"))


def test_a_suppressed_address_is_explained(office, sign_in):
    office.apply(*booking("reject"))
    office.tick()
    text = sign_in().visit(url(office, "reject")).visible_text
    assert "on the suppression list" in text
    assert "550 5.1.1" in text


def test_a_notice_goes_once(office, sign_in):
    office.apply(person())
    client = sign_in()
    form = client.visit(f"{url(office)}/notice")
    assert "text" in client.submit(form, {"subject": "Parking"}).errors
    for _ in range(2):
        client.submit(form, {"subject": "Parking", "text": "Use the north gate."})
    office.tick()
    assert ["north gate" in mail.text for mail in office.smtp.received] == [True]
