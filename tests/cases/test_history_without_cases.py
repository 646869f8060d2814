"""Every page and export that `history` opens, read by someone who lacks `cases`."""

import re
from io import BytesIO
from zipfile import ZipFile

import pytest
from sqlalchemy import select

from tests.support.api import Caller
from tests.support.browser import sqlite_only
from tests.support.cases import case, client_path, inbox, item
from tests.support.records import person, user
from webapp.cases.models import Case
from webapp.db import db
from webapp.outbox import actions
from webapp.outbox.models import Notification
from webapp.people.models import Person

NOTE = "zanzibar"


@pytest.fixture
def mail_ids(office):
    """Staff mail that quotes a note: sent, resent, copied, refused in words that quote it, in a digest and waiting."""
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(person(), user(), user("omar", digest=True), case(staff=["ines", "omar"]))
    office.apply(item("activity", "a", author="client", text=NOTE), item("activity", "b", text=NOTE))
    office.wait(days=1, minutes=1)
    office.drain()
    actions.resend(office.row(kind="case.activity_added", status="sent"), "Ada")
    db.session.commit()
    office.drain()
    office.smtp.script("dot", f"554 5.7.1 Refused for the word {NOTE}", times=1)
    office.apply(item("document", author="client", name=NOTE))
    office.drain()
    office.apply(item("activity", "c", author="client", text=NOTE))
    return db.session.scalars(select(Notification.id)).all()


def everything(office, reader, caller, mail_ids):
    zoe, permit = office.get(Person, "zoe").id, office.get(Case, "permit").id
    lists = ["/", "/history", "/history/export.csv", "/audit", "/task", "/suppressions", "/search?q=Work+permit"]
    urls = [*lists, f"/people/{zoe}", f"/why?person={zoe}", f"/why/cases/{permit}", f"/cases/{permit}"]
    forms = ("/history/{}", "/history/{}/body", "/history/{}/mail.eml")
    texts = {url: reader.visit(url).text for url in [*urls, *(form.format(n) for form in forms for n in mail_ids)]}
    paths = ["/notifications", *(f"/notifications/{n}{end}" for n in mail_ids for end in ("", "/mail.eml", "/why"))]
    texts |= {f"api{path}": caller.get(path).text for path in paths}
    for about in (f"case:{permit}", f"person:{zoe}"):
        with ZipFile(BytesIO(reader.send(f"/evidence?about={about}").data)) as bundle:
            texts |= {f"{about}/{name}": bundle.read(name).decode(errors="replace") for name in bundle.namelist()}
    return texts


def found(reader):
    links = reader.visit("/search?q=permit").soup.main.find_all("a", href=re.compile(r"^/history/\d+$"))
    return {int(link["href"].removeprefix("/history/")) for link in links}


@sqlite_only
def test_a_note_needs_cases_and_the_clients_link_is_nowhere(office, sign_in, mail_ids):
    token = client_path(inbox(office, "zoe")[0]).removeprefix("/client/")
    all_but_cases = ["history", "resend", "templates", "settings", "task", "events", "users"]
    outsider, admin = sign_in(all_but_cases), sign_in()
    withheld = everything(office, outsider, Caller(office, all_but_cases), mail_ids)
    shown = everything(office, admin, Caller(office), mail_ids)
    assert [place for place, text in withheld.items() if NOTE in text] == []
    assert sum(NOTE in text for text in shown.values()) > 10
    assert [place for place, text in withheld.items() if "Work permit" in text] == ["/search?q=Work+permit"]
    assert not found(outsider)
    assert found(admin)
    assert [place for place, text in shown.items() if token in text.replace("=\r\n", "")] == []
