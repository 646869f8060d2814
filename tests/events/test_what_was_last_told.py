"""A change is told to those for whom something differs, and against the last mail that reached each of them."""

import random

import pytest
from sqlalchemy import func, select

from tests.operations.reports import bounce
from tests.support.records import booking, crowd, edit, event, person, registration
from tests.support.reminders import WEEK, outcomes, run, run_at
from tests.support.why import of_event, standing
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.delivery import messages
from webapp.events import changes
from webapp.events.revisions import ClaimedRevision
from webapp.inbound import bounces
from webapp.outbox import actions
from webapp.records import fan_out

FIRST, SECOND, THIRD, TYPO = "2027-05-03T14:00", "2027-05-04T14:00", "2027-05-05T14:00", "2026-05-04T14:00"
MONDAY, TUESDAY = "Monday, 3 May 2027, 14:00 (UTC)", "Tuesday, 4 May 2027, 14:00 (UTC)"
OLD_LINK, NEW_LINK = "https://meet.example.org/old", "https://meet.example.org/new"
HALL, BARN = edit("venue", "hall", name="Town hall"), edit("venue", "barn", name="Old barn")
MESSAGE = edit("event_message", "parking", event="workshop", subject="Parking", text="Use the gate.")


def change(**fields):
    return edit("event", "workshop", **fields)


def told(office, *data, **how):
    """The text that each person gets because of these records, whose number must be the one that was promised."""
    foreseen = records.preview(records.numbered(*data), COMMAND_LINE, **how).mails
    promised, before = office.apply(*data, **how).mails, len(office.smtp.received)
    office.drain()
    mails = office.smtp.received[before:]
    assert foreseen == promised == len(mails)
    return {mail.recipients[0].partition("@")[0]: mail.text for mail in mails}


def previous_time(text):
    return text.partition("Previous time: ")[2].partition("\n")[0].strip()


def purge(office):
    office.settings(retention_days=1)
    office.wait(days=2)
    office.drain()
    assert office.history(status="sent") == []


@pytest.fixture
def zoe(office):
    """She has had her confirmation."""
    told(office, HALL, BARN, *booking(venue="hall", join_link=OLD_LINK, reminders=[]))
    return office


@pytest.mark.parametrize("times", [{"start": "2027-05-03"}, {"start": "2027-04-20T10:00", "end": "2027-05-10T16:00"}])
@pytest.mark.parametrize(
    ("record", "says"),
    [
        (change(cancelled=True), "has been cancelled"),
        (change(venue="barn"), "Previous venue: Town hall"),
        (edit("venue", "hall", address="9 Mill Lane"), "9 Mill Lane"),
        (change(join_link=NEW_LINK), NEW_LINK),
    ],
)
def test_an_event_under_way_is_announced_until_it_is_over(office, times, record, says):
    told(office, HALL, BARN, *booking(venue="hall", reminders=[], **times))
    office.move_to("2027-05-03T15:00Z")
    assert says in told(office, record)["zoe"]
    office.move_to("2027-05-11T00:00Z")
    assert told(office, change(cancelled=False, venue=None)) == {}
    assert standing(of_event(office), "Event changed")[-1] == ("not sent", "event over")


def test_a_new_site_zone_moves_a_course_under_way(office):
    told(office, *booking(start="2027-03-30T10:00", end="2027-04-10T16:00"))
    assert "(UTC)" in previous_time(told(office, {"type": "settings", "timezone": "Asia/Tokyo"})["zoe"])


def test_a_new_link_goes_to_those_who_hold_the_old_one(zoe):
    told(zoe, person("ann"), registration("ann", status="waiting"))
    assert told(zoe, person("reject"), registration("reject"), notify=False) == {}
    mails = told(zoe, change(join_link=NEW_LINK))
    assert list(mails) == ["zoe"]
    assert ("The joining link is new" in mails["zoe"], NEW_LINK in mails["zoe"]) == (True, True)
    assert "Previous" not in mails["zoe"]
    for name in ("ann", "reject"):
        assert standing(of_event(zoe, name), "Event changed") == [("not due", "not affected")]
    assert "no longer applies" in told(zoe, change(join_link=None))["zoe"]
    assert OLD_LINK in told(zoe, change(join_link=OLD_LINK))["zoe"]


