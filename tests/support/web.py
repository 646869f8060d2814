"""A client that uses the pages as a browser without JavaScript would, CSRF tokens included."""

import contextvars
from functools import cached_property, partial
from itertools import count
from urllib.parse import urljoin

import pytest
from bs4 import BeautifulSoup
from flask import Response, has_app_context
from flask.testing import FlaskClient
from sqlalchemy import select
from werkzeug.security import generate_password_hash

from webapp.accounts import passwords, signing_in
from webapp.accounts.models import Role, User
from webapp.audit import AuditEntry
from webapp.db import db

PASSWORD = "correct horse battery"
_QUICK_HASH = generate_password_hash(PASSWORD, "pbkdf2:sha256:1")
_DECOY = generate_password_hash("the password of nobody", "pbkdf2:sha256:1")
_numbers = count(1)


class Page(Response):
    @cached_property
    def soup(self):
        return BeautifulSoup(self.text, "html.parser")

    @property
    def visible_text(self):
        return " ".join((self.soup.body or self.soup).get_text(" ").split())

    @property
    def errors(self):
        """The message under each marked field, by the field's id."""
        return {error["id"].removesuffix("-error"): error.text for error in self.soup.select(".field-error")}


class Client(FlaskClient):
    user = _token = None

    def __init__(self, app):
        super().__init__(app, Page, use_cookies=True)

    def open(self, *arguments, **options):
        # A fresh context, or the test's own would lend its `g` and its database session to every request.
        if has_app_context():
            db.session.rollback()
        return contextvars.Context().run(super().open, *arguments, **{"buffered": True, **options})

    def visit(self, url):
        return self.get(url, follow_redirects=True)

    def submit(self, page, fields=None, button=None, follow_redirects=True, **options):
        """Send the form of a page or address that has these fields and this button. False unticks a box."""
        page, fields = self.visit(page) if isinstance(page, str) else page, fields or {}
        form, pressed = _find_form(page, fields, button)
        values = current_values(form) | fields
        values |= {pressed["name"]: pressed.get("value", "")} if pressed and pressed.get("name") else {}
        values = {name: "y" if value is True else value for name, value in values.items() if value is not False}
        url = urljoin(page.request.url, (pressed and pressed.get("formaction")) or form.get("action", ""))
        if form.get("method", "get").lower() == "get":
            return self.get(url.partition("?")[0], query_string=values, follow_redirects=follow_redirects, **options)
        return self.post(url, data=values, follow_redirects=follow_redirects, **options)

    @property
    def token(self):
        """A CSRF token for the present session."""
        cookie = self.get_cookie("postbook")
        if not (self._token and cookie and cookie.value == self._token[0]):
            token = self.get("/login").soup.select_one("[name=csrf_token]")["value"]
            self._token = self.get_cookie("postbook").value, token
        return self._token[1]

    def send(self, url, fields=None, follow_redirects=True, **options):
        """POST with a valid CSRF token, whether or not any page offers such a form."""
        data = {"csrf_token": self.token, **(fields or {})}
        return self.post(url, data=data, follow_redirects=follow_redirects, **options)


def value_of(page, name):
    """What the page's form would send for this field."""
    form, _ = _find_form(page, {name: None}, None)
    return current_values(form)[name]


def log_in(client, email, password=PASSWORD, url="/login", **options):
    return client.submit(url, {"email": email, "password": password}, follow_redirects=False, **options)


def is_signed_in(client):
    return client.get("/account").status_code == 200


def audited(action):
    """The details of the audit log's entries for this action."""
    db.session.rollback()
    return list(
        db.session.scalars(select(AuditEntry.detail).where(AuditEntry.action == action).order_by(AuditEntry.id))
    )


def _find_form(page, fields, button):
    for form in page.soup.select("main form") + page.soup.select("header form"):
        buttons = [each for each in form.select("button") if button in (None, " ".join(each.text.split()))]
        if fields.keys() <= {each["name"] for each in form.select("[name]")} and (buttons or not button):
            return form, buttons[0] if buttons else None
    raise AssertionError(f"no form with {list(fields)} and the button {button!r} in: {page.visible_text}")


def current_values(form):
    values = {}
    for control in form.select(":is(input, select, textarea)[name]:not([disabled], [type=file], [type=submit])"):
        if control.name == "select":
            chosen = control.select("[selected]") or (
                [] if control.has_attr("multiple") else control.select("option")[:1]
            )
            found = [option.get("value", option.text) for option in chosen]
        elif control.name == "textarea":
            found = [control.text.removeprefix("\r").removeprefix("\n")]
        elif control.get("type") in ("checkbox", "radio"):
            found = [control.get("value", "on")] if control.has_attr("checked") else []
        else:
            found = [control.get("value", "")]
        values.setdefault(control["name"], []).extend(found)
    return values


def add_user(role="admin", **values):
    """A user with PASSWORD. The role is a role's name, or a list of permissions."""
    number = next(_numbers)
    if isinstance(role, str):
        role = db.session.scalars(select(Role).where(Role.name == role)).one()
    else:
        role = Role(name=f"role {number}", permissions=list(role))
    values = {"ref": f"user{number}", "name": f"User {number}", "email": f"user{number}@example.org"} | values
    db.session.add(user := User(role=role, password_hash=_QUICK_HASH, **values))
    db.session.commit()
    return user


@pytest.fixture
def quick_hashes(monkeypatch):
    """Real hashes are slow on purpose."""
    monkeypatch.setattr(passwords, "generate_password_hash", partial(generate_password_hash, method="pbkdf2:sha256:1"))
    monkeypatch.setattr(signing_in, "_decoy_hash", lambda: _DECOY)


@pytest.fixture
def visitor(office, quick_hashes):
    """A client that is not signed in."""
    return Client(office.app)


@pytest.fixture
def sign_in(office, quick_hashes):
    def signed_in_client(role="admin", **values):
        client = Client(office.app)
        client.user = add_user(role, **values)
        answer = log_in(client, client.user.email)
        assert answer.status_code == 302, answer.visible_text
        return client

    return signed_in_client
