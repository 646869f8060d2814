"""Round after round: queue mail, wait until it flows, break something, and time how long the mail then waits."""

import random
import tempfile
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import func, select

from benchmarks.chaos import faults
from benchmarks.chaos.crew import Crew
from benchmarks.chaos.judge import Round, judge
from tests.support.link import Link
from tests.support.records import event, notices_to, person, registration
from tests.support.services import Postgres, RedisServer, wait_until
from webapp import clock, core, records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.config import Config
from webapp.db import db, schema
from webapp.history import export
from webapp.outbox.models import Attempt, Notification, Status
from webapp.transports.base import Cause

# The only setting that is not the default, so that the run can wait for its last retries.
_SHORT_RETRIES = {"type": "settings", "event_retry_minutes": [1]}
_AWAITS_RETRY = (Notification.status == Status.FAILED) & Notification.cause.in_([Cause.NO_REPLY, Cause.CONNECTION_LOST])


class Plan(NamedTuple):
    mails: int = 20_000
    kills: int = 50  # There are as many other faults.
    workers: int = 3
    seed: int = 1


def run(plan, serve=False, only=()):
    """With `serve`, on that one process and SQLite. `only` gives the faults by name, in their order."""
    with ExitStack() as stack:
        env = {
            "POSTBOOK_HOME": stack.enter_context(tempfile.TemporaryDirectory()),
            "SECRET_KEY": "a secret for the chaos run",
            "MAIL_FROM": "postbook@example.org",
            "BASE_URL": "https://postbook.example.org",
            "SMTP_CONNECTIONS": str(8 * plan.workers),
        }
        if not serve:
            stack.callback((postgres := Postgres(durable=True)).remove)
            stack.callback((redis := RedisServer()).stop)
            env |= {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
        stack.enter_context(core.create_core(Config.from_env(env)).app_context())
        stack.callback(db.engine.dispose)
        stack.callback(db.session.remove)
        schema.upgrade()
        _apply([_SHORT_RETRIES])
        if serve:
            known = faults.of_serve(crew := stack.enter_context(Crew(env, 1)))
        else:
            link = stack.enter_context(Link.to(env["DATABASE_URL"]))
            crew = stack.enter_context(Crew(env | {"DATABASE_URL": link.url}, plan.workers))
            known = faults.of_workers(crew, postgres, link, redis)
        names, chance = [f"guest{number}" for number in range(plan.mails)], random.Random(plan.seed)
        order = only or _shuffled(known, plan.kills, chance)
        rounds = [
            _round(crew, name, known[name], names[number :: len(order)], chance) for number, name in enumerate(order)
        ]
        _finish(crew)
        return judge([f"{name}@example.org" for name in names], crew.log(), list(export.all_as_data()), rounds)


def _shuffled(known, kills, chance):
    others, order = sorted(set(known) - {faults.KILL}), []
    while len(order) < 2 * kills:
        order += [name for other in chance.sample(others, len(others)) for name in (faults.KILL, other)]
    return order[: 2 * kills]


def _round(crew, name, fault, names, chance):
    crew.wait_until_ready()
    doubts = _left_in_doubt()
    _queue(names)
    with fault(crew.next_to_send(chance.randint(1, 20), _all_has_gone)) as connections:
        began = time.monotonic()
        wait_until(lambda: time.sleep(0.1) or _all_has_gone(), 300, f"the mail to go after: {name}")
        return Round(name, time.monotonic() - began, connections, _left_in_doubt() - doubts)


def _queue(names):
    """A quarter are reminders that fall due in a moment, and the rest are notices."""
    reminded, ref = names[: len(names) // 4], f"event-of-{names[0]}"
    _apply([person(name) for name in reminded])
    start = (clock.now() + timedelta(hours=2, seconds=2)).isoformat(timespec="seconds")
    _apply([event(ref, start=start, reminders=["2h"]), *(registration(name, ref) for name in reminded)], notify=False)
    _apply(notices_to(*names[len(reminded) :]))


def _finish(crew):
    """A retry is timed by the clock of whoever planned it, so one worker's clock must be as far ahead as any was."""
    if _count(Notification.next_attempt_at > clock.now() + timedelta(minutes=1)):
        crew.members[-1].set_clock(faults.FURTHEST_AHEAD)
    wait_until(lambda: time.sleep(0.2) or not _count(Notification.finished_at.is_(None)), 300, "the last retries")
    for member in crew.members:
        member.stop()


def _apply(data, notify=True):
    records.apply(records.numbered(*data), COMMAND_LINE, notify=notify)
    db.session.remove()


def _all_has_gone():
    """But for mail whose connection broke, which keeps its retry wait."""
    return not _count(Notification.finished_at.is_(None), ~_AWAITS_RETRY)


def _left_in_doubt():
    return _count(Attempt.detail.startswith("The worker stopped"))


def _count(*conditions):
    found = db.session.scalar(select(func.count()).where(*conditions))
    db.session.remove()
    return found
