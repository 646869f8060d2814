"""A double click sends the form twice with the same cookie. A reload sends it again with the first answer's."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from sqlalchemy import func, select

from tests.support.records import user
from tests.support.web import PASSWORD, Client, is_signed_in
from webapp.accounts import api_tokens, submissions
from webapp.accounts.models import User
from webapp.accounts.submissions import Submission, SubmissionRow
from webapp.db import db, waiting

NEW_USER = {"name": "Ben", "email": "ben@example.org"}


def twin_of(client):
    twin = Client(client.application)
    twin.set_cookie("postbook", client.get_cookie("postbook").value)
    return twin


def double_click(client, url, fields=None, button=None):
    page = client.visit(url)
    twin_of(client).submit(page, fields, button, follow_redirects=False)
    return client.submit(page, fields, button)


def count(model):
    db.session.rollback()
    return db.session.scalar(select(func.count()).select_from(model))


def test_a_user_is_added_and_invited_once(office, sign_in):
    page = double_click(sign_in(), "/users/new", NEW_USER)
    assert (page.request.path, page.visible_text.count("Ben is added"), page.errors) == ("/users", 1, {})
    assert len(office.history(kind="user.invitation")) == 1


def test_requests_at_the_same_moment_act_once_and_all_succeed(office, sign_in):
    page, start = (client := sign_in()).visit("/users/new"), Barrier(3)

    def click(twin):
        start.wait()
        return twin.submit(page, NEW_USER).visible_text

    with ThreadPoolExecutor(3) as pool:
        assert ["Ben is added" in text for text in pool.map(click, [twin_of(client) for _ in range(3)])] == [True] * 3
    assert len(office.history(kind="user.invitation")) == 1


@pytest.mark.parametrize("first_cookie_arrives", [False, True])
def test_save_and_sign_in_signs_in(office, sign_in, visitor, first_cookie_arrives):
    sign_in().submit("/users/new", NEW_USER)
    office.drain()
    link = next(word for word in office.smtp.received[0].text.split() if "/password/" in word)
    form = visitor.visit(link[link.index("/password/") :])
    stranger = Client(office.app)
    stranger.visit("/login")
    (visitor if first_cookie_arrives else twin_of(visitor)).submit(form, {"password": PASSWORD}, follow_redirects=False)
    assert "Your password is set" in visitor.submit(form, {"password": PASSWORD}).visible_text
    assert is_signed_in(visitor)
    assert (stranger.submit(form, {"password": PASSWORD}).status_code, is_signed_in(stranger)) == (400, False)


def test_a_new_password_does_not_sign_its_owner_out(sign_in):
    page = double_click(client := sign_in(), "/account/password", {"current": PASSWORD, "password": "another one"})
    assert ("Your password is changed" in page.visible_text, is_signed_in(client)) == (True, True)


def test_a_reload_shows_the_same_token_but_not_after_signing_out(sign_in):
    form = (client := sign_in()).visit("/tokens")
    first, second = (client.submit(form, {"name": "Shop"}).soup.select_one("#secret").text for _ in range(2))
    assert (first, count(api_tokens.ApiToken)) == (second, 1)
    assert first.encode() not in b"".join(db.session.scalars(select(SubmissionRow.content)))
    client.submit("/account", button="Sign out")
    assert first not in client.submit(form, {"name": "Shop"}).text


@pytest.mark.parametrize(
    ("url", "button"), [("/settings", "Send a test mail"), ("/templates/event.reminder/en", "Send me a test")]
)
def test_a_reload_sends_no_second_test_mail(office, sign_in, url, button):
    form = (client := sign_in()).visit(url)
    answers = [client.submit(form, button=button) for _ in range(2)]
    assert ([one.status_code for one in answers], len(office.history())) == ([200, 200], 1)
    client.submit(answers[1], button=button)
    assert len(office.history()) == 2


def test_a_refused_form_is_judged_afresh(office, sign_in):
    office.apply(user("ben"))
    form = (client := sign_in()).visit("/users/new")
    assert "email" in client.submit(form, NEW_USER).errors
    office.apply(user("ben", email="other@example.org"))
    assert "Ben is added" in client.submit(form, NEW_USER).visible_text


def test_a_script_needs_none_of_the_hidden_fields(office, sign_in):
    sign_in().send("/users/new", NEW_USER | {"role": "staff"})
    assert count(User) == 2


def test_a_twin_of_a_request_that_died_says_so(sign_in, monkeypatch):
    form = (client := sign_in()).visit("/users/new")
    monkeypatch.setattr(waiting, "REQUEST_SECONDS", 0)
    monkeypatch.setattr(submissions.Submission, "store", lambda *_: None)
    client.submit(form, NEW_USER)
    assert (client.submit(form, NEW_USER).soup.h1.text, count(User)) == ("Sent already", 2)


def test_answers_expire_and_can_be_erased(office, sign_in):
    (client := sign_in()).submit("/users/new", NEW_USER)
    office.wait(days=1)
    client.submit("/account", {"name": "Ada"})
    assert count(SubmissionRow) == 1
    submissions.erase_contents()
    db.session.commit()
    assert count(SubmissionRow) == 0


def test_a_form_whose_request_died_can_be_sent_again_soon(office):
    assert Submission("a form").claim()
    assert not Submission("a form").claim()
    office.wait(minutes=4)
    assert Submission("a form").claim()
    Submission("a form").store("its answer")
    office.wait(hours=23)
    assert Submission("a form").read() == "its answer"
