import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.heartbeats import beat
from tests.support.records import booking, notices_to
from tests.support.services import free_port
from webapp import clock
from webapp.config import Config
from webapp.web import create_app

BEARER = {"Authorization": "Bearer scrape-me"}


def monitor(visitor):
    answer = visitor.get("/healthz/mail")
    return answer.status_code, answer.text.splitlines()[0]


def test_healthz_follows_the_database(visitor, tmp_path):
    assert visitor.get("/healthz").text == "ok\n"
    away = {"POSTBOOK_HOME": str(tmp_path), "DATABASE_URL": f"postgres://postbook@127.0.0.1:{free_port()}/postbook"}
    client = create_app(Config.from_env(away)).test_client()
    for path in ("/healthz", "/healthz/mail"):
        assert (client.get(path).status_code, client.get(path).text) == (503, "the database cannot be used\n")


def test_the_monitor_wants_a_worker_or_cron(office, visitor):
    assert monitor(visitor) == (503, "no worker is alive")
    beat()
    assert monitor(visitor) == (200, "ok")
    beat(seconds_ago=60)
    assert monitor(visitor)[0] == 503
    office.tick()
    assert monitor(visitor) == (200, "ok")
    office.wait(minutes=13)
    assert monitor(visitor)[0] == 503


def test_the_monitor_fails_once_due_mail_is_too_old(office, visitor):
    office.settings(mailer_on=False)
    office.apply(*booking())
    office.wait(minutes=29)
    beat()
    assert monitor(visitor) == (200, "ok")
    office.wait(minutes=2)
    beat()
    assert monitor(visitor) == (503, "the oldest due mail has waited 31 minutes (mailer_off)")
    office.settings(monitor_minutes=60)
    assert monitor(visitor) == (200, "ok")


def test_one_mail_behind_a_long_pause_is_seen_and_the_servers_reply_is_not(office, visitor):
    office.smtp.script("mail", "550 5.7.1 postbook@example.org is not allowed to send")
    office.apply(*notices_to("zoe"))
    office.tick()
    office.wait(minutes=31)
    office.tick()
    assert monitor(visitor) == (503, "sending has been paused for 31 minutes (sender refused)")


def test_metrics_are_off_without_a_token(visitor):
    assert visitor.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer wrong", "Basic scrape-me", "Bearer é"])
def test_metrics_need_the_token(office, visitor, given):
    office.set_env(METRICS_TOKEN="scrape-me")
    assert visitor.get("/metrics", headers={"Authorization": given}).status_code == 401


def test_metrics_tell_the_state_of_the_queue(office, visitor):
    office.set_env(METRICS_TOKEN="scrape-me")
    office.apply(*notices_to("zoe", "ann", "tempfail"))
    office.tick()
    office.settings(mailer_on=False)
    office.apply(*notices_to("bo"))
    office.wait(minutes=2)
    beat()
    families = text_string_to_metric_families(visitor.get("/metrics", headers=BEARER).text)
    seen = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert 120 <= seen.pop(("postbook_oldest_due_age_seconds",)) < 180
    assert 120 <= clock.now().timestamp() - seen.pop(("postbook_last_run_timestamp_seconds",)) < 180
    assert 0 <= seen.pop(("postbook_last_run_duration_seconds",)) < 60
    assert seen == {
        ("postbook_pending_notifications",): 2,
        ("postbook_due_notifications",): 1,
        ("postbook_workers",): 1,
        ("postbook_recent_attempts", "sent"): 2,
        ("postbook_recent_attempts", "failed"): 1,
        ("postbook_recent_attempts", "unconfirmed"): 0,
        ("postbook_hold", "mailer_off"): 1,
    }
