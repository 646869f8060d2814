"""What RQ jobs do. Each is harmless to repeat, since it only takes what it can claim in SQL."""

from collections.abc import Sequence

from flask import current_app

from webapp import clock, settings
from webapp.delivery.claims import Selection
from webapp.delivery.dispatcher import Dispatcher
from webapp.jobs import background, queues, runs, wakeups
from webapp.jobs.runs import Part
from webapp.outbox import due
from webapp.outbox.models import Priority

DISPATCHER, WAKEUPS = "postbook.dispatcher", "postbook.wakeups"
_SEND_SECONDS = 1  # Then a run may have its turn, so that one slow account holds up no other's reminders.


def send(ids: list[int]) -> None:
    """Attempt any immediate mail that is waiting, and then these notifications. With none named, all of a fan-out."""
    selection = Selection([Priority.IMMEDIATE], ids) if ids else Selection(due.AT_ONCE)
    while _dispatcher().send(selection, _SEND_SECONDS) and not queues.enqueue(queues.BULK, queues.SEND, [ids]):
        pass
    wakeups.schedule_next()


def periodic(part: str) -> None:
    # The profile may have changed since this was put on the queue.
    if settings.current().profile == "automatic":
        _run(runs.SCHEDULE, [Part(part)])


def run(trigger: str) -> None:
    _run(trigger, runs.SENDING if trigger == runs.WOKEN else tuple(Part))


def follow_on() -> None:
    _run(runs.FOLLOW_ON, runs.SENDING, runs.MOST_IN_A_ROW)


def start_due() -> None:
    current_app.extensions[WAKEUPS].start_due()


def do_background() -> None:
    background.do_all()
    wakeups.schedule_next()


def show_queued() -> None:
    due.show_as_queued(clock.now())


def _run(trigger: str, parts: Sequence[Part], in_a_row: int = 1) -> None:
    """A run that fills its batch is followed by more at once: in a job of their own, or with Redis away right here."""
    while runs.start(_dispatcher(), trigger, parts, in_a_row, runs.MOST_SECONDS).filled:
        if not settings.current().continue_full_batches or _dispatcher().stopping.is_set():
            break
        if in_a_row > 1:
            queues.enqueue(queues.BACKGROUND, queues.SHOW_QUEUED, ())
        if queues.enqueue(queues.RUNS, queues.FOLLOW_ON, ()):
            return
        trigger, parts, in_a_row = runs.FOLLOW_ON, runs.SENDING, runs.MOST_IN_A_ROW
    wakeups.schedule_next()


def _dispatcher() -> Dispatcher:
    dispatcher: Dispatcher = current_app.extensions[DISPATCHER]
    return dispatcher
