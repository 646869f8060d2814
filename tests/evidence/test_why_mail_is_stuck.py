import pytest

from tests.operations.reports import bounce_back
from tests.support.records import booking, crowd, notices_to
from tests.support.reminders import WEEK
from tests.support.why import asking, causes, of_event
from webapp import clock
from webapp.db import db
from webapp.explain import why_kept, why_mail
from webapp.outbox import pauses, suppressions


def pause(_office):
    pauses.pause_everything("restored from a backup", "Check first.", clock.now())
    db.session.commit()


def use_up(period):
    def set_up(office):
        office.settings(**{f"limit_per_{period}": 1})
        office.apply(*notices_to("max"))
        office.drain()

    return set_up


HOLDS = {
    "no_server": lambda office: office.set_env(SMTP_URL=None),
    "mailer_off": lambda office: office.settings(mailer_on=False),
    "no_sender": lambda office: office.set_env(MAIL_FROM=None),
    "paused": pause,
    "minute_limit": use_up("minute"),
    "day_limit": use_up("day"),
}


@pytest.mark.parametrize("cause", HOLDS)
def test_a_hold_is_the_one_cause_named(office, cause):
    HOLDS[cause](office)
    office.apply(*booking())
    office.tick()
    answer = of_event(office)
    assert (answer.state, causes(answer)) == ("stuck", {cause})
    assert not office.smtp.to("zoe@example.org")


def test_with_no_sender_the_check_before_sending_still_runs(office, caplog):
    office.set_env(MAIL_FROM=None)
    office.apply(*booking())
    suppressions.block("zoe@example.org", suppressions.Scope.SUPPRESSED, "asked")
    db.session.commit()
    assert (causes(of_event(office)), caplog.records) == ({"suppressed"}, [])


def test_mail_due_later_is_warned_of_a_hold_but_not_of_todays_limit(office):
    office.settings(limit_per_day=1)
    office.apply(*booking())
    office.drain()
    assert causes(of_event(office)) == set()
    office.settings(mailer_on=False)
    answer = of_event(office)
    assert (answer.state, causes(answer)) == ("will wait", {"mailer_off"})


def test_no_worker(office):
    office.apply(*booking())
    answer = of_event(office, worker=False)
    assert (answer.state, causes(answer)) == ("stuck", {"no_worker"})


@pytest.mark.parametrize("cause", ["off", "never_run", "overdue"])
def test_the_task_holds_up_a_reminder(office, cause):
    office.settings(profile="manual" if cause == "off" else "automatic")
    office.apply(*booking(), notify=False)
    if cause == "overdue":
        office.tick()
    office.move_to(f"{WEEK}:30Z")
    answer = of_event(office)
    assert (answer.state, causes(answer) - {"without notifying"}) == ("stuck", {cause})


def test_immediate_mail_is_not_blamed_on_the_task(office):
    office.settings(profile="manual")
    office.apply(*booking())
    confirmation = of_event(office).items[0]
    assert (confirmation.state, confirmation.causes) == ("waiting", [])


def test_a_backlog_says_how_many_are_ahead(office):
    office.apply(*notices_to(*crowd(3)))
    office.apply(*booking())
    office.apply(*notices_to("later"))
    answer = of_event(office)
    assert (answer.headline, causes(answer)) == ("Waiting: 3 mails are ahead of it in the queue", {"backlog"})


def test_a_bounce_is_not_called_sent(office):
    office.apply(*notices_to("zoe"))
    office.drain()
    bounce_back(office.only())
    assert why_mail.explain(office.row(), asking()).headline == "Bounced: mailbox full (552 5.2.2 Mailbox full)"


@pytest.mark.parametrize(
    ("reply", "state"), [("450 4.2.0 Try later", "retrying"), ("550 5.1.1 No such user", "failed")]
)
def test_a_refusal_is_quoted(office, reply, state):
    office.smtp.script("rcpt", reply)
    office.apply(*notices_to("zoe"))
    office.drain()
    answer = why_mail.explain(office.row(), asking())
    assert (answer.state, reply in answer.headline) == (state, True)


def kept(office, days, **settings):
    office.apply(*notices_to("zoe"))
    office.drain()
    office.wait(days=days)
    office.tick()
    office.settings(**settings)
    return why_kept.explain(asking())


def test_retention_of_0_keeps_everything(office):
    assert kept(office, 9).headline == "Not purged: retention is 0 days, which keeps everything"


def test_retention_has_not_been_checked_yet(office):
    answer = kept(office, 9, retention_days=5)
    assert [check.code for check in answer.checks if not check.met] == [answer.cause] == ["not yet checked"]
    office.tick()
    assert (why_kept.explain(asking()).cause, office.history()) == (None, [])


def test_retention_waits_for_a_task_that_is_off(office):
    assert kept(office, 9, retention_days=5, profile="manual").cause == "off"


def test_mail_is_not_old_enough_even_if_the_task_is_off(office):
    assert kept(office, 3, retention_days=5, profile="manual").cause == "not old enough"


def test_pending_mail_is_never_purged(office):
    office.settings(mailer_on=False)
    answer = kept(office, 9, retention_days=5)
    assert [check.code for check in answer.checks if not check.met] == [answer.cause] == ["still pending"]