def test_a_link_that_only_a_reminder_carried_is_followed_up_after_a_purge(office):
    office.apply(*booking(join_link=OLD_LINK, reminders=["7d"]), notify=False)
    run_at(office, WEEK)
    purge(office)
    assert NEW_LINK in told(office, change(join_link=NEW_LINK))["zoe"]


def test_a_typo_in_the_past_is_never_the_previous_time(zoe):
    assert told(zoe, change(start=TYPO)) == {}
    assert told(zoe, person("ann"), registration("ann")) == {}
    mails = told(zoe, change(start=SECOND))
    assert {name: previous_time(text) for name, text in mails.items()} == {"zoe": MONDAY, "ann": ""}


def test_a_typo_that_is_put_back_is_told_to_nobody(zoe):
    assert told(zoe, change(start=TYPO)) == told(zoe, change(start=FIRST)) == {}
    assert standing(of_event(zoe), "Event changed") == [("not due", "not affected")]


@pytest.mark.parametrize("purged", [False, True])
def test_each_person_is_told_against_their_own_last_mail(zoe, purged):
    told(zoe, change(start=SECOND), notify=False)
    told(zoe, person("ann"), registration("ann"))
    if purged:
        purge(zoe)
        assert db.session.scalar(select(func.count()).select_from(ClaimedRevision)) == 0
    mails = told(zoe, change(start=THIRD))
    assert {name: previous_time(text) for name, text in mails.items()} == {"zoe": MONDAY, "ann": TUESDAY}


@pytest.mark.parametrize("purged", [False, True])
@pytest.mark.parametrize("carrier", ["reminder", "message"])
def test_any_mail_that_carried_the_newer_time_counts(zoe, carrier, purged):
    told(zoe, change(start=SECOND, reminders=["7d"]), notify=False)
    assert run_at(zoe, "2027-04-27T14:00") if carrier == "reminder" else told(zoe, MESSAGE)
    if purged:
        purge(zoe)
    assert previous_time(told(zoe, change(start=FIRST))["zoe"]) == TUESDAY


@pytest.mark.parametrize("purged", [False, True])
@pytest.mark.parametrize("fate", ["failed", "bounced"])
def test_a_mail_that_did_not_arrive_told_nothing(zoe, fate, purged):
    if fate == "failed":
        zoe.smtp.script("rcpt", "552 5.2.2 Mailbox full", times=1)
        zoe.settings(event_attempts=1)
    zoe.apply(change(start=SECOND))
    assert len(run(zoe)) == (fate == "bounced")
    if fate == "bounced":
        bounces.accept(bounce(zoe.only(kind="event.changed")["message_id"], reply="552 5.2.2 Mailbox full"))
    if purged:
        purge(zoe)
    assert told(zoe, change(start=FIRST)) == {}
    assert previous_time(told(zoe, change(start=THIRD))["zoe"]) == MONDAY


def test_someone_whose_confirmation_failed_is_given_no_previous_time(office):
    office.smtp.script("rcpt", "550 5.7.1 Not today", times=1)
    office.apply(*booking(reminders=[]))
    assert run(office) == []
    assert "Previous" not in told(office, change(start=SECOND))["zoe"]


@pytest.mark.parametrize("batch", [1, 100])
def test_a_confirmation_that_has_yet_to_go_makes_the_news_needless(office, batch):
    office.settings(event_batch=batch)
    assert TUESDAY in told(office, *booking(reminders=[]), change(start=SECOND))["zoe"]
    assert outcomes(office, "registration.confirmed") == ["sent"]


