"""Heartbeats of workers on other machines. They go by the database's clock, which a test cannot move."""

from datetime import timedelta

from webapp import clock
from webapp.db import db
from webapp.delivery.heartbeats import Heartbeat, shared_time


def beat(name="elsewhere", seconds_ago=0, missed_seconds_ago=None, clock_ahead=timedelta()):
    ago = timedelta(seconds=seconds_ago)
    missed_at = None if missed_seconds_ago is None else shared_time(timedelta(seconds=-missed_seconds_ago))
    at = clock.now() + clock_ahead - ago
    db.session.merge(Heartbeat(worker=name, at=at, seen_at=shared_time(-ago), missed_at=missed_at))
    db.session.commit()
