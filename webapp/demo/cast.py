"""The sample organisation: its staff, the people it helps, and how their mail servers behave."""

from itertools import repeat

from sqlalchemy import select

from webapp.accounts import password_links
from webapp.accounts.models import User
from webapp.db import db
from webapp.demo.mail_server import ACCEPT, GREYLISTED, HANG_UP, MAILBOX_FULL, NO_SUCH_USER, Troubles
from webapp.demo.script import ZONE, Calendar, Record, Step, record
from webapp.outbox import drafts
from webapp.people import opting
from webapp.people.models import Person

NAME = "Riverside Centre"
_STAFF = {
    "ines": ("Ines Roth", "staff"),
    "kwame": ("Kwame Boateng", "staff"),
    "maeve": ("Maeve Gallagher", "staff"),
    "ruth": ("Ruth Abrams", "auditor"),
}
_PEOPLE: dict[str, tuple[str, str | None, Record]] = {
    "amara": ("Amara Okafor", "amara.okafor@example.com", {}),
    "ben": ("Ben Whitlock", "ben.whitlock@example.net", {}),
    "camille": ("Camille Fournier", "camille.fournier@example.com", {"language": "fr", "timezone": "Europe/Paris"}),
    "dmytro": ("Dmytro Kovalenko", "d.kovalenko@example.net", {}),
    "elif": ("Elif Yıldız", "elif.yildiz@example.com", {}),
    "farid": ("Farid Haidari", "farid.haidari@example.net", {}),
    "grace": ("Grace Mwangi", "grace.mwangi@example.com", {"timezone": "Africa/Nairobi"}),
    "hana": ("Hana Sato", "hana.sato@example.net", {"timezone": "Asia/Tokyo"}),
    "ivan": ("Ivan Petrov", "ivan.petrov@example.com", {}),
    "jose": ("José Álvarez", "jose.alvarez@example.com", {"language": "es", "timezone": "America/Bogota"}),
    "kasia": ("Kasia Wójcik", "kasia.wojcik@example.net", {}),
    "leila": ("Leila Haddad", "leila.haddad@example.com", {}),
    "marta": ("Marta Silva", "marta.sliva@example.com", {}),  # Mistyped at the front desk.
    "noor": ("Noor Rahman", "noor.rahman@example.net", {"verified": False}),
    "owen": ("Owen Pryce", None, {}),
    "priya": ("Priya Nair", "priya.nair@example.com", {}),
    "samuel": ("Samuel Tesfaye", "samuel.tesfaye@example.net", {}),
    "thanh": ("Nguyễn Thanh", "thanh.nguyen@example.com", {}),
    "tom": ("Tom Ashby", "tom.ashby@example.net", {}),
    "wei": ("Wei Chen", "wei.chen@example.com", {}),
    "zoe": ("Zoë Adler", "zoe.adler@example.com", {"language": "de", "timezone": "Europe/Berlin"}),
}


def lasting_troubles() -> Troubles:
    return {"marta.sliva@example.com": repeat(NO_SUCH_USER), "tom.ashby@example.net": repeat(MAILBOX_FULL)}


def past_troubles() -> Troubles:
    """These are over by the time the demo opens, so Retry mends what they left."""
    return {
        **lasting_troubles(),
        "d.kovalenko@example.net": iter([GREYLISTED, ACCEPT, ACCEPT, ACCEPT, GREYLISTED]),
        "kasia.wojcik@example.net": iter([ACCEPT, HANG_UP]),
        "ivan.petrov@example.com": iter([HANG_UP, HANG_UP]),
    }


def steps(c: Calendar) -> list[Step]:
    site = {"type": "settings", "site_name": NAME, "sender_name": NAME, "timezone": ZONE}
    advice = record("sender", "advice", name="Riverside advice desk", email="advice@example.org")
    staff = [_user(ref, name, role) for ref, (name, role) in _STAFF.items()]
    people = [record("person", ref, name=name, email=email, **more) for ref, (name, email, more) in _PEOPLE.items()]
    return [
        c.on(-20, "09:05", None, site | {"company_email": "hello@example.org"}, advice, *staff, *people),
        c.on(-9, "19:42", None, _opt_out),
        c.on(-6, "11:20", "maeve", record("person", "ben", active=False)),
        c.on(-1, "09:15", None, _user("yusuf", "Yusuf Demir", "staff"), _invite),
    ]


def _user(ref: str, name: str, role: str) -> Record:
    return record("user", ref, name=name, email=f"{ref}@example.org", role=role)


def _opt_out() -> None:
    person = db.session.scalars(select(Person).where(Person.ref == "wei")).one()
    opting.choose(person, opted_out=True, by=person.name, reason="By the link in a mail.")


def _invite() -> None:
    drafts.add([password_links.draft(db.session.scalars(select(User).where(User.ref == "yusuf")).one())])
