"""An account is judged by what it does, whatever its server says."""

import pytest
from sqlalchemy import func, select

from tests.support.outbox import SEVEN_DAYS_BEFORE, act, copies, holds, outcomes, statuses
from tests.support.records import booking, crowd, notice, notices_to, person
from tests.support.smtp import SmtpServer
from webapp.db import db
from webapp.delivery.claims import Selection
from webapp.delivery.dispatcher import Dispatcher
from webapp.outbox import actions, due
from webapp.outbox.models import Notification
from webapp.outbox.suppressions import Suppression

DENIED = "554 5.7.1 Recipient address rejected: Access denied"


def verdicts(office):
    return sorted({entry["verdict"] for entry in office.history()})


def total(column):
    db.session.rollback()
    return db.session.scalar(select(func.coalesce(func.sum(column), 0)))


def suppressed():
    db.session.rollback()
    return db.session.query(Suppression).count()


@pytest.mark.parametrize(
    ("stage", "reply", "after"),
    [
        ("rcpt", DENIED, 0),
        ("rcpt", "550 5.1.1 No such user", 0),
        ("rcpt", "451 4.3.0 Not now", 0),
        ("rcpt", "550 5.4.6 Unusual sending activity", 10),
        ("dot", "550 5.4.6 Unusual sending activity", 10),
    ],
)
def test_a_run_pauses_the_account_and_its_mail_goes_when_the_block_ends(office, stage, reply, after):
    office.smtp.script(stage, reply, after=after)
    office.apply(*notices_to(*crowd(60)))
    for _ in range(3):
        office.drain()
        office.wait(minutes=6)
    assert reply in holds()["paused"]
    assert (statuses(office)["sent"], total(Notification.attempts_used), suppressed()) == (after, after, 0)
    assert not {"failed", "skipped"} & set(verdicts(office))
    office.smtp.script_clear()
    office.drain()
    assert (copies(office.smtp), holds()) == (dict.fromkeys(crowd(60), 1), {})


def test_refusals_that_were_given_back_do_not_use_up_the_day(office):
    office.settings(limit_per_day=10)
    office.smtp.script("rcpt", DENIED)
    office.apply(*notices_to(*crowd(10)))
    office.drain()
    office.smtp.script_clear()
    office.drain()
    assert copies(office.smtp) == dict.fromkeys(crowd(10), 1)


def test_a_run_is_seen_across_separate_runs_of_the_task(office):
    office.smtp.script("rcpt", DENIED)
    for name in crowd(4):
        office.apply(*notices_to(name))
        office.tick()
        office.wait(minutes=30)
    assert (verdicts(office), holds()) == (["failed"], {})
    office.apply(*notices_to("zoe"))
    office.tick()
    assert (verdicts(office), list(holds())) == (["pending"], ["paused"])
    assert all(attempt["given_back"] for entry in office.history() for attempt in entry["attempts"])


def test_a_block_that_returns_fails_not_even_the_last_few(office):
    office.apply(*notices_to(*crowd(122)))
    for accepted in (0, 120, 2):
        office.smtp.script_clear()
        office.smtp.script("rcpt", "550 5.4.6 Unusual sending activity", after=accepted)
        office.drain()
        office.wait(minutes=1)
    assert copies(office.smtp) == dict.fromkeys(crowd(122), 1)


@pytest.mark.parametrize(
    "names",
    [
        [*crowd(80, "reject"), *crowd(3)],
        [*crowd(40, "spam"), "zoe"],
        [*crowd(30, "reject"), *crowd(3), *crowd(30, "rejected"), "zoe"],
        [name for pair in zip(crowd(30, "reject"), crowd(30), strict=True) for name in pair] + crowd(30, "rejected"),
    ],
    ids=["dead first", "refused after the dot", "dead around", "dead among and after"],
)
def test_a_list_with_many_dead_addresses_goes(office, names):
    office.apply(*notices_to(*names))
    office.drain()
    live = [name for name in names if not name.startswith(("reject", "spam"))]
    assert (copies(office.smtp), holds(), verdicts(office)) == (dict.fromkeys(live, 1), {}, ["accepted", "failed"])
    assert total(Notification.attempts_used) == len(names)
    assert suppressed() == sum(name.startswith("reject") for name in names)


