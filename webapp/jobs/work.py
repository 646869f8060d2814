"""What RQ jobs do. Each is harmless to repeat, since it only takes what it can claim in SQL."""

from collections.abc import Sequence

from flask import current_app

from webapp import clock, config, settings
from webapp.delivery.claims import Selection
from webapp.delivery.dispatcher import Dispatcher
from webapp.jobs import background, queues, runs, wakeups
from webapp.jobs.runs import Part
from webapp.outbox import due

DISPATCHER, WAKEUPS = "postbook.dispatcher", "postbook.wakeups"


def send(ids: list[int]) -> None:
    """Attempt these notifications, in their turn among all the mail that is to go at once.

    A job that kept to its own ids could wait for a slow account while the next job's mail could have gone.
    """
    while _dispatcher().send(Selection(due.AT_ONCE, leaves_room=runs.cap_has_room()), runs.MOST_SECONDS):
        if queues.enqueue(queues.BULK, queues.SEND, [ids]):
            return
    wakeups.schedule_next()


def periodic(part: str) -> None:
    # The profile may have changed since this was put on the queue.
    if settings.current().profile == "automatic":
        # It takes only some mail, so it must not wait long for one account while another's other mail is due.
        _run(runs.SCHEDULE, [Part(part)], seconds=1 if len(config.current().mail_accounts) > 1 else runs.MOST_SECONDS)


def run(trigger: str) -> None:
    if trigger in (runs.WOKEN, runs.FOLLOW_ON):
        _run(trigger, runs.SENDING, runs.MOST_IN_A_ROW)
    else:
        _run(trigger, tuple(Part))


def start_due() -> None:
    current_app.extensions[WAKEUPS].start_due()


def do_background(long: bool = False) -> None:
    background.do_all(_dispatcher().name, long=long)
    wakeups.schedule_next()


def show_queued() -> None:
    due.show_as_queued(clock.now())


def _run(trigger: str, parts: Sequence[Part], in_a_row: int = 1, seconds: float = runs.MOST_SECONDS) -> None:
    """A run that fills its batch is followed by more at once: in a job of their own, or with Redis away right here."""
    while runs.start(_dispatcher(), trigger, parts, in_a_row, seconds).filled:
        if not settings.current().continue_full_batches or _dispatcher().stopping.is_set():
            break
        if in_a_row > 1:
            queues.enqueue(queues.BACKGROUND, queues.SHOW_QUEUED, ())
        if queues.enqueue(queues.RUNS, queues.RUN, [runs.FOLLOW_ON]):
            return
        trigger, parts, in_a_row, seconds = runs.FOLLOW_ON, runs.SENDING, runs.MOST_IN_A_ROW, runs.MOST_SECONDS
    wakeups.schedule_next()


def _dispatcher() -> Dispatcher:
    dispatcher: Dispatcher = current_app.extensions[DISPATCHER]
    return dispatcher