def test_a_retry_gives_way_to_a_mail_that_has_told_the_same(zoe):
    zoe.smtp.script("rcpt", "451 4.3.0 Later", times=1)
    zoe.apply(change(start=SECOND))
    assert run(zoe) == []
    told(zoe, MESSAGE)
    assert run_at(zoe, "2027-04-01T09:00") == []
    assert zoe.only(kind="event.changed")["reason"] == changes.NOTHING_NEW.reason


def test_a_mail_written_before_a_change_and_accepted_after_it_told_the_old_time(zoe, monkeypatch):
    told(zoe, change(start=SECOND), notify=False)
    build = messages.build

    def build_then_move_back(*arguments):
        build(*arguments)
        monkeypatch.undo()
        db.session.commit()
        assert zoe.apply(change(start=FIRST)).mails == 1

    monkeypatch.setattr(messages, "build", build_then_move_back)
    zoe.apply(MESSAGE)
    assert len(run(zoe) + run(zoe)) == 2
    assert [previous_time(mail.text) for mail in zoe.smtp.received if "Changed" in mail.message["Subject"]] == [TUESDAY]


def test_a_resend_says_the_same_again(zoe):
    told(zoe, change(start=SECOND))
    actions.resend(zoe.row(kind="event.changed"), "Ines")
    db.session.commit()
    run(zoe)
    assert [previous_time(mail.text) for mail in zoe.smtp.received[1:]] == [MONDAY, MONDAY]


def test_a_cancellation_names_the_time_that_the_person_knew(zoe):
    told(zoe, change(start=SECOND), notify=False)
    assert MONDAY in told(zoe, change(cancelled=True))["zoe"]


def test_a_cancellation_that_was_never_told_is_not_taken_back(zoe):
    told(zoe, change(cancelled=True), notify=False)
    assert told(zoe, change(cancelled=False)) == {}


def test_several_records_that_change_one_event_are_counted_once(zoe):
    assert list(told(zoe, change(start=SECOND), change(venue="barn"), edit("venue", "barn", address="Farm"))) == ["zoe"]


@pytest.mark.parametrize("later", [change(cancelled=True), registration(status="cancelled")])
def test_a_confirmation_that_a_later_record_overtakes_is_not_counted(office, later):
    assert "cancelled" in told(office, *booking(), later)["zoe"]


def test_a_fan_out_left_to_a_worker_sends_what_the_page_promised(office, monkeypatch):
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 1)
    early, late = crowd(2, "early"), crowd(3, "late")
    told(office, event(reminders=[]), *map(person, early), *map(registration, early))
    told(office, change(start=SECOND), notify=False)
    told(office, *map(person, late), *map(registration, late), person("late2", email=None))
    assert sorted(told(office, change(start=FIRST), in_page=True)) == ["late0", "late1"]


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_are_told_against_the_last_mail_that_arrived(office, seed):
    chance, names = random.Random(seed), crowd(3)
    office.settings(event_attempts=1)
    told(office, event(reminders=[]), *map(person, names), *map(registration, names))
    knows, start = dict.fromkeys(names, MONDAY), FIRST
    shown = {FIRST: MONDAY, SECOND: TUESDAY, THIRD: "Wednesday, 5 May 2027, 14:00 (UTC)"}
    for _ in range(14):
        start, notify = chance.choice([one for one in (*shown, TYPO) if one != start]), chance.random() < 0.7
        behind = {name: time for name, time in knows.items() if notify and time != shown.get(start, time)}
        mails = told(office, change(start=start), notify=notify)
        assert {name: previous_time(text) for name, text in mails.items()} == behind
        for name in mails:
            if chance.random() < 0.3:
                address = f"{name}@example.org"
                bounces.accept(bounce(office.history(to=address)[-1]["message_id"], address, "552 5.2.2 Mailbox full"))
            else:
                knows[name] = shown[start]
        if chance.random() < 0.2:
            purge(office)
