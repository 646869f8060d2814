from contextlib import closing
from http.client import HTTPConnection
from io import BytesIO

import pytest
from bs4 import BeautifulSoup
from sqlalchemy import select

from tests.support.browser import sqlite_only
from tests.support.cases import client_path
from tests.support.web import add_user, current_values, log_in, value_of
from webapp.accounts.models import Role
from webapp.accounts.submissions import SubmissionRow
from webapp.db import db
from webapp.web.resume import keeping

TEXT = "A long letter.\nIn two lines."


def sign_in_again(client, page, email):
    return client.visit(log_in(client, email, url=page).location)


def test_text_comes_back_after_signing_in_and_is_then_sent_once(office, sign_in, urls):
    form = (client := sign_in()).visit(urls.case)
    client.submit("/account", button="Sign out")
    asked = client.submit(form, {"text": TEXT})
    assert ("Your session has ended" in asked.visible_text, "long letter" in asked.text) == (True, False)
    assert b"long letter" not in b"".join(db.session.scalars(select(SubmissionRow.content)))
    back = client.submit(sign_in_again(client, asked, client.user.email))
    assert (value_of(back, "text"), office.history()) == ([TEXT], [])
    client.submit(back, button="Send message")
    assert len(office.history()) == 1


def test_it_comes_back_at_once_if_another_tab_has_signed_in(sign_in, urls):
    form = (client := sign_in()).visit(urls.case)
    client.submit("/account", button="Sign out")
    log_in(client, client.user.email)
    assert value_of(client.submit(client.submit(form, {"text": TEXT})), "text") == [TEXT]


@pytest.mark.parametrize("other_signs_in_first", [False, True])
def test_another_user_does_not_get_it(office, sign_in, urls, other_signs_in_first):
    form, other = (client := sign_in()).visit(urls.case), add_user().email
    client.delete_cookie("postbook")
    if other_signs_in_first:
        log_in(client, other)
    page = sign_in_again(client, client.submit(form, {"text": TEXT}), other)
    assert ("only for the user who typed it" in page.visible_text, "long letter" in page.text) == (True, False)
    assert office.history() == []


def test_passwords_are_not_kept_and_the_rest_for_a_day(office, sign_in):
    form = (client := sign_in()).visit("/users/new")
    client.delete_cookie("postbook")
    asked = client.submit(form, {"name": "Ben", "password": "his own secret"})
    kept = dict(keeping.find(asked.request.args["next"].rpartition("/")[2]).fields)
    assert (kept["name"], "password" in kept) == ("Ben", False)
    office.wait(days=1)
    assert "kept for a day" in sign_in_again(client, asked, client.user.email).visible_text


def test_a_form_that_this_site_did_not_make_is_not_kept(visitor, urls):
    answer = visitor.post(f"{urls.case}/message", data={"text": TEXT, "owner": "[1,[],[]].forged"})
    assert (answer.location, db.session.scalars(select(SubmissionRow)).all()) == ("/login", [])


def test_text_can_be_copied_after_a_permission_is_lost(sign_in, urls):
    form = (client := sign_in(["cases"])).visit(urls.case)
    db.session.get_one(Role, client.user.role_id).permissions = []
    db.session.commit()
    page = client.submit(form, {"text": TEXT})
    assert (page.status_code, page.soup.textarea.text) == (403, TEXT)


def huge():
    return BytesIO(bytes(70 * 10**6)), "scan.tif"


@sqlite_only
def test_70_mb_is_refused_with_each_forms_own_limit(office, sign_in, visitor, urls):
    client = sign_in()
    page = client.submit(f"{urls.event}/write", {"subject": "Map", "text": TEXT, "attachment": huge()})
    assert ("larger than 2 MB" in page.errors["attachment"], value_of(page, "text")) == (True, [TEXT])
    assert "20 MB" in client.submit(f"{urls.case}?add=document", {"content": huge()}).errors["file"]
    assert " kB" in client.submit("/templates/look", {"logo": huge()}).errors["logo"]
    assert "30 MB" in client.submit("/imports", {"file": huge()}).errors["file"]
    client.submit(urls.case, button="Email the client a link")
    office.drain()
    page = visitor.submit(client_path(office.smtp.received[0]), {"text": TEXT, "content": huge()})
    assert ("larger than 20 MB" in page.visible_text, value_of(page, "text")) == (True, [TEXT])


@sqlite_only
def test_a_file_is_never_stored_in_part(office, sign_in, urls):
    several = {f"file{number}": (BytesIO(bytes(2 * 10**6)), "a") for number in range(20)}
    assert (
        sign_in().send("/imports", {"kind": "people", **several, "file": (BytesIO(b"a@b.org"), "a")}).status_code == 413
    )


@pytest.fixture
def served(live_site):
    with closing(HTTPConnection(live_site.removeprefix("http://"))) as connection:
        yield connection


@sqlite_only
def test_serve_keeps_the_fields_on_both_sides_of_70_mb(sign_in, urls, served):
    url = f"{urls.event}/write"
    form = current_values((client := sign_in()).visit(url).soup.select_one("main form"))
    hidden = {name: form[name][0] for name in ("csrf_token", "submission", "owner")}
    parts = {**hidden, "subject": "Map", "text": TEXT, 'attachment"; filename="a': "0" * 70 * 10**6}
    parts |= {"send_date": "2027-05-01", "send_time": "09:00"}
    body = "".join(f'--b\r\nContent-Disposition: form-data; name="{n}"\r\n\r\n{v}\r\n' for n, v in parts.items())
    cookie = f"postbook={client.get_cookie('postbook').value}"
    served.request(
        "POST", url, f"{body}--b--\r\n", {"Content-Type": "multipart/form-data; boundary=b", "Cookie": cookie}
    )
    form = BeautifulSoup(served.getresponse().read(), "html.parser").select_one("main form")
    assert [error["id"] for error in form.select(".field-error")] == ["attachment-error"]
    assert (current_values(form)["text"], current_values(form)["send_time"]) == ([TEXT], ["09:00"])


@sqlite_only
@pytest.mark.parametrize(("length", "words"), [(2**31, "far more than Postbook takes"), ("x", "malformed")])
def test_serve_refuses_in_its_own_words(served, length, words):
    served.request("POST", "/login", headers={"Content-Type": "multipart/form-data", "Content-Length": length})
    assert words in served.getresponse().read().decode()
