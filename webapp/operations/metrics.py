"""Prometheus metrics. All come from SQL, so every web process gives the same, and none reads finished mail."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from webapp import clock, settings
from webapp.db import db
from webapp.delivery import heartbeats
from webapp.delivery.routing import Routing
from webapp.jobs import run_log, troubles
from webapp.outbox import due
from webapp.outbox.models import Attempt, Outcome

_RECENT = timedelta(minutes=5)


def exposition() -> bytes:
    return generate_latest(_Postbook())


class _Postbook(Collector):
    def collect(self) -> Iterator[Metric]:
        now = clock.now()
        oldest = due.oldest_due(now) or now
        yield _gauge("pending_notifications", "Scheduled, queued, being sent or to be retried.", due.count_pending())
        yield _gauge("due_notifications", "Due and not yet taken by a worker.", due.count_due(now))
        yield _gauge(
            "oldest_due_age_seconds", "How long the oldest due mail has waited.", (now - oldest).total_seconds()
        )
        yield _gauge("workers", "Workers that are alive.", heartbeats.live_workers())
        yield _recent_attempts(now)
        yield _holds(now)
        yield _troubles(now)
        if run := run_log.latest():
            yield _gauge("last_run_timestamp_seconds", "When the task last started.", run.started_at.timestamp())
            yield _gauge("last_run_duration_seconds", "How long that run took.", run.duration_ms / 1000)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"postbook_{name}", meaning, value)


def _recent_attempts(now: datetime) -> Metric:
    query = select(Attempt.outcome, func.count()).where(Attempt.at > now - _RECENT).group_by(Attempt.outcome)
    counts = {outcome: count for outcome, count in db.session.execute(query)}  # noqa: C416
    family = GaugeMetricFamily("postbook_recent_attempts", "Attempts in the last 5 minutes.", labels=["outcome"])
    for outcome in Outcome:
        family.add_metric([outcome], counts.get(outcome, 0))
    return family


def _holds(now: datetime) -> Metric:
    family = GaugeMetricFamily("postbook_hold", "1 for each reason why mail waits now.", labels=["reason"])
    for code in dict.fromkeys(hold.code for hold in Routing(settings.site(), now).holds()):
        family.add_metric([code], 1)
    return family


def _troubles(now: datetime) -> Metric:
    family = GaugeMetricFamily("postbook_trouble", "1 for each thing that is wrong now.", labels=["code", "level"])
    for labels in dict.fromkeys((one.code, one.level.name.lower()) for one in troubles.find(settings.site(), now)):
        family.add_metric(labels, 1)
    return family
