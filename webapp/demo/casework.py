"""The sample cases."""

from webapp.demo.script import Calendar, Record, Step, record


def steps(c: Calendar) -> list[Step]:
    return [*_work_permit(c), *_deposit(c), *_school_place(c), *_others(c)]


def _work_permit(c: Calendar) -> list[Step]:
    """Due soon, with some of everything."""
    case, passport = "permit", "Send a copy of your passport"
    return [
        c.on(-16, "10:04", "ines", _opened(case, "Work permit renewal", "amara", c.day(2), "ines", "kwame")),
        c.on(-16, "10:15", "ines", record("task", "passport", case=case, title=passport, client_action=True)),
        c.on(-14, "20:31", "amara", _document(case, "passport-details.txt", "Passport valid until 2034.", "client")),
        c.on(-13, "09:12", "ines", record("task", "passport", done=True), record("case", case, status="in progress")),
        c.on(-9, "14:27", "kwame", _note(case, "employer", "Her employer is slow to answer. Ring, do not write.")),
        c.on(-5, "11:40", "ines", _note(case, "letter", "Your employer's letter has arrived.", visible=True)),
        c.on(-2, "18:55", "amara", _message(case, "working", "May I keep working while we wait?", "client")),
        c.on(-1, "09:34", "ines", _message(case, "yes", "Yes, as we apply before your permit ends. Come and sign?")),
        c.on(-1, "09:38", "ines", record("task", "sign", case=case, title="Sign the form", client_action=True)),
    ]


def _deposit(c: Calendar) -> list[Step]:
    """Overdue, as the landlord does not answer."""
    case, letter = "deposit", "Dear landlord, please return the deposit of £950 within ten days."
    return [
        c.on(-18, "11:30", "kwame", _opened(case, "Return of a tenancy deposit", "samuel", c.day(-3), "kwame")),
        c.on(-14, "15:02", "kwame", _document(case, "letter-to-landlord.txt", letter)),
        c.on(-14, "15:06", "kwame", record("case", case, status="waiting")),
        c.on(-4, "10:10", "kwame", record("task", "dispute", case=case, title="Open a dispute with the scheme")),
        c.ago(95, "samuel", _message(case, "news", "Is there any news from the landlord?", "client")),
    ]


def _school_place(c: Calendar) -> list[Step]:
    """Completed in time."""
    case = "school"
    return [
        c.on(-19, "13:45", "maeve", _opened(case, "School place for Lucía", "jose", c.day(-5), "ines")),
        c.on(-12, "16:20", "ines", _note(case, "applied", "The application is with the council.", visible=True)),
        c.on(-7, "12:05", "ines", _document(case, "offer.txt", "A place is offered in year 4.")),
        c.on(-7, "12:09", "ines", record("case", case, status="completed")),
    ]


def _others(c: Calendar) -> list[Step]:
    referral = record("case", "referral", title="Referral from the food bank", contact_email="referrals@example.net")
    return [
        c.on(-11, "09:55", "maeve", _opened("doctor", "Registering with a doctor", "farid", c.day(-1), "maeve")),
        c.on(-8, "10:41", "ines", _opened("diploma", "Recognition of a nursing diploma", "grace", c.day(24), "ines")),
        c.on(-6, "14:18", "maeve", _opened("bus-pass", "Bus pass application", "owen", c.day(3), "kwame")),
        c.on(-1, "15:26", "maeve", referral | {"due": c.day(10)}),
    ]


def _opened(ref: str, title: str, client: str, due: str, *staff: str) -> Record:
    return record("case", ref, title=title, client=client, due=due, staff=list(staff), sender="advice")


def _note(case: str, ref: str, text: str, *, visible: bool = False) -> Record:
    return record("activity", ref, case=case, text=text, visible=visible)


def _message(case: str, ref: str, text: str, author: str = "staff") -> Record:
    return record("message", ref, case=case, text=text, author=author)


def _document(case: str, name: str, text: str, author: str = "staff") -> Record:
    return record("document", name, case=case, name=name, content=text.encode(), author=author, visible=True)
