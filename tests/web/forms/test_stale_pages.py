import pytest
from sqlalchemy import select

from tests.support.records import edit, notice, person, registration
from tests.support.web import value_of
from webapp import settings
from webapp.accounts.models import Role, User
from webapp.cases.models import Case
from webapp.db import db
from webapp.events.models import Definition, Event, Registration


def test_a_deactivated_user_stays_inactive(office, sign_in, urls):
    stale = (client := sign_in()).visit(urls.user)
    office.apply(edit("user", "ines", active=False, role="auditor"))
    client.submit(stale, {"name": "Inès"})
    ines = office.get(User, "ines")
    assert (ines.name, ines.active, ines.role.name) == ("Inès", False, "auditor")


def test_sending_stays_off_also_after_a_refusal(office, sign_in):
    stale = (client := sign_in()).visit("/settings")
    office.settings(mailer_on=False, limit_per_day=9)
    refused = client.submit(stale, {"reply_to": "desk"})
    assert (list(refused.errors), value_of(refused, "mailer_on")) == (["reply_to"], [])
    client.submit(refused, {"reply_to": "desk@example.org"})
    now = settings.current()
    assert (now.mailer_on, now.limit_per_day, now.reply_to) == (False, 9, "desk@example.org")


def test_a_clash_is_shown_each_time_and_saving_again_decides_it(office, sign_in, urls):
    page = (client := sign_in()).visit(f"{urls.case}/edit")
    for theirs in ("Visa", "Appeal"):
        office.apply(edit("case", "permit", title=theirs))
        page = client.submit(page, {"title": "Mine"}, "Check again for these choices")
        page = client.submit(page, button="Save")
        assert f"changed this to “{theirs}”" in page.errors["title"]
        assert (office.get(Case, "permit").title, value_of(page, "title")) == (theirs, ["Mine"])
    client.submit(page, button="Save")
    assert office.get(Case, "permit").title == "Mine"


def test_the_same_change_twice_is_no_clash(office, sign_in, urls):
    stale = (client := sign_in()).visit(urls.user)
    office.apply(edit("user", "ines", name="Inès"))
    assert client.submit(stale, {"name": "Inès"}).request.path == "/users"


@pytest.mark.parametrize("mine", [{"end_time": "17:00"}, {"end_date": "2027-05-04"}])
def test_an_end_is_not_joined_to_a_start_that_the_user_has_not_seen(office, sign_in, urls, mine):
    stale = (client := sign_in()).visit(f"{urls.event}/edit")
    office.apply(edit("event", "workshop", start="2027-04-26T14:00", end="2027-04-26T16:00"), notify=False)
    page = client.submit(stale, mine)
    assert (list(page.errors), value_of(page, "start_date")) == (["start_date"], ["2027-04-26"])
    assert (office.get(Event, "workshop").end, office.history()) == ("2027-04-26T16:00:00", [])
    client.submit(page, {"end_date": "", "end_time": "17:00"})
    assert office.get(Event, "workshop").end == "2027-04-26T17:00:00"


def test_another_field_of_a_moved_event_is_simply_saved(office, sign_in, urls):
    stale = (client := sign_in()).visit(f"{urls.event}/edit")
    office.apply(edit("event", "workshop", start="2027-04-26T14:00", end="2027-04-26T16:00"), notify=False)
    client.submit(stale, {"title": "Renamed"})
    saved = office.get(Event, "workshop")
    assert (saved.title, saved.start, saved.end) == ("Renamed", "2027-04-26T14:00:00", "2027-04-26T16:00:00")


def test_each_box_of_a_group_keeps_its_own_change(sign_in):
    url = f"/roles/{db.session.scalar(select(Role.id).where(Role.name == 'staff'))}"
    stale = (client := sign_in()).visit(url)
    sign_in().submit(url, {"permissions": ["history", "resend", "events", "task"]})
    client.submit(stale, {"permissions": ["history", "events", "cases", "templates"]})
    assert set(value_of(client.visit(url), "permissions")) == {"history", "events", "task", "templates"}


def test_a_closed_case_is_not_reopened(office, sign_in, urls):
    stale = (client := sign_in()).visit(urls.case)
    office.apply(edit("case", "permit", status="closed"))
    client.submit(stale, button="Change status")
    assert "“closed”" in client.submit(stale, {"status": "waiting"}, "Change status").errors["status"]
    assert office.get(Case, "permit").status == "closed"


def test_a_rows_button_does_not_undo_a_cancellation(office, sign_in, urls):
    stale = (client := sign_in()).visit(urls.event)
    office.apply(registration(status="cancelled"))
    assert "“Cancelled”" in client.submit(stale, button="Waiting list").errors["status"]
    assert db.session.scalar(select(Registration.status)) == "cancelled"


def test_the_tasks_interval_and_the_case_switches_are_kept(office, sign_in):
    client = sign_in()
    interval, switches = client.visit("/task"), client.visit("/settings/cases")
    client.submit("/task", {"interval": "1"})
    office.settings(case_mail_off=["case.created.client"])
    assert value_of(client.submit(interval, button="Save the interval"), "interval") == ["1"]
    client.submit(switches, {"section": "told"})
    assert settings.current().case_mail_off == ("case.created.client",)


def test_a_contact_typed_for_one_client_is_not_saved_for_the_next(office, sign_in, urls):
    stale = (client := sign_in()).visit(f"{urls.case}/edit")
    office.apply(person("yan"), edit("case", "permit", client="yan"))
    page = client.submit(stale, {"contact_email": "zoe.private@example.org"}, "Save")
    assert ("client" in page.errors, office.get(Case, "permit").contact_email) == (True, None)


def test_a_reminders_amount_and_unit_are_one_value(office, sign_in):
    stale = (client := sign_in()).visit(f"/reminders/{office.get(Definition, '24h').id}/edit")
    office.apply(edit("definition", "24h", unit="days"))
    assert "unit" in client.submit(stale, {"amount": "48"}).errors
    assert office.get(Definition, "24h").amount == 24


def test_a_message_written_before_a_cancellation_is_held_up_once(office, sign_in, urls):
    stale = (client := sign_in()).visit(f"{urls.event}/write")
    office.apply(edit("event", "workshop", cancelled=True))
    page = client.submit(stale, {"subject": "Tomorrow", "text": "See you there"})
    assert ("has been cancelled" in page.visible_text, office.history(kind="event.message")) == (True, [])
    client.submit(page, {"text": "Sorry"})
    assert len(office.history(kind="event.message")) == 1


@pytest.mark.parametrize(("url", "button"), [("/events/new", None), ("/cases/new", "Create case")])
def test_a_title_that_was_left_empty_is_required(sign_in, url, button):
    assert sign_in().submit(url, {"title": ""}, button).errors["title"] == "Is required."


def test_an_export_takes_the_filter_on_screen(office, sign_in, urls):
    office.apply(notice(subject="Parking"), notice(ref="other", subject="Lunch"))
    exported = sign_in().submit("/history", {"subject": "lunch"}, "Export as CSV").text
    assert ("Lunch" in exported, "Parking" in exported) == (True, False)
