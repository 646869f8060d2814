from base64 import b64encode

import pytest
from sqlalchemy import select

from tests.support.cases import case, item, open_case
from tests.support.records import edit, person, user
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cases.models import Case, Document, DocumentContent
from webapp.db import db
from webapp.errors import UserError


def test_the_same_records_twice_change_nothing(office):
    everything = [person(), user(), user("omar"), case(staff=["omar", "ines"], due="2027-06-01", status="OPEN")]
    everything += [item(name) for name in ("activity", "task", "message")] + [item("document", content="aGk=")]
    office.apply(*everything)
    mails = len(office.history())
    again = office.apply(*everything)
    assert (again.new, again.changed, again.mails, len(office.history())) == (0, 0, 0, mails)


@pytest.mark.parametrize(
    ("record", "field"),
    [
        (case(status="pending"), "status"),
        (case(due="01/06/2027"), "due"),
        (case(due=86400), "due"),
        (case(due="9999-12-31"), "due"),
        (case(client="nobody"), "client"),
        (case(staff=["nobody"]), "staff"),
        (edit("case", "untitled"), "title"),
        (edit("task", "loose", title="No case"), "case"),
        (item("message", "new", author="judge"), "author"),
        (item("message", author="client"), "author"),
        (item("message", case="other"), "case"),
        (item("document", content="not base64!"), "content"),
        (item("document", content=b64encode(bytes(20 * 2**20 + 1)).decode()), "content"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["type"],
)
def test_bad_input_names_its_field(office, record, field):
    open_case(office)
    office.apply(case("other"), item("message"))
    with pytest.raises(UserError) as refusal:
        office.apply(record)
    assert refusal.value.field == field


def test_a_preview_counts_the_mail_and_stores_nothing(office):
    report = records.preview(records.numbered(person(), user(), case(), item("message")), COMMAND_LINE)
    assert (report.mails, office.history()) == (3, [])


def test_content_is_kept_until_it_is_replaced(office):
    open_case(office)
    for record, kept in [({"content": "aGk="}, b"hi"), ({"name": "a.txt"}, b"hi"), ({"content": "aG8="}, b"ho")]:
        office.apply(item("document", **record))
        assert (office.get(Document, "one").size, db.session.scalars(select(DocumentContent.data)).one()) == (2, kept)


def test_a_status_in_use_cannot_be_removed(office):
    open_case(office, status="waiting")
    with pytest.raises(UserError, match="'waiting' cannot be removed, as 1 case has it"):
        office.settings(case_outstanding_statuses=["open"])
    with pytest.raises(UserError, match="both outstanding and closed"):
        office.settings(case_closed_statuses=["Open"])


def test_cases_follow_a_status_that_is_respelt_or_moved(office):
    open_case(office, status="waiting")
    office.settings(case_outstanding_statuses=["New"], case_closed_statuses=["Waiting"])
    office.apply(case("second"))
    found = [(one.status, one.outstanding) for one in (office.get(Case, "permit"), office.get(Case, "second"))]
    assert found == [("Waiting", False), ("New", True)]


def test_a_new_case_is_outstanding_even_where_open_is_a_closed_status(office):
    office.settings(case_outstanding_statuses=["new"], case_closed_statuses=["open"])
    open_case(office)
    assert office.get(Case, "permit").status == "new"
