"""What the first release left in states that it could not tell apart is read rightly after the upgrade.

The folder `first_release` holds a backup that release 0.1.0 wrote, and links from mail that it sent. Each person
in it is named for what happened to their mail.
"""

import json
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from sqlalchemy import select

from tests.deploy.store_database import ENV, MADE_AT
from tests.support.outbox import copies
from tests.support.programs import postbook
from tests.support.records import edit, lines
from tests.support.smtp import SmtpServer
from tests.support.web import Client
from webapp.accounts.permissions import COMMAND_LINE, Actor
from webapp.cases.models import Case, Entry
from webapp.config import Config
from webapp.db import db
from webapp.history import bulk, export, filters, lookup, visibility
from webapp.outbox import suppressions
from webapp.people import opting
from webapp.people.models import Person
from webapp.web import create_app

FOLDER = Path(__file__).with_name("first_release")


@pytest.fixture
def smtp():
    with SmtpServer() as server, time_machine.travel((MADE_AT + timedelta(minutes=5)).timestamp()):
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def env(request, smtp, tmp_path):
    env = ENV | {"POSTBOOK_HOME": str(tmp_path), "SMTP_URL": smtp.url, "MAIL_FROM": "office@example.org"}
    if request.param == "postgresql":
        env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    for command in (["restore", FOLDER / "backup.gz"], ["resume"], ["tick", "--drain"]):
        assert postbook(env, *command).exit_code == 0
    return env


@pytest.fixture
def app(env):
    app = create_app(Config.from_env(env))
    with app.app_context():
        yield app
        db.session.remove()
        db.engine.dispose()


def mail_to(name):
    return [entry for entry in export.all_as_data() if entry["to"] == f"{name}@example.org"]


def test_old_mail_has_its_verdicts_and_only_what_is_open_is_retried(app, env, smtp):
    assert smtp.received == []
    names = ("thrice", "settled", "bounced", "annoyed")
    assert {name: [(one["verdict"], one["needs_attention"]) for one in mail_to(name)] for name in names} == {
        "thrice": [("failed", False), ("failed", False), ("failed", True)],
        "settled": [("accepted", False), ("accepted", False)],
        "bounced": [("bounced", True)],
        "annoyed": [("complained", False)],
    }
    bulk.confirm(bulk.propose("retry", [], "all", COMMAND_LINE).token, COMMAND_LINE)
    postbook(env, "tick", "--drain")
    assert copies(smtp) == {"thrice": 1}


def test_old_attempts_name_their_addresses(app):
    [moved] = mail_to("moved")
    assert [attempt["to"] for attempt in moved["attempts"]] == ["reject@exämple.org", "moved@example.org"]
    assert lookup.find(filters.Filter(to="reject@"), COMMAND_LINE).count == 1


def test_old_blocks_keep_their_meaning(app, env):
    found = suppressions.find(["bounced@example.org", "annoyed@example.org"])
    assert [entries[0].unknown_mailbox for entries in found.values()] == [True, False]
    db.session.rollback()
    postbook(env, "apply", "-", stdin=lines(edit("person", "quiet", email="elsewhere@example.org")))
    assert suppressions.Scope.OPT_OUT in opting.blocks_on(
        db.session.scalars(select(Person).filter_by(ref="quiet")).one()
    )


def test_old_links_work_and_old_case_text_is_for_the_right_people(app):
    links = json.loads((FOLDER / "links.json").read_text())
    assert Client(app).get(links["preferences"]).status_code == 200
    page = Client(app).get(links["client"]).text
    assert ("For Zoe" in page, "For Yan alone" in page) == (True, False)
    auditor = Actor("an auditor", frozenset({"history"}))
    about_cases = [mail for mail in export.each_notification() if mail.kind.startswith("case.")]
    assert {visibility.may_read(auditor, mail) for mail in about_cases} == {False}


def test_a_contact_who_was_replaced_is_gone_and_one_who_was_respelled_is_not(app):
    links = json.loads((FOLDER / "links.json").read_text())
    after_contact, same_contact = (Client(app).get(links[name]) for name in ("after a contact", "same contact"))
    assert (after_contact.status_code, "passport" in after_contact.text) == (200, False)
    assert "For Wil" in same_contact.text
    contacts = dict(db.session.execute(select(Case.ref, Case.contact_email)).all())
    assert contacts == {"permit": None, "lease": None, "will": "Wil@example.org"}
    assert db.session.scalars(select(Entry.detail).filter_by(actor="the upgrade")).all() == [
        {"contact_email": ["old@example.org", None]}
    ]
