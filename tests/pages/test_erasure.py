from pathlib import Path

import pytest
import zstandard
from sqlalchemy import select

from tests.operations.reports import bounce_back
from tests.support.cases import case, item
from tests.support.outbox import act
from tests.support.records import edit, event, notice, person, registration, user
from tests.support.web import add_user
from webapp import audit, erasure
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cases.models import Case
from webapp.db import Base, db
from webapp.delivery.pool import Pool
from webapp.imports import uploads
from webapp.imports.options import Options
from webapp.mail.mime.reading import read_message
from webapp.notices import trial
from webapp.outbox import actions, drafts, search_index, suppressions
from webapp.people import opting
from webapp.people.models import Person

ZOE = person(name="Zoë Quillfeather", email="zq.private@example.org")
TRACES = ("quillfeather", "zq.private", "zq.before")


def places():
    """Every column of every table, and all stored mail, that holds her name or one of her addresses."""
    db.session.rollback()
    return {
        f"{table.name}.{column}"
        for table in Base.metadata.sorted_tables
        for row in db.session.execute(select(table)).mappings()
        for column, value in row.items()
        if any(trace in readable(column, value).lower() for trace in TRACES)
    }


def readable(column, value):
    return str((data := zstandard.decompress(value), read_message(data)) if column == "compressed" else value)


def erase(office, client, **fields):
    return client.submit(f"/people/{office.get(Person, 'zoe').id}/erase", {"understood": True, **fields})


