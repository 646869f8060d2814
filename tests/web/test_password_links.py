import re
from email import message_from_bytes, policy

import pytest
from sqlalchemy import select

from tests.support.web import Client, add_user, is_signed_in, log_in
from webapp.db import db
from webapp.outbox.models import StoredMessage
from webapp.web.auth import views

NEW = {"password": "a new password"}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(views, "_RESET_SECONDS", 0)


def link_in(data):
    text = message_from_bytes(data, policy=policy.default).get_body(["plain"]).get_content()
    found = re.search(r"https://postbook.example.org(/password/\d+\.[\w.-]+)", text)
    return found and found[1]


def mailed_link(office):
    office.drain()
    return link_in(office.smtp.received[-1].data)


def test_a_reset_works_once_and_ends_other_sessions(office, sign_in, visitor):
    old = sign_in()
    visitor.submit("/password", {"email": old.user.email})
    link = mailed_link(office)
    assert [visitor.get(link).status_code for _ in range(2)] == [200, 200]
    assert list(visitor.submit(link, {"password": "short"}).errors) == ["password"]
    assert is_signed_in(old)
    visitor.submit(link, NEW)
    assert (is_signed_in(visitor), is_signed_in(old), visitor.get(link).status_code) == (True, False, 404)
    assert log_in(old, old.user.email).status_code == 200
    assert log_in(old, old.user.email, NEW["password"]).status_code == 302


def test_the_link_reaches_its_recipient_alone(office, visitor):
    office.settings(bcc_emails=["archive@example.org"])
    visitor.submit("/password", {"email": add_user().email})
    office.drain()
    own, copy = (mail.data for mail in office.smtp.received)
    assert link_in(own).rpartition(".")[2] not in str(office.row().payload)
    assert not any(map(link_in, [copy, *(stored.data for stored in db.session.scalars(select(StoredMessage)))]))


def test_the_host_header_never_gets_into_a_link(office, visitor):
    office.set_env(BASE_URL=None)
    visitor.submit(visitor.get("http://other.example/password"), {"email": add_user().email})
    office.drain()
    assert (office.only()["status"], office.smtp.received) == ("queued", [])


def test_the_answer_does_not_say_who_has_an_account(office, visitor):
    addresses = (add_user().email, add_user(active=False).email, "nobody@example.org")
    assert len({visitor.submit("/password", {"email": email}).visible_text for email in addresses}) == 1
    assert office.only()["to"] == addresses[0]


@pytest.mark.parametrize("known", [True, False])
def test_an_address_gets_three_resets_an_hour(visitor, known):
    email = add_user().email if known else "nobody@example.org"
    assert [visitor.submit("/password", {"email": email}).status_code for _ in range(4)] == [200, 200, 200, 429]


def test_a_reset_expires_after_two_hours(office, visitor):
    visitor.submit("/password", {"email": add_user().email})
    link = mailed_link(office)
    office.wait(minutes=119)
    assert visitor.get(link).status_code == 200
    office.wait(minutes=2)
    assert visitor.get(link).status_code == 404


def test_a_link_is_for_one_user(office, visitor):
    user, other = add_user(), add_user()
    visitor.submit("/password", {"email": user.email})
    assert visitor.get(mailed_link(office).replace(f"/{user.id}.", f"/{other.id}.")).status_code == 404


@pytest.mark.parametrize("change", [{"active": False}, {"email": "moved@example.org"}])
def test_a_change_to_the_user_kills_the_link_and_cancels_waiting_mail(office, visitor, change):
    user = add_user("staff")
    visitor.submit("/password", {"email": user.email})
    link = mailed_link(office)
    visitor.submit("/password", {"email": user.email})
    office.apply({"type": "user", "ref": user.ref, **change})
    office.drain()
    assert [mail["status"] for mail in office.history()] == ["sent", "cancelled"]
    assert visitor.get(link).status_code == 404


def test_an_invited_user_chooses_a_password(office, sign_in):
    admin, invited = sign_in(), Client(office.app)
    assert "No password yet" in admin.submit("/users/new", {"email": "new@example.org"}).visible_text
    link = mailed_link(office)
    assert office.only()["kind"] == "user.invitation"
    office.wait(hours=71)
    invited.submit(link, NEW)
    assert "new@example.org · staff" in invited.get("/account").visible_text


def test_an_admin_sends_a_reset(office, sign_in, visitor):
    sign_in().submit(f"/users/{add_user().id}", button="Send a password reset")
    assert visitor.get(mailed_link(office)).status_code == 200
