"""The upgrade works out from a case's timeline whether the client who wrote in it has since been replaced."""

from datetime import datetime

import pytest
from sqlalchemy import select

from tests.support.first_release import store_rows
from tests.support.programs import postbook
from webapp.cases.models import Case, Message
from webapp.config import Config
from webapp.core import create_core
from webapp.db import db

ANNA, BERT, AT = "anna@example.org", "bert@example.org", datetime.fromisoformat("2027-03-01T10:00")
TO_BERT, LINKED = {"contact_email": [ANNA, BERT]}, {"client": [None, "Bert"]}
# The edits after the client's message; whether Bert is linked and active (None: not linked); the contact email.
# Then whether the message is held back, and the contact email that remains.
CASES = {
    "another contact": ([TO_BERT], None, BERT, (True, BERT)),
    "another contact, who is then linked": ([TO_BERT, LINKED], True, BERT, (True, BERT)),
    "another contact while the person is inactive": ([TO_BERT], False, BERT, (True, BERT)),
    "another contact behind an active person": ([TO_BERT], True, BERT, (False, BERT)),
    "the contact is linked": ([LINKED], True, BERT, (False, BERT)),
    "a person replaces the contact": ([LINKED], True, ANNA, (True, None)),
    "a person replaces the contact and is deactivated": ([LINKED], False, ANNA, (True, None)),
}


def rows():
    for number, (name, (edits, active, contact, _)) in enumerate(CASES.items(), 1):
        own, made = {"id": number, "ref": name}, {"created_at": AT}
        yield "people", own | {"name": "Bert", "email": BERT, "active": bool(active), "verified": True}
        client = {"client_id": None if active is None else number, "contact_email": contact, "clients": 1}
        yield "cases", own | made | client | {"uid": name, "title": name, "status": "open", "outstanding": True}
        message = {"case_id": number, "author": "client", "visible": True, "showings": 0, "text": "My passport"}
        yield "case_messages", own | made | message
        added = {"kind": "case.message_added", "item_type": "message", "item_id": number, "detail": {}}
        entries = [added, *({"kind": "case.edited", "detail": detail} for detail in edits)]
        for place, entry in enumerate(entries, 10 * number):
            yield "case_entries", entry | {"id": place, "case_id": number, "at": AT, "actor": "Ines", "untold": {}}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_what_a_replaced_client_wrote_is_held_back(request, database, tmp_path):
    env = {"POSTBOOK_HOME": str(tmp_path), "SECRET_KEY": "a secret"}
    if database == "postgresql":
        env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    store_rows(env, rows())
    assert postbook(env, "migrate").exit_code == 0
    with create_core(Config.from_env(env)).app_context():
        found = db.session.execute(select(Case.ref, Message.held_back, Case.contact_email).join(Message.case)).all()
        db.session.remove()
        db.engine.dispose()
    assert {ref: (held, contact) for ref, held, contact in found} == {name: one[-1] for name, one in CASES.items()}
