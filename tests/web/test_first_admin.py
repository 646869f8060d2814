import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import time_machine
from sqlalchemy import update

from tests.support.web import PASSWORD, Client, add_user, is_signed_in, log_in
from webapp import settings
from webapp.accounts import first_admin
from webapp.accounts.models import User
from webapp.db import db

FIELDS = {"name": "Ines Roth", "email": "ines@example.org", "password": PASSWORD, "timezone": "Europe/Berlin"}


def link():
    return re.search(r"/setup/\S+", first_admin.announcement())[0]


def test_the_link_creates_an_admin_once(office, visitor):
    url, late = link(), Client(office.app)
    opened_meanwhile = late.visit(url)
    assert not opened_meanwhile.soup.select("[name=site_url]")
    assert "You are the first admin." in visitor.submit(url, FIELDS | {"site_name": "Roth & Co"}).visible_text
    assert visitor.get("/users").status_code == 200
    assert (settings.current().timezone, settings.current().site_name) == ("Europe/Berlin", "Roth & Co")
    assert late.submit(opened_meanwhile, FIELDS | {"email": "other@example.org"}).status_code == 404
    assert first_admin.announcement() is None


def test_a_used_link_stays_dead_when_a_new_one_is_needed(visitor):
    visitor.submit(url := link(), FIELDS)
    db.session.execute(update(User).values(password_hash=None))
    db.session.commit()
    assert (visitor.get(url).status_code, visitor.get(link()).status_code) == (404, 200)


def test_a_wrong_or_old_link_is_refused(office, visitor):
    url = link()
    assert visitor.get(url.replace("admin.", "admin.A")).status_code == 404
    office.wait(hours=24, seconds=2)
    assert visitor.get(url).status_code == 404


def test_a_refusal_keeps_the_link_and_what_was_typed(visitor):
    page = visitor.submit(link(), FIELDS | {"password": "short"})
    assert list(page.errors) == ["password"]
    assert settings.current().timezone == "UTC"
    assert list(visitor.submit(page, {"password": PASSWORD, "timezone": "Mars"}).errors) == ["timezone"]
    visitor.submit(page, {"password": PASSWORD})
    assert is_signed_in(visitor)


def test_an_unknown_address_is_asked_for(office, visitor):
    office.set_env(BASE_URL=None)
    visitor.submit(link(), FIELDS | {"site_url": "https://mail.example.org"})
    assert settings.site().url == "https://mail.example.org"


def test_a_user_from_records_can_become_the_first_admin(office, visitor):
    add_user("staff")
    office.apply({"type": "user", "ref": "u1", "email": "ines@example.org", "role": "admin"})
    visitor.submit(link(), FIELDS)
    assert log_in(Client(office.app), "ines@example.org").status_code == 302


def load_wsgi(**variables):
    command, env = [sys.executable, "-c", "import webapp.wsgi"], {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_gunicorn_refuses_a_private_store(tmp_path):
    ended = load_wsgi(POSTBOOK_HOME=str(tmp_path))
    assert (ended.returncode, "Traceback" in ended.stderr) == (4, False)
    assert "DATABASE_URL, REDIS_URL, SECRET_KEY must be set" in ended.stderr


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_link_of_one_web_process_works_in_another(office, visitor, redis_server):
    printed = load_wsgi(**office.env, REDIS_URL=redis_server.url).stdout
    office.move_to(datetime.fromtimestamp(time_machine.escape_hatch.time.time(), UTC))
    assert visitor.get(re.search(r"https://postbook.example.org(/setup/\S+)", printed)[1]).status_code == 200
