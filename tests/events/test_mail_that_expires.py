import pytest
from sqlalchemy import select

from tests.support.api import Caller
from tests.support.cases import case
from tests.support.history import listed
from tests.support.outbox import act
from tests.support.records import booking, crowd, edit, event, notices_to, person, registration, sender, user
from tests.support.reminders import HOURS, outcomes, run, run_at
from tests.support.services import wait_until
from tests.support.why import of_event
from webapp import clock, records, settings
from webapp.accounts import password_links
from webapp.accounts.models import User
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.delivery import expiry
from webapp.delivery.claims import Selection
from webapp.delivery.dispatcher import Dispatcher
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.outbox import actions, due, pauses
from webapp.outbox.models import Notification, add_note
from webapp.records import optimistic

START, END, LATER = "2027-05-03T14:00", "2027-05-03T18:00", "2027-05-03T14:30"


def expiries(office):
    """Of the pending mail, by kind."""
    db.session.rollback()
    pending = db.session.scalars(select(Notification).where(Notification.finished_at.is_(None)))
    return {mail.kind: mail.expires_at and mail.expires_at.isoformat()[:16] for mail in pending}


def message(ref="parking", **fields):
    return edit("event_message", ref, event="workshop", subject="Parking", text="Use the gate.", **fields)


def remind(office, name="zoe", **fields):
    office.apply(*booking(name, reminders=["2h"], **fields), notify=False)


def reason(office):
    """Of the one mail that needs attention."""
    entry = office.only(needs_attention=True)
    assert (entry["status"], entry["cause"]) == ("cancelled", "expired")
    return entry["reason"]


def ask_for_a_reset(office):
    office.apply(user(), notify=False)
    with records.changing(COMMAND_LINE) as change:
        ines = db.session.scalars(select(User)).one()
        ines.password_hash = "set"
        change.send(password_links.draft(ines))


def test_each_kind_expires_when_its_check_would_stop_it(office):
    ask_for_a_reset(office)
    office.apply(*booking(end=END), *notices_to("ada"), message(), case(due="2027-04-02"), notify=False)
    office.apply(registration("ada"), message("second"), edit("event", "workshop", start="2027-05-03T15:00"))
    office.settings(mailer_on=False)
    office.tick()
    assert expiries(office) == {
        "user.password_reset": "2027-04-02T08:00",
        "event.reminder": "2027-05-03T15:00",
        "registration.confirmed": END,
        "event.message": END,
        "case.due": "2027-04-03T00:00",
        "event.changed": END,
    }


def test_mail_that_stays_useful_has_no_expiry(office):
    office.apply(*booking(start="2027-03-01T10:00"), message(), *notices_to("ada"))
    assert expiries(office) == {"event.message": None, "notice": None}


def test_the_expiry_follows_the_event(office):
    office.apply(*booking(start="2027-05-03"), message())
    office.settings(all_day_time="07:00", timezone="Europe/Berlin")
    assert expiries(office)["event.reminder"] == "2027-05-03T05:00"
    assert expiries(office)["registration.confirmed"] == expiries(office)["event.message"] == "2027-05-03T22:00"
    office.apply(edit("event", "workshop", start=None))
    assert set(expiries(office).values()) == {None}


def test_a_retry_and_a_resend_expire_as_the_event_now_stands(office):
    office.settings(event_attempts=1)
    office.apply(*booking("tempfail", reminders=[]))
    office.tick()
    office.apply(edit("event", "workshop", end=END), notify=False)
    act(actions.retry, first := office.only()["id"])
    assert expiries(office) == {"registration.confirmed": END}
    office.tick()
    office.apply(edit("event", "workshop", end=LATER), notify=False)
    act(actions.resend, first)
    assert expiries(office) == {"registration.confirmed": LATER}


@pytest.mark.parametrize("mended", [False, True])
@pytest.mark.parametrize(
    ("env", "chosen", "words"),
    [
        ({}, {"mailer_on": False}, "the mailer was switched off"),
        ({"SMTP_URL": None}, {}, "no mail server was configured"),
        ({"MAIL_FROM": None}, {}, "there was no sender address"),
    ],
)
def test_what_held_it_is_named_even_once_it_is_mended(office, env, chosen, words, mended):
    remind(office)
    before = dict(office.env)
    office.set_env(**env)
    office.settings(**chosen)
    run_at(office, HOURS)
    office.move_to(f"{LATER}Z")
    if mended:
        office.set_env(**before)
        office.settings(mailer_on=True)
    assert office.tick().cancelled == 1
    assert words in reason(office)


