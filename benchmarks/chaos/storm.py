"""One round for each kill: queue mail, wait until it flows, kill the busiest worker, and break something else."""

import random
import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from typing import NamedTuple

import time_machine

from benchmarks.chaos.crew import Crew
from benchmarks.chaos.judge import judge
from tests.support.records import event, notices_to, person, registration
from tests.support.services import Postgres, RedisServer, wait_until
from webapp import clock, core, records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.config import Config
from webapp.db import db, schema
from webapp.history import export
from webapp.jobs import schedule, tick
from webapp.outbox import due

_SHORTEST_WAITS = {"type": "settings", "recovery_minutes": 1, "event_retry_minutes": [1]}


class Plan(NamedTuple):
    mails: int = 20_000
    kills: int = 50
    workers: int = 3
    seed: int = 1


def run(plan):
    with ExitStack() as stack:
        postgres = Postgres(durable=True)
        stack.callback(postgres.remove)
        redis = RedisServer()
        stack.callback(redis.stop)
        env = {
            "POSTBOOK_HOME": stack.enter_context(tempfile.TemporaryDirectory()),
            "DATABASE_URL": postgres.new_database(),
            "REDIS_URL": redis.url,
            "SECRET_KEY": "a secret for the chaos run",
            "MAIL_FROM": "postbook@example.org",
            "BASE_URL": "https://postbook.example.org",
            "SMTP_CONNECTIONS": "64",  # Enough that the leases of the dead do not keep the living waiting.
        }
        app = core.create_core(Config.from_env(env))
        stack.enter_context(app.app_context())
        stack.callback(db.engine.dispose)
        stack.callback(db.session.remove)
        schema.upgrade()
        _apply([_SHORTEST_WAITS])
        schedule.set_interval(1, COMMAND_LINE.name)
        crew = stack.enter_context(Crew(env, plan.workers))
        names = [f"guest{number}" for number in range(plan.mails)]
        kills, done = _storm(plan, names, crew, _faults(postgres, redis, crew))
        app.config["POSTBOOK"] = Config.from_env(env | {"SMTP_URL": crew.servers[0].url})
        _pass_the_last_waits()
        history = list(export.all_as_data())
        verdict = judge([f"{name}@example.org" for name in names], crew.log(), history, kills)
        verdict.figures.update(sorted(done.items()))
        return verdict


def _faults(postgres, redis, crew):
    return {
        "times Redis was emptied": [redis.client.flushall],
        "restarts of Redis": [redis.stop, redis.start],
        "restarts of PostgreSQL": [lambda: postgres.stop("fast"), postgres.start],
        "crashes of PostgreSQL": [lambda: postgres.stop("immediate"), postgres.start],
        "times all SMTP connections were cut": [crew.cut_connections],
    }


def _storm(plan, names, crew, faults):
    chance, kills, done, coming = random.Random(plan.seed), [], Counter(), []
    for number in range(plan.kills):
        crew.wait_until_ready()
        _queue(names[number :: plan.kills], number)
        kills.append(crew.kill(crew.next_to_send(chance.randint(1, 20), _nothing_due)))
        coming = coming or chance.sample(sorted(faults), len(faults))
        crew.next_to_send(chance.randint(1, 20), _nothing_due)
        done[fault := coming.pop()] += 1
        for step in faults[fault]:
            step()
        wait_until(_nothing_due, 300, "the workers to send what is due")
    wait_until(lambda: _nothing_due(timedelta(seconds=30)), 300, "the last reminders")
    crew.stop()
    return kills, done


def _queue(names, number):
    """A quarter are reminders that fall due in a moment, and the rest are notices."""
    reminded, ref = names[: len(names) // 4], f"event{number}"
    _apply([person(name) for name in reminded])
    start = (clock.now() + timedelta(hours=2, seconds=3)).isoformat(timespec="seconds")
    _apply([event(ref, start=start, reminders=["2h"]), *(registration(name, ref) for name in reminded)], notify=False)
    _apply(notices_to(*names[len(reminded) :]))


def _apply(data, notify=True):
    records.apply(records.numbered(*data), COMMAND_LINE, notify=notify)
    db.session.remove()


def _nothing_due(within=timedelta()):
    waiting = due.count_due(clock.now() + within)
    db.session.remove()
    return not waiting


def _pass_the_last_waits():
    """What the last kills left waits for recovery and then for its retry. A moved clock passes those minutes."""
    with time_machine.travel(clock.now().timestamp()) as traveller:
        for _ in range(20):
            traveller.shift(timedelta(minutes=2))
            tick.tick()
            if not due.count_pending():
                return
