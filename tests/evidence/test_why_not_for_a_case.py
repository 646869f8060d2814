from dataclasses import replace

import pytest

from tests.support.cases import case, item, open_case
from tests.support.records import edit, person, user
from tests.support.why import asking, causes, of_case, standing
from webapp.accounts.models import User
from webapp.accounts.permissions import COMMAND_LINE, Actor
from webapp.db import db
from webapp.errors import Forbidden
from webapp.explain import why_case, why_mail

AUDITOR = Actor("an auditor", frozenset({"history"}))


def by_ines(office):
    return replace(COMMAND_LINE, name="Ines", user_id=office.get(User, "ines").id)


@pytest.mark.parametrize(
    ("cause", "records"),
    [
        ("not visible", [item("activity")]),
        ("switched off", [{"type": "settings", "case_mail_off": ["case.message_added.client"]}, item("message")]),
        ("no address", [person(active=False), item("message")]),
        ("no staff", [user(active=False), item("message", author="client")]),
    ],
)
def test_an_entry_that_told_nobody(office, cause, records):
    open_case(office)
    office.apply(*records)
    answer = of_case(office)
    assert (answer.state, answer.cause, causes(answer)) == ("not sent", cause, {cause, "not for them"})


def test_saved_without_notifying(office):
    open_case(office)
    assert causes(of_case(office)) == {"without notifying"}


def test_entered_when_already_closed(office):
    office.apply(person(), user(), case(status="closed"))
    assert causes(of_case(office)) == {"already closed"}


def test_did_it_themselves(office):
    open_case(office)
    office.apply(edit("case", "permit", title="Visa"), actor=by_ines(office))
    assert of_case(office).cause == "own doing"
    office.apply(user("max"), edit("case", "permit", staff=["ines", "max"]), actor=by_ines(office))
    office.drain()
    assert standing(of_case(office), "Case updated", "Staff: ") == [("sent",), ("not due", "own doing")]


def test_a_digest_carries_it(office):
    open_case(office)
    office.get(User, "ines").digest = True
    db.session.commit()
    office.apply(item("message", author="client"))
    assert standing(of_case(office), "Message", "Staff") == [("planned", "in digest")]
    office.wait(days=1)
    office.drain()
    assert standing(of_case(office), "Message", "Staff") == [("sent", "in digest")]


def test_only_the_clients_mail_waits_for_the_sites_address(office):
    office.set_env(BASE_URL=None)
    office.apply(person(), user(), case())
    office.drain()
    answer = of_case(office)
    assert standing(answer, "Case created") == [("stuck", "no_url"), ("sent",)]
    assert (answer.cause, answer.where) == ("no_url", "settings:site")


def test_purged(office):
    office.apply(person(), user(), case(), {"type": "settings", "retention_days": 1})
    office.drain()
    office.wait(days=3)
    office.drain()
    assert causes(of_case(office)) == {"purged"}


@pytest.mark.parametrize(
    ("fields", "settings", "due", "overdue"),
    [
        ({}, {}, ("not due", "no due date"), ("not due", "no due date")),
        ({"due": "2027-03-01", "status": "closed"}, {}, ("not due", "case closed"), ("not due", "case closed")),
        ({"due": "2027-04-02"}, {"case_reminders": False}, ("not sent", "switched off"), ("not due", "switched off")),
        ({"due": "2027-04-05"}, {}, ("planned",), ("planned",)),
        ({"due": "2027-04-04"}, {}, ("waiting", "next run"), ("planned",)),
        ({"due": "2027-03-31"}, {}, ("not sent", "time passed"), ("waiting", "next run")),
        ({"due": "2027-04-02"}, {"profile": "manual"}, ("stuck", "off", "next run"), ("will wait", "off")),
    ],
)
def test_reminders_with_no_entry(office, fields, settings, due, overdue):
    office.settings(**settings)
    office.tick()
    open_case(office, **fields)
    answer = of_case(office)
    assert standing(answer, "Due reminder") + standing(answer, "Overdue reminder") == [due, overdue]
    office.drain()
    assert len(office.smtp.received) == ("next run" in due + overdue)


def test_a_reminder_that_went_once_it_was_switched_on_is_called_sent(office):
    office.settings(case_mail_off=["case.due.staff"])
    open_case(office, due="2027-04-02")
    office.drain()
    assert of_case(office).cause == "switched off"
    office.settings(case_mail_off=[])
    office.drain()
    assert standing(of_case(office), "Due reminder", "Staff") == [("sent",)]


def test_earlier_entries_follow_on(office, monkeypatch):
    monkeypatch.setattr(why_case, "MOST_ENTRIES", 1)
    open_case(office)
    office.apply(item("activity"))
    first = of_case(office)
    second = of_case(office, first.earlier)
    assert (first.cause, second.cause, second.earlier) == ("not visible", "without notifying", None)


def test_what_is_internal_needs_the_cases_permission(office):
    open_case(office)
    office.apply(item("message", author="client"), user(active=False))
    office.drain()
    with pytest.raises(Forbidden):
        of_case(office, actor=AUDITOR)
    headline = why_mail.explain(office.row(to="ines@example.org"), asking(AUDITOR)).headline
    assert headline == "Not sent: no longer staff. The details need the cases permission"
