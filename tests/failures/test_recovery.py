from tests.support.outbox import at_once, copies, outcomes, statuses
from tests.support.records import notices_to
from tests.support.services import wait_until
from webapp import clock, settings
from webapp.db import db
from webapp.delivery import recorder, recovery
from webapp.jobs import run_log, runs, schedule
from webapp.operations import monitor


def send_and_die_before_the_record(office, monkeypatch):
    with monkeypatch.context() as dead:
        dead.setattr(recorder, "record", lambda *_: set())
        office.tick()
    office.wait(seconds=30)


def test_mail_known_to_be_accepted_is_recovered_as_sent_after_a_minute_with_its_bcc_copy(office, monkeypatch):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*notices_to("zoe"))
    send_and_die_before_the_record(office, monkeypatch)
    assert (office.tick().recovered, statuses(office)) == (0, {"processing": 1})
    office.wait(seconds=31)
    assert office.tick().recovered == 1
    [attempt] = office.only(status="sent")["attempts"]
    assert (attempt["outcome"], attempt["detail"]) == ("sent", "250 2.0.0 Queued as 1")
    assert copies(office.smtp) == {"zoe": 1, "archive": 1}


def test_mail_with_no_reply_is_recovered_as_unconfirmed_and_refused_mail_is_queued_again(office, monkeypatch):
    office.apply(*notices_to("drop", "flaky"))
    send_and_die_before_the_record(office, monkeypatch)
    office.wait(minutes=30)
    assert office.tick().recovered == 2
    assert outcomes(office.only(status="failed", to="drop@example.org")) == ["unconfirmed"]
    assert outcomes(office.only(status="sent", to="flaky@example.org")) == ["sent"]


def test_two_recoveries_at_once_record_one_attempt(office, monkeypatch):
    office.apply(*notices_to("drop"))
    send_and_die_before_the_record(office, monkeypatch)
    office.wait(minutes=30)
    assert sorted(at_once(office, lambda: recovery.recover(settings.site(), clock.now()))) == [0, 1]
    assert (outcomes(office.only()), office.only()["notes"]) == (["unconfirmed"], [])


def test_a_run_is_woken_to_recover_mail_between_the_intervals(office, monkeypatch):
    schedule.set_interval(1440, "Ines")
    office.apply(*notices_to("flaky"))
    send_and_die_before_the_record(office, monkeypatch)
    with office.worker():
        wait_until(lambda: db.session.rollback() or run_log.latest(runs.SCHEDULE))
        office.wait(minutes=30)
        wait_until(lambda: statuses(office) == {"sent": 1}, 20)


def test_the_monitor_tells_of_mail_that_no_run_recovers(office, monkeypatch):
    office.settings(profile="manual")
    office.apply(*notices_to("flaky"))
    send_and_die_before_the_record(office, monkeypatch)
    office.wait(minutes=59)
    assert monitor.lateness(settings.site(), clock.now()) is None
    office.wait(minutes=1)
    assert "a stopped worker" in monitor.lateness(settings.site(), clock.now())
    office.tick()
    assert monitor.lateness(settings.site(), clock.now()) is None