def test_with_only_dead_addresses_the_next_mail_goes_without_the_long_wait_and_settles_them(office):
    office.apply(*notices_to(*crowd(12, "reject")))
    for _ in range(34):
        office.drain()
    assert "send a test mail" in holds()["paused"]
    office.apply(*notices_to("zoe"))
    with Dispatcher() as dispatcher:  # Unlike tick and a worker that starts, it does not probe at once.
        dispatcher.send_and_wait(Selection(due.AT_ONCE))
        assert verdicts(office) == ["pending"]
        office.wait(seconds=16)
        dispatcher.send_and_wait(Selection(due.AT_ONCE))
    assert (verdicts(office), holds(), suppressed()) == (["accepted", "failed"], {}, 12)


def test_mail_that_is_refused_as_it_was_before_is_no_run(office):
    office.apply(*notices_to(*(name for pair in zip(crowd(8, "tempfail"), crowd(8), strict=True) for name in pair)))
    office.set_env(SMTP_CONNECTIONS=1)
    for _ in range(4):
        office.tick()
        assert holds() == {}
        office.wait(minutes=121)
    assert verdicts(office) == ["accepted", "failed"]


def test_proof_of_soundness_does_not_cover_later_mail(office):
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.script("rcpt", DENIED, times=1)
    office.smtp.rtt = 0.005
    office.apply(*notices_to("ann", "ben", "cem", "zoe"))
    office.tick()
    office.wait(seconds=30)
    office.smtp.script("rcpt", DENIED)
    office.apply(*notices_to(*crowd(8)))
    office.tick()
    assert [entry["verdict"] for entry in office.history()] == ["failed", *["accepted"] * 3, *["pending"] * 8]


def test_an_unconfirmed_attempt_is_never_given_back(office):
    office.apply(*notices_to("drop"))
    office.tick()
    office.wait(minutes=11)
    office.smtp.script("rcpt", DENIED)
    office.tick()
    office.apply(*notices_to(*crowd(6)))
    office.tick()
    mail = office.row(to="drop@example.org")
    assert (mail.attempts_used, mail.unconfirmed, mail.is_pending) == (1, 1, True)
    assert outcomes(office.only(to="drop@example.org"))[:2] == ["unconfirmed", "failed"]


def test_mail_that_has_been_resent_is_not_made_pending_again(office):
    office.smtp.script("rcpt", DENIED)
    office.apply(*notices_to("zoe"))
    office.tick()
    act(actions.resend, office.only()["id"], 0)
    office.apply(*notices_to(*crowd(5)))
    office.tick()
    office.smtp.script_clear()
    office.drain()
    assert copies(office.smtp) == dict.fromkeys(["zoe", *crowd(5)], 1)


def test_the_fallback_takes_the_mail_of_a_blocked_account(office):
    with SmtpServer() as spare:
        office.set_env(MAIL_ACCOUNT_SPARE=spare.url)
        office.settings(fallback_account="spare")
        office.smtp.script("rcpt", DENIED)
        office.apply(*notices_to(*crowd(30)))
        office.drain()
        assert copies(spare) == dict.fromkeys(crowd(30), 1)


def test_a_blocked_account_stays_paused_until_it_accepts_a_mail_that_its_fallback_leaves_it(office):
    with SmtpServer() as spare:
        office.set_env(MAIL_ACCOUNT_SPARE=spare.url)
        office.settings(fallback_account="spare")
        office.smtp.script("rcpt", DENIED)
        for names in (crowd(10), [], ["ann"]):
            office.apply(*notices_to(*names))
            office.drain()
            assert list(holds()) == ["paused"]
        office.smtp.script_clear()
        office.apply(*notices_to("zoe"))
        office.drain()
        assert (copies(office.smtp), len(spare.received), holds()) == ({"zoe": 1}, 11, {})


@pytest.mark.parametrize(
    ("first", "then"),
    [("550 5.4.6 Unusual sending activity",) * 2, ("550 No such user", "550 No such account: it is locked")],
)
def test_a_refusal_early_in_a_mailing_does_not_excuse_a_later_block(office, first, then):
    office.smtp.script("rcpt", first, after=5, times=2)
    office.smtp.script("rcpt", then, after=30)
    office.apply(*notices_to(*crowd(90)))
    office.drain()
    assert (len(office.history(verdict="failed")) <= 2, list(holds())) == (True, ["paused"])


