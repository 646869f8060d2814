"""The processes keep the real clock, so this waits for a reminder and an interval to come round: about two minutes."""

import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from redis import Redis
from rq_scheduler.scheduler import Scheduler

from tests.deploy.test_procfile import PROCESSES
from tests.support.newcomer import book, press, save_settings, set_up, switch_reminders
from tests.support.programs import ROOT, bare, get, running
from tests.support.services import free_port, wait_until
from tests.support.smtp import SmtpServer
from webapp.jobs import schedule
from webapp.jobs.models import TASK_NAME


@pytest.fixture
def smtp():
    with SmtpServer() as server:
        yield server


@pytest.fixture
def deployed(chromium, postgres, redis_server, smtp, tmp_path):
    """A page, and the link that creates the first admin."""
    port = free_port()
    env = {
        "DATABASE_URL": postgres.new_database(),
        "REDIS_URL": redis_server.url,
        "SECRET_KEY": "a secret for tests",
        "SMTP_URL": smtp.url,
        "MAIL_FROM": "office@example.org",
        "BASE_URL": f"http://127.0.0.1:{port}",
        "GUNICORN_CMD_ARGS": f"--bind 127.0.0.1:{port}",
    }
    release = subprocess.check_output(PROCESSES["release"].split(), env=bare(env), cwd=ROOT, text=True)
    honcho = ["honcho", "start", "--env", tmp_path / "none", "--concurrency", "worker=2", "web", "worker"]
    with running(honcho, env) as output, chromium.new_context(base_url=env["BASE_URL"]) as context:
        wait_until(lambda: output().count("The worker is running.") == 2, what="two workers")
        wait_until(lambda: get(port, "/healthz")[0] == 200, what="the site")
        yield context.new_page(), re.search(r"http\S+/setup/\S+", release + output())[0]
        assert "Traceback" not in output()


def choose_profile(page, profile):
    page.goto("/settings")
    page.get_by_label("Operating profile").select_option(profile)
    save_settings(page, "task")


def last_ends(redis):
    return {job: redis.hget(f"rq:job:{job}", "ended_at") for job in schedule.JOB_IDS.values()}


def shown_runs(page, trigger):
    page.goto("/task")
    return page.locator("#runs tbody tr").filter(has=page.locator("small", has_text=trigger))


@pytest.mark.timeout(400)
def test_two_workers_take_a_newcomer_from_a_fresh_install_to_a_received_reminder(deployed, smtp, redis_server):
    page, link = deployed
    set_up(page, link, "UTC")
    switch_reminders(page, False)
    switch_reminders(page, True)
    wait_until(lambda: shown_runs(page, "schedule").count(), what="the first run")
    page.locator("[name=interval]").fill("1")
    press(page, "Save the interval")
    expect(page.locator("#status .badge")).to_have_text(["Active"])
    expect(page.get_by_role("heading", name=TASK_NAME)).to_have_count(1)

    # Or a worker would send the reminder before anyone could press the button.
    choose_profile(page, "manual")
    due = (datetime.now(UTC) + timedelta(seconds=80)).replace(second=0, microsecond=0)
    start = due + timedelta(hours=2)
    book(page, f"{start:%Y-%m-%d}", f"{start:%H:%M}")
    smtp.wait_for(1, 60)
    wait_until(lambda: datetime.now(UTC) > due, 90, "the reminder's time")
    page.goto("/task")
    press(page, "Run now")
    by_hand = wait_until(lambda: shown_runs(page, "ines").all_text_contents(), what="the run")
    assert "1 due, 1 sent, 0 failed, 0 cancelled, 0 recovered, 0 purged" in by_hand[0]

    page.get_by_role("link", name="History", exact=True).click()
    page.get_by_role("link", name=re.compile("^Reminder: Spring workshop")).click()
    expect(page.locator("main")).to_contain_text(smtp.to("zoe@example.org")[1].message["Message-ID"].strip())

    with Redis.from_url(redis_server.url) as redis:
        runs, before = shown_runs(page, "schedule").count(), last_ends(redis)
        choose_profile(page, "automatic")
        wait_until(lambda: not last_ends(redis).items() & before.items(), 90, "each periodic job to fire again")
        assert sum(b"wake" not in job for job in redis.zrange(Scheduler.scheduled_jobs_key, 0, -1)) == 3
    wait_until(lambda: shown_runs(page, "schedule").count() > runs, what="their run in the log")
    subjects = [mail.message["Subject"] for mail in smtp.to("zoe@example.org")]
    assert subjects == ["Registration confirmed: Spring workshop", "Reminder: Spring workshop"]
