"""Short ways to write the records of cases, and to read the mail that they cause."""

import re

from tests.support.records import person, user


def case(ref="permit", **fields):
    return {"type": "case", "ref": ref, "title": "Work permit", "client": "zoe", "staff": ["ines"], **fields}


def item(record_type, ref="one", **fields):
    words = {"task": {"title": "Send a passport copy"}, "document": {"name": "decision.pdf"}}
    return {"type": record_type, "ref": ref, "case": "permit", **words.get(record_type, {"text": "Checked."}), **fields}


def open_case(office, **fields):
    """Zoe's case, assigned to Ines, with no mail so far."""
    office.apply(person(), user(), case(**fields), notify=False)


def inbox(office, name):
    return office.smtp.to(f"{name}@example.org")


def client_path(mail):
    return re.search(r"/client/[\w.-]+", mail.text)[0]
