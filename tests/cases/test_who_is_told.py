"""Every cell of the table, for each kind of client and of staff."""

from itertools import product

import pytest
from sqlalchemy import select

from tests.support.cases import case, inbox, item, open_case
from tests.support.records import edit, person, user
from webapp.accounts.models import User
from webapp.cases.models import Case, Entry
from webapp.db import db
from webapp.errors import UserError
from webapp.outbox.models import Notification

CLIENTS = {
    "linked": ({"client": "zoe", "contact_email": "front@example.org"}, "zoe@example.org"),
    "inactive": ({"client": "gone", "contact_email": "front@example.org"}, "front@example.org"),
    "contact only": ({"client": None, "contact_email": "front@example.org"}, "front@example.org"),
    "none": ({"client": None}, None),
}
STAFF = {
    "assigned": (["ines", "left"], ["ines@example.org"]),
    "inactive": (["left"], ["ada@example.org", "bo@example.org"]),
    "none": ([], ["ada@example.org", "bo@example.org"]),
}
# What is there before, what happens, its kind, and whether the client and the staff are told.
ROWS = [
    (None, case(), "created", True, True),
    (None, edit("case", "", status="Waiting"), "status_changed", True, True),
    (None, edit("case", "", title="Visa"), "updated", False, True),
    (None, edit("case", "", due="2028-01-01"), "updated", False, True),
    (None, item("activity", visible=True), "activity_added", True, False),
    (None, item("activity"), "activity_added", False, False),
    (None, item("activity", author="client"), "activity_added", False, True),
    (None, item("activity", author="client", visible=True), "activity_added", False, True),
    (None, item("task", visible=True), "task_added", True, False),
    (None, item("task", client_action=True), "task_added", True, False),
    (None, item("task"), "task_added", False, False),
    (item("task", visible=True), item("task", done=True), "task_completed", True, False),
    (item("task", client_action=True), item("task", done=True), "task_completed", False, False),
    (item("task"), item("task", done=True), "task_completed", False, False),
    (None, item("message"), "message_added", True, False),
    (None, item("message", author="client"), "message_added", False, True),
    (None, item("document", visible=True), "document_added", True, False),
    (None, item("document"), "document_added", False, False),
    (None, item("document", author="client"), "document_added", False, True),
    (edit("case", "", due="2027-04-04"), None, "due", False, True),
    (edit("case", "", due="2027-03-31"), None, "overdue", False, True),
]


def aimed(record, ref):
    return record | {"ref": ref} | ({} if record["type"] == "case" else {"case": ref})


@pytest.mark.parametrize(
    ("database", "client", "staff"),
    [*product(["sqlite"], CLIENTS, STAFF), ("postgresql", "linked", "assigned"), ("postgresql", "none", "inactive")],
    indirect=["database"],
)
def test_every_cell(office, client, staff):
    (client_fields, client_address), (assigned, staff_addresses) = CLIENTS[client], STAFF[staff]
    admins = [user("ada", role="admin"), user("bo", role="admin"), user("ex", role="admin", active=False)]
    office.apply(person(), person("gone", active=False), user(), user("left", active=False), user("other"), *admins)
    before, happening, expected = [], [], []
    for number, (earlier, record, kind, client_told, staff_told) in enumerate(ROWS):
        ref = f"c{number}"
        made = case(ref, staff=assigned, **client_fields)
        before += [] if kind == "created" else [made, *([aimed(earlier, ref)] if earlier else [])]
        happening += [made] if kind == "created" else [aimed(record, ref)] if record else []
        told = [client_address] * client_told + staff_addresses * staff_told
        expected.append((ref, f"case.{kind}", told))
    office.apply(*before, notify=False)
    office.apply(*happening)
    office.drain()

    for ref, kind, told in expected:
        case_id = office.get(Case, ref).id
        mails = db.session.scalars(select(Notification).where(Notification.topic == f"case:{case_id}")).all()
        wanted = [(kind, address or "", "sent" if address else "skipped") for address in told]
        assert sorted((mail.kind, mail.to_address or "", mail.status) for mail in mails) == sorted(wanted), ref
        assert (
            db.session.scalars(select(Entry.kind).where(Entry.case_id == case_id).order_by(Entry.id)).all()[-1] == kind
        )
    delivered = sorted(address for mail in office.smtp.received for address in mail.recipients)
    assert delivered == sorted(address for _, _, told in expected for address in told if address)


def untold():
    db.session.rollback()
    return db.session.scalars(select(Entry).order_by(Entry.id.desc())).first().untold


def test_no_staff_and_no_admin_is_recorded_as_skipped(office):
    office.apply(person(), case(staff=[]))
    assert "no active admin" in office.only(status="skipped")["reason"]


def test_a_change_of_assignment_tells_the_new_staff(office):
    open_case(office)
    office.apply(user("omar"), edit("case", "permit", staff=["omar"]))
    office.drain()
    assert office.only(kind="case.updated", status="sent")["to"] == "omar@example.org"


def test_nobody_is_told_what_they_did_themselves(office):
    office.apply(user("ada", role="admin"))
    open_case(office)
    office.apply(edit("case", "permit", status="waiting"), actor=office.get(User, "ines").actor, in_page=True)
    assert office.only()["to"] == "zoe@example.org"
    assert untold() == {"staff": "own doing"}


def test_the_entry_keeps_why_each_side_was_not_told(office):
    open_case(office)
    assert untold() == {"client": "without notifying", "staff": "without notifying"}
    office.apply(item("activity"))
    assert untold() == {"client": "not visible", "staff": "not for them"}
    office.apply({"type": "settings", "case_mail_off": ["case.message_added.client"]}, item("message"))
    assert untold() == {"client": "switched off", "staff": "not for them"}
    assert office.history() == []


@pytest.mark.parametrize("cell", ["case.due.client", "case.updated.client", "anything"])
def test_only_cells_that_send_have_a_switch(office, cell):
    with pytest.raises(UserError, match="not mail that can be switched off"):
        office.settings(case_mail_off=[cell])


def test_old_closed_cases_are_entered_without_mail(office):
    office.apply(person(), user(), *(case(f"c{n}", status="Closed", due="2020-01-01") for n in range(300)))
    office.drain()
    assert office.history() == []
    assert untold() == {"client": "already closed", "staff": "already closed"}


def test_a_status_that_goes_back_and_forth_notifies_each_time(office):
    open_case(office)
    office.apply(*(edit("case", "permit", status=status) for status in ("waiting", "open", "waiting", "WAITING")))
    office.drain()
    assert len(inbox(office, "zoe")) == 3