@pytest.fixture
def busy_life(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(ZOE | {"email": "zq.before@example.org"}, event(), registration(), person("max"), registration("max"))
    office.tick()
    office.apply(ZOE, notice(), user(), user("dan", digest=True))
    office.apply(case(title="Permit for Zoë Quillfeather", staff=["ines", "dan"]), item("message", author="client"))
    office.apply(case("moved", title="Lease"), item("activity", "a", case="moved", text="Rang Zoë Quillfeather."))
    office.apply(case("contact", title="Visa", client=None, contact_email="ZQ.private@example.org"))
    office.apply(case("unrelated", title="Will of Max", client="max"))
    office.tick()
    office.apply(edit("case", "moved", client="max"))
    office.wait(days=1)
    office.tick()
    search_index.catch_up()
    uploads.store(
        add_user(), "list.csv", b"name,email\nZoe Quillfeather,zq.private@example.org\n", Options(kind="people")
    )
    suppressions.block(ZOE["email"], suppressions.Scope.SUPPRESSED, "550 <zq.private@example.org> is unknown")
    audit.record("Ines", "history exported", "to=zq.private@example.org, and not xzq@example.org")
    db.session.commit()


def test_nothing_of_them_is_left_and_nothing_of_others_is_lost(office, sign_in, busy_life):
    assert {"stored_messages.compressed", "case_entries.detail", "cases.contact_email", "search_texts.text"} <= places()
    others_mail = office.history(to="max@example.org")
    client = sign_in("staff")
    assert "The person is erased" in erase(office, client).visible_text
    assert places() == set()
    assert office.history(to="max@example.org") == others_mail
    assert set(db.session.scalars(select(Case.ref))) == {"moved", "contact", "unrelated"}
    digest = office.only(kind="case.digest")
    assert (digest["status"], len(digest["attempts"])) == ("sent", 1)
    assert "has been erased" in digest["notes"][0]["text"]
    assert "to=[erased], and not xzq@example.org" in db.session.scalars(select(audit.AuditEntry.detail)).all()
    assert client.visit(f"/cases/{office.get(Case, 'moved').id}").status_code == 200


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_sqlite_file_keeps_no_old_pages(office, sign_in, busy_life):
    erase(office, sign_in())
    for file in Path(db.engine.url.database).parent.iterdir():
        assert not [trace for trace in TRACES if trace.encode() in file.read_bytes().lower()], file


@pytest.mark.parametrize("address", ["ZQ.Private@example.org", "zq.before@example.org"])
def test_importing_them_again_sends_nothing(office, sign_in, busy_life, address):
    erase(office, sign_in())
    office.apply(ZOE | {"email": address}, registration(), notice())
    office.tick()
    assert {mail["status"] for mail in office.history(to=address)} == {"skipped", "scheduled"}


@pytest.mark.parametrize("trace", ["test mail", "opt-out", "refusal", "bounce", "purged refusal"])
def test_no_address_that_they_ever_had_remains(office, sign_in, trace):
    before = "zq.before@example.org"
    office.apply(ZOE | {"email": before})
    if trace == "test mail":
        drafts.add([trial.draft(before, "Ines"), trial.draft(ZOE["email"], "Ines")])
    elif trace == "opt-out":
        opting.choose(office.get(Person, "zoe"), opted_out=True, by="Ines", reason="Asked.")
    else:
        office.smtp.script("rcpt", f"550 5.1.1 <{before}> is unknown", times=int(trace != "bounce"))
        office.apply(notice())
    db.session.commit()
    office.drain()
    if trace == "bounce":
        bounce_back(office.only(), f"550 5.1.1 <{before}> is unknown")
    office.apply(ZOE)
    if trace == "refusal":
        act(actions.retry, office.only()["id"])
    office.settings(retention_days=int(trace == "purged refusal"))
    office.wait(days=2)
    office.drain()
    search_index.catch_up()
    assert {"blocks.address", "notifications.to_address"} & places()
    erase(office, sign_in())
    assert places() == set()


def test_a_contact_whose_address_they_had_by_mistake_is_left_alone(office, sign_in):
    office.apply(user(), case(client=None, contact_email="carl@example.org"), ZOE | {"email": "carl@example.org"}, ZOE)
    office.drain()
    before = office.history()
    erase(office, sign_in())
    assert (office.history(), office.get(Case, "permit").contact_email) == (before, "carl@example.org")
    assert not suppressions.find(["carl@example.org"])


def test_an_earlier_address_goes_though_it_is_their_own_cases_contact(office, sign_in):
    office.apply(user(), case(client=None, contact_email=(earlier := "zq.before@example.org")), notify=False)
    office.smtp.script("rcpt", "550 5.1.1 No such user", times=1)
    office.apply(item("message"))
    office.drain()
    office.apply(ZOE | {"email": earlier}, case(contact_email=earlier), ZOE, notify=False)
    assert suppressions.find([earlier])
    erase(office, sign_in())
    assert places() == set()


def test_it_needs_a_tick_and_for_a_client_the_cases_permission(office, sign_in):
    office.apply(ZOE, user(), case())
    url, organiser, staff = f"/people/{office.get(Person, 'zoe').id}/erase", sign_in(["events"]), sign_in("staff")
    assert "1 case with them as the client" in staff.visit(url).visible_text
    assert "understood" in staff.submit(url, button="Erase for good").errors
    assert "Erase for good" not in organiser.visit(url).visible_text
    assert organiser.send(url, {"understood": "y"}).status_code == 403
    assert office.get(Case, "permit").client.ref == "zoe"


@pytest.mark.parametrize(("keep", "status"), [(True, "sent"), (False, "skipped")])
def test_a_shared_address_is_a_choice(office, sign_in, keep, status):
    office.apply(ZOE, person("max", email=ZOE["email"]), notice("max"))
    erase(office, sign_in(), keep_address=keep)
    office.tick()
    assert office.only()["status"] == status


def test_mail_that_a_worker_has_built_does_not_leave(office, monkeypatch):
    office.apply(ZOE, notice(), person("max"), notice("max"))
    zoe, send = office.get(Person, "zoe").id, Pool.add

    def erase_then_send(*arguments):
        with office.app.app_context():
            erasure.erase(zoe, COMMAND_LINE)
        send(*arguments)

    monkeypatch.setattr(Pool, "add", erase_then_send)
    office.tick()
    assert [mail.recipients for mail in office.smtp.received] == [["max@example.org"]]
    assert places() == set()


def test_mail_already_on_the_wire_leaves_no_trace(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(ZOE, notice())
    office.smtp.hold()
    with office.worker():
        office.smtp.wait_for(1)
        erasure.erase(office.get(Person, "zoe").id, COMMAND_LINE)
        office.smtp.release()
    assert (office.history(), places()) == ([], set())
