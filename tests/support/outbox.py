"""Short ways to read what the outbox did, and to act on it as a page would."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from webapp import clock, settings
from webapp.db import db
from webapp.delivery.routing import Routing
from webapp.jobs import queues
from webapp.outbox.models import Notification

SEVEN_DAYS_BEFORE = "2027-04-26T14:00Z"


def outcomes(entry):
    return [attempt["outcome"] for attempt in entry["attempts"]]


def statuses(office, **wanted):
    return Counter(entry["status"] for entry in office.history(**wanted))


def copies(smtp):
    """How many mails the server stored for each local part."""
    return Counter(mail.recipients[0].partition("@")[0] for mail in smtp.received)


def minutes_to_retry(entry):
    span = datetime.fromisoformat(entry["next_attempt_at"]) - datetime.fromisoformat(entry["attempts"][-1]["at"])
    return round(span.total_seconds() / 60)


def holds():
    db.session.rollback()
    return {hold.code: hold.message for hold in Routing(settings.site(), clock.now()).holds()}


def act(action, notification_id, *arguments):
    """Retry or Resend, committed. Gives the ids to attempt."""
    done = action(db.session.get_one(Notification, notification_id), "Ines", *arguments)
    ids = done if isinstance(done, list) else [done[0].id]
    db.session.commit()
    queues.dispatch(ids)
    return ids


def at_once(office, action, times=2):
    """Do it in several threads that start together, each with its own database connection."""
    start = threading.Barrier(times)

    def one(_):
        with office.app.app_context():
            start.wait()
            return action()

    db.session.rollback()
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(one, range(times)))