def test_a_mailing_that_is_refused_for_its_content_does_not_hold_up_reminders(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.apply(*notices_to(*crowd(150, "spam")))
    office.drain()
    assert (copies(office.smtp), verdicts(office), holds()) == ({"zoe": 1}, ["accepted", "failed"], {})


def test_mail_to_the_senders_own_domain_does_not_show_that_the_server_relays(office):
    outside = [
        record for name in crowd(12, "spam") for record in (person(name, email=f"{name}@far.example"), notice(name))
    ]
    office.apply(*outside)
    office.drain()
    office.apply(*notices_to("boss"))
    office.drain()
    assert (copies(office.smtp), verdicts(office), list(holds())) == ({"boss": 1}, ["accepted", "pending"], ["paused"])


def test_greylisting_is_no_run(office):
    office.smtp.script("rcpt", "450 4.2.0 Recipient address rejected: Greylisted")
    office.apply(*notices_to(*crowd(12)))
    office.drain()
    assert (total(Notification.attempts_used), holds()) == (12, {})


def test_bcc_copies_outlast_a_block(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.smtp.script("rcpt", DENIED, after=10)
    office.apply(*notices_to(*crowd(30)))
    for _ in range(6):
        office.drain()
    office.smtp.script_clear()
    office.drain()
    assert copies(office.smtp) == dict.fromkeys(crowd(30), 1) | {"archive": 30}


def test_retries_that_meet_another_refusal_make_a_run(office):
    office.settings(event_attempts=2)
    office.set_env(SMTP_CONNECTIONS=1)
    office.apply(*notices_to(*(name for pair in zip(crowd(8, "flaky"), crowd(8), strict=True) for name in pair)))
    office.tick()
    office.wait(minutes=11)
    office.smtp.script("rcpt", "454 4.7.1 Access denied")
    office.drain()
    assert (verdicts(office), list(holds())) == (["accepted", "pending"], ["paused"])


def test_mail_that_a_mistaken_suppression_skipped_goes_after_all(office):
    office.smtp.script("rcpt", "550 5.1.1 No such user")
    office.apply(*notices_to("zoe"))
    office.tick()
    office.apply(notice("zoe", "second"), *notices_to(*crowd(12)))
    office.drain()
    office.smtp.script_clear()
    office.drain()
    assert copies(office.smtp) == dict.fromkeys(crowd(12), 1) | {"zoe": 2}


@pytest.mark.parametrize("words", ["Recipient address rejected", "Relay access denied"])
def test_a_pause_does_not_name_the_recipient_since_other_peoples_mail_quotes_it(office, words):
    office.set_env(SMTP_CONNECTIONS=1)
    for name in crowd(5):
        office.smtp.script("rcpt", f"554 5.7.1 <{name.upper()}@example.org>: {words}", times=1)
    office.apply(*notices_to(*crowd(5 if "rejected" in words else 1)))
    office.tick()
    assert f"554 5.7.1 <recipient>: {words}" in holds()["paused"]


def test_a_fallback_that_was_blocked_too_is_used_again(office):
    with SmtpServer() as spare:
        office.set_env(MAIL_ACCOUNT_SPARE=spare.url)
        office.settings(fallback_account="spare")
        for server in (office.smtp, spare):
            server.script("rcpt", DENIED)
        office.apply(*notices_to(*crowd(10)))
        office.drain()
        spare.script_clear()
        for _ in range(2):
            office.drain()
        assert copies(spare) == dict.fromkeys(crowd(10), 1)


def test_a_dead_address_with_the_codes_of_a_block_that_has_ended_pauses_nothing(office):
    office.smtp.script("rcpt", "554 5.7.1 Your account has been locked")
    office.apply(*notices_to(*crowd(100)))
    office.drain()
    office.smtp.script_clear()
    office.smtp.script("rcpt", "554 5.7.1 This recipient takes no mail", after=90, times=1)
    office.wait(seconds=6)
    office.drain()
    assert (len(office.smtp.received) >= 99, holds()) == (True, {})
