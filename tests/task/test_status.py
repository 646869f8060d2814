from datetime import timedelta

from tests.support.heartbeats import beat
from tests.support.records import booking, crowd, notices_to
from tests.support.services import wait_until
from webapp import clock
from webapp.db import db
from webapp.jobs import schedule, tick
from webapp.jobs.status import task_status


def codes():
    db.session.rollback()
    return [state.code for state in task_status().states]


def test_it_follows_a_worker_from_never_run_through_active_to_no_worker(office):
    assert codes() == ["no_worker", "never_run"]
    with office.worker():
        wait_until(lambda: codes() == ["active"] and task_status().next_run_at > clock.now())
        status = task_status()
        assert (status.workers, status.last_run.trigger) == (1, "schedule")
        assert timedelta(minutes=9) < status.next_run_at - clock.now() <= timedelta(minutes=10)
    assert codes() == ["no_worker"]


def test_a_silent_worker_counts_as_none_and_a_missed_run_is_overdue(office):
    tick.tick("schedule")
    beat(seconds_ago=21)
    assert codes() == ["no_worker"]
    office.wait(minutes=12)
    beat()
    assert codes() == ["overdue"]


def test_a_task_run_by_cron_is_active(office):
    office.tick()
    assert "postbook tick" in task_status().state.detail
    assert codes() == ["active"]


def test_switched_off_names_the_setting(office):
    office.tick()
    office.settings(event_reminders=False)
    assert (codes(), task_status().parts_off) == (["active"], ["Event reminders"])
    office.settings(case_reminders=False)
    assert codes() == ["off"]
    assert "Event reminders and case reminders" in task_status().state.detail
    office.settings(profile="manual")
    assert "profile is manual" in task_status().state.detail
    assert task_status().next_run_at is None


def test_redis_unreachable(office, without_redis):
    office.tick()
    assert codes() == ["no_redis"]


def test_mail_failing_during_a_pause(office):
    office.smtp.stop()
    office.apply(*notices_to("zoe"))
    office.tick()
    assert codes() == ["failing"]
    assert "server unreachable" in task_status().state.detail


def test_mail_failing_after_five_failures_in_a_row(office):
    office.apply(*notices_to(*crowd(3, "tempfail"), "spam", "reject"))
    office.tick()
    assert codes() == ["failing"]
    office.apply(*notices_to("zoe"))
    office.tick()
    assert codes() == ["active"]


def test_it_gives_the_number_pending_and_the_oldest_due_mail(office):
    schedule.sync()
    office.apply(*booking(), notify=False)
    assert (task_status().pending, task_status().oldest_due_at) == (3, None)
    office.apply(*notices_to("ann"))
    office.wait(minutes=7)
    status = task_status()
    assert (status.pending, (clock.now() - status.oldest_due_at).seconds // 60) == (4, 7)
