import pytest
from sqlalchemy import select

from tests.support.history import exported
from tests.support.records import notice, notices_to, person
from webapp.audit import AuditEntry
from webapp.db import db
from webapp.history import spreadsheet


def test_the_export_holds_the_filter_across_chunks_and_is_audited(office, sign_in, monkeypatch):
    monkeypatch.setattr(spreadsheet, "_CHUNK", 2)
    office.apply(*notices_to("zoë", "amir", "reject", "mei"))
    office.drain()
    rows = exported(sign_in(), "status=sent")
    assert [int(row["id"]) for row in rows] == [entry["id"] for entry in office.history(status="sent")]
    assert {row["to_name"] for row in rows} == {"Zoë", "Amir", "Mei"}
    assert rows[0]["finished_at"] == office.history(status="sent")[0]["finished_at"][:19] + "Z"
    audited = select(AuditEntry.detail).where(AuditEntry.action == "history exported")
    assert db.session.scalars(audited).all() == ["3 notifications: status sent"]


def test_no_cell_starts_as_a_formula(office, sign_in):
    office.apply(person(name="=1+1", email="+1@example.org"), notice(subject="@SUM(A1);-2"))
    (row,) = exported(sign_in())
    assert (row["to_name"], row["to"], row["subject"]) == ("'=1+1", "'+1@example.org", "'@SUM(A1);'-2")


@pytest.mark.parametrize(
    ("cell", "written"),
    [(" =1", "' =1"), ("\t=1", "\t'=1"), ("a\n+1", "a\n'+1"), ('a;"=1', "a;'\"=1"), ("＝1", "'＝1"), ("a-b", "a-b")],
)
def test_a_formula_is_disarmed_wherever_a_cell_could_start(cell, written):
    assert spreadsheet.as_text(cell) == written
