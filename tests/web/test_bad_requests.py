from dataclasses import replace
from io import BytesIO

import pytest
from flask import request

from tests.support.services import free_port
from tests.support.web import Client
from webapp.web import create_app
from webapp.web.access import public
from webapp.web.intake import MOST_BYTES, accepts


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/users/2147483647", 404),
        ("/users/2147483648", 404),
        (f"/users/{'9' * 40}", 404),
        ("/password/%00", 404),
        ("/password/²", 404),
        ("/users?q=%00", 400),
        ("/users?q=%ff&endpoint=x&_external=1", 200),
        (f"/settings?test={'9' * 30}", 400),
        ("/logout", 405),
    ],
)
def test_an_odd_address_gets_a_page(sign_in, url, status):
    page = sign_in().get(url)
    assert (page.status_code, bool(page.soup.select("nav.side"))) == (status, True)


def test_a_nul_in_a_form_is_refused(visitor):
    assert visitor.submit("/login", {"email": "a\0@example.org"}).status_code == 400


def test_text_stays_text(office, sign_in):
    office.settings(site_name="<i>x</i>")
    page = sign_in(name='"><i>x</i>').get("/users")
    assert (page.soup.select("i"), '"><i>x</i>' in page.soup.tbody.text) == ([], True)


def test_a_view_may_raise_the_size_limit(office):
    app = create_app(office.app.config["POSTBOOK"])
    upload = public(accepts(2 * MOST_BYTES)(lambda: str(len(request.files["file"].read()))))
    app.add_url_rule("/upload", view_func=upload, methods=["POST"])
    client = Client(app)
    assert client.send("/upload", {"file": (BytesIO(bytes(MOST_BYTES)), "a")}).text == str(MOST_BYTES)
    refused = client.send("/login", {"email": "a" * MOST_BYTES})
    assert (refused.status_code, "2 MB" in refused.visible_text) == (413, True)


def test_a_fault_shows_nothing_and_logs_no_token(office, caplog):
    app = create_app(office.app.config["POSTBOOK"])
    app.add_url_rule("/broken/<token>", view_func=public(lambda token: 1 / 0))
    page = Client(app).get("/broken/my-own-token")
    assert (page.status_code, page.soup.h1.text, "ZeroDivision" in page.text) == (500, "Something went wrong", False)
    assert ("ZeroDivisionError" in caplog.text, "my-own-token" in caplog.text) == (True, False)


@pytest.mark.parametrize("url", ["/login", "/nowhere"])
def test_a_database_that_is_away_is_named(office, caplog, url):
    away = f"postgresql+psycopg://postbook:hunter2@127.0.0.1:{free_port()}/postbook"
    page = Client(create_app(replace(office.app.config["POSTBOOK"], database_url=away))).get(url)
    assert (page.status_code, page.soup.h1.text) == (503, "The database is away")
    assert "hunter2" not in page.text + caplog.text
