"""What RQ jobs do. Each is harmless to repeat, since it only takes what it can claim in SQL."""

import time

from flask import current_app

from webapp import settings
from webapp.jobs import background, queues, runs
from webapp.jobs.runs import Part, Running
from webapp.outbox.claims import Selection
from webapp.outbox.models import Priority
from webapp.outbox.sending.courier import Courier
from webapp.outbox.sending.parcels import Tally

COURIER = "postbook.courier"
_SLICE_SECONDS = 10  # Then other jobs get their turn, and what is left is taken up again.


def send(ids: list[int]) -> None:
    """Attempt these notifications, and any immediate mail that is waiting."""
    selection = Selection([Priority.IMMEDIATE], ids=ids)
    _courier().send(selection, Tally(), until=time.monotonic() + _SLICE_SECONDS)


def periodic(part: str) -> None:
    # The profile may have changed since this was put on the queue.
    if settings.current().profile == "automatic":
        _chain(runs.SCHEDULE, (Part(part),))


def run(trigger: str) -> None:
    _chain(trigger, runs.SENDING if trigger in (runs.WOKEN, runs.FOLLOW_ON) else tuple(Part))


def chore() -> None:
    background.do_all()


def _chain(trigger: str, parts: tuple[Part, ...]) -> None:
    """A run that fills its batch starts the next at once."""
    courier, until = _courier(), time.monotonic() + _SLICE_SECONDS
    chained = settings.current().continue_full_batches
    running = Running(courier, trigger, parts)
    while running.perform(until=until, chained=chained).filled and chained:
        if courier.stopping.is_set() or time.monotonic() >= until:
            queues.enqueue(queues.IMMEDIATE, queues.RUN, [runs.FOLLOW_ON])
            queues.enqueue(queues.CHORES, queues.SHOW_QUEUED, ())
            return
        running = running.next()


def show_queued() -> None:
    runs.show_due_as_queued()


def _courier() -> Courier:
    courier: Courier = current_app.extensions[COURIER]
    return courier