@pytest.mark.parametrize("resumed", [False, True])
def test_a_pause_is_named_with_its_cause(office, resumed):
    remind(office)
    office.smtp.script("mail", "530 5.7.0 Authentication required")
    run_at(office, HOURS)
    office.move_to(f"{LATER}Z")
    if resumed:
        pauses.resume_by_hand("Ines")
    office.tick()
    assert "sending was paused (login refused): " in reason(office)


@pytest.mark.parametrize("period", ["minute", "day"])
def test_a_limit_is_named(office, period):
    remind(office)
    office.apply(person("ada"), registration("ada"), notify=False)
    office.settings(**{f"limit_per_{period}": 1})
    office.move_to("2027-05-03T13:59:30Z")
    office.tick()
    office.wait(days=2)
    office.tick()
    assert reason(office) == (
        f"It expired because the limit of 1 mail a {period} was reached. The event has already started."
    )


def test_the_want_of_a_worker_is_named_and_not_what_began_later(office):
    remind(office)
    office.move_to(f"{LATER}Z")
    office.apply({"type": "settings", "mailer_on": False}, person(name="Zoë"))
    office.tick()
    assert reason(office) == "It expired because no worker was running. The event has already started."


def test_another_accounts_trouble_is_not_blamed(office):
    office.set_env(SMTP_URL=None, MAIL_ACCOUNT_COURSES=office.smtp.url)
    office.apply(sender(account="courses"))
    remind(office, sender="courses")
    run_at(office, LATER)
    assert "no worker was running" in reason(office)


def test_the_manual_profile_is_named(office):
    office.settings(profile="manual")
    remind(office)
    run_at(office, LATER)
    assert "the operating profile was manual" in reason(office)


def test_the_batch_is_named_while_it_is_a_cap(office):
    office.settings(continue_full_batches=False, event_batch=1)
    remind(office)
    office.apply(person("ada"), registration("ada"), notify=False)
    office.move_to("2027-05-03T13:55Z")
    office.tick()
    run_at(office, START)
    assert "only a batch of 1 in each interval" in reason(office)


def test_a_refusal_whose_retry_came_too_late_is_named(office):
    remind(office, "tempfail")
    run_at(office, "2027-05-03T13:55")
    office.settings(mailer_on=False)
    run_at(office, START)
    assert reason(office).startswith("It expired because its last attempt failed (deferred by the server), and it")
    assert "mailer" not in reason(office)


def test_a_worker_that_stopped_is_named(office):
    remind(office)
    office.move_to(f"{LATER}Z")
    add_note(office.only()["id"], "interrupted", "The worker stopped.", clock.now())
    db.session.commit()
    office.tick()
    assert "a worker stopped while holding it" in reason(office)


def test_a_reset_that_waited_for_the_sites_address_says_so_and_can_be_resent(office):
    ask_for_a_reset(office)
    office.set_env(BASE_URL=None)
    office.wait(hours=25)
    office.tick()
    assert "the site's address was unknown" in reason(office)
    act(actions.resend, office.only()["id"])
    assert expiries(office) == {"user.password_reset": "2027-04-03T09:00"}


def test_mail_that_is_claimed_after_it_expired_is_judged_alike(office):
    office.apply(*booking(reminders=[]))
    office.move_to(f"{LATER}Z")
    with Dispatcher() as dispatcher:
        dispatcher.send_and_wait(Selection(due.AT_ONCE))
    assert reason(office) == "It expired because no worker was running. The event is over."


def test_a_timed_message_that_no_worker_released_in_time_has_expired(office):
    office.apply(*booking(reminders=[]), message(send_at="2027-05-03T09:00"), notify=False)
    run_at(office, LATER)
    assert "no worker was running" in reason(office)


def test_a_worker_settles_it_while_nothing_can_be_claimed(office, monkeypatch):
    monkeypatch.setattr(expiry, "_CHUNK", 2)
    office.settings(mailer_on=False, profile="manual")
    office.apply(event(reminders=[]), *(one for name in crowd(5) for one in (person(name), registration(name))))
    with office.worker():
        office.move_to(f"{START}Z")
        wait_until(lambda: len(office.history(needs_attention=True)) == 5)


