"""Running the task in this process, with no queue: for cron, and for Run now when no worker is alive."""

import time
from collections.abc import Iterator
from contextlib import closing

from flask import current_app

from webapp import clock, settings
from webapp.db import db
from webapp.jobs import background, runs
from webapp.jobs.models import Run
from webapp.outbox import claims, gate
from webapp.outbox.models import Priority
from webapp.outbox.sending.courier import Courier
from webapp.outbox.sending.parcels import Tally


def new_courier() -> Courier:
    return Courier(current_app._get_current_object())  # type: ignore[attr-defined]


def tick(trigger: str = runs.COMMAND) -> Run:
    with closing(new_courier()) as courier:
        return next(ticks(courier, trigger))


def ticks(courier: Courier, trigger: str = runs.COMMAND) -> Iterator[Run]:
    """Runs, for as long as there is due mail that can go."""
    gate.probe_soon(clock.now())
    db.session.commit()
    while True:
        background.do_all()
        running = runs.Running(courier, trigger).perform()
        courier.wait(*running.tallies)
        run = running.as_run()
        _send_copies(courier)
        yield run
        if courier.stopping.is_set() or not _worth_another(running, run, courier):
            return


def _send_copies(courier: Courier) -> None:
    """BCC copies come into being as their originals are accepted, so after the batch was taken."""
    if settings.current().bcc_emails:
        tally = Tally()
        courier.send(claims.Selection([Priority.FAN_OUT], only_copies=True), tally)
        courier.wait(tally)


def _worth_another(running: runs.Running, run: Run, courier: Courier) -> bool:
    waited, left = False, run.waiting + running.copies_waiting
    while left and _holds() == {"minute_limit"} and not courier.stopping.is_set():
        waited = True
        time.sleep(1)
    return not _holds() and (waited or running.filled or bool(run.due and left))


def _holds() -> set[str]:
    codes = {hold.code for hold in gate.holds(settings.site(), clock.now())} - {gate.NO_URL.code}
    db.session.rollback()
    return codes