@pytest.mark.parametrize("in_page", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        edit("event", "workshop", start="2027-05-03T12:30"),
        edit("event", "workshop", cancelled=True),
        registration(status="cancelled"),
        person(active=False),
        person(email=None),
    ],
)
def test_mail_that_was_not_meant_to_go_needs_no_attention(office, monkeypatch, change, in_page):
    monkeypatch.setattr("webapp.records.fan_out.MOST_IN_A_PAGE", 0)
    office.apply(*booking(), message())
    office.move_to("2027-05-03T13:00Z")
    office.apply(change, notify=False, in_page=in_page)
    assert run_at(office, LATER) == []
    assert not office.history(needs_attention=True) + office.history(verdict="pending")


def test_a_reminder_that_a_later_one_replaced_needs_no_attention(office):
    office.apply(*booking(), notify=False)
    assert len(run_at(office, HOURS)) == 1
    run_at(office, LATER)
    assert not office.history(needs_attention=True)


def test_a_confirmation_that_expired_is_still_owed_when_the_date_is_corrected(office):
    office.apply(*booking(reminders=[]))
    run_at(office, LATER)
    office.apply(edit("event", "workshop", start="2027-06-03T14:00"))
    assert len(run(office)) == 1
    assert outcomes(office, "registration.confirmed") == ["expired", "sent"]


def test_an_expiry_that_is_out_of_date_loses_no_mail(office):
    office.apply(*booking(reminders=[]))
    office.row().expires_at = clock.now()
    db.session.commit()
    assert expiry.settle(settings.site()) == 0
    assert expiries(office) == {"registration.confirmed": START}


def test_it_needs_attention_everywhere_until_it_is_dismissed(office, sign_in):
    remind(office)
    run_at(office, LATER)
    client, api, mail = sign_in(), Caller(office), office.only()
    assert mail["verdict"] == "cancelled"
    assert "1 mail expired unsent" in client.visit("/").visible_text
    assert (
        "1 mail about this event expired unsent"
        in client.visit(f"/events/{office.get(Event, 'workshop').id}").visible_text
    )
    assert of_event(office).headline.startswith("Not sent: it expired because no worker was running")
    for status in ("open", "expired"):
        assert len(listed(client.visit(f"/history?status={status}"))) == len(api.listed(status=status)) == 1
    counted = client.submit("/history?status=expired", button="Dismiss all…")
    assert "1 mail was dismissed" in client.submit(counted, button="Dismiss 1 mail").visible_text
    assert "expired unsent" not in client.visit("/").visible_text
    assert not office.only()["needs_attention"]


def test_retry_and_resend_say_that_it_is_too_late_until_the_event_is_postponed(office, sign_in):
    remind(office)
    run_at(office, LATER)
    one, too_late = office.only()["id"], "It is too late to send this mail. The event has already started."
    assert too_late in sign_in().visit(f"/history/{one}").visible_text
    for action in (actions.retry, actions.resend):
        with pytest.raises(UserError, match=too_late):
            act(action, one)
        db.session.rollback()
    office.apply(edit("event", "workshop", start="2027-05-03T15:00"), notify=False)
    act(actions.resend, one)
    assert len(run(office)) == 1
    assert not office.history(needs_attention=True)


@pytest.mark.parametrize("as_an_import", [False, True])
def test_a_confirmation_that_goes_after_a_postponement_settles_the_expired_one(office, monkeypatch, as_an_import):
    office.apply(*booking(end=END, reminders=[]))
    office.move_to("2027-05-04T08:00Z")
    office.tick()
    assert reason(office)
    postponed = edit("event", "workshop", start="2027-06-03T14:00", end="2027-06-03T18:00")
    if as_an_import:
        monkeypatch.setattr(optimistic, "_FEW_RECORDS", 0)
        optimistic.run(
            lambda: (1, records.numbered(postponed)), COMMAND_LINE, notify=True, before_commit=lambda _: None
        )
    else:
        office.apply(postponed)
    office.tick()
    assert (
        len(office.history(kind="registration.confirmed", status="sent")),
        office.history(needs_attention=True),
    ) == (1, [])


def test_a_limit_that_was_not_reached_is_not_blamed(office):
    office.settings(limit_per_minute=10, event_batch=5)
    people = [one for name in crowd(40) for one in (person(name), registration(name))]
    office.apply(edit("definition", "soon", amount=5, unit="minutes"), event(reminders=["soon"]), *people, notify=False)
    office.move_to("2027-05-03T13:55:01Z")
    for _ in range(6):
        office.tick()
        office.wait(seconds=61)
    assert {entry["reason"].split(".")[0] for entry in office.history(cause="expired")} == {
        "It expired because other mail was ahead of it in the queue"
    }
