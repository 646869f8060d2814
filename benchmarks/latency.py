"""How long one mail takes, and what a backlog does to that and to a worker's memory."""

import time
from datetime import timedelta
from statistics import median, quantiles

from sqlalchemy import select, update

from benchmarks import sink, work
from benchmarks.stage import deployment
from webapp import clock
from webapp.db import db
from webapp.outbox.models import Notification, Priority, Status

SAMPLES = 100


def measure(services, options):
    print("\nDelay, through one worker")
    show("Commit to acceptance, idle", "median under 25 ms", idle(services))
    show("A reminder after its due time", "p99 under 2,000 ms", reminders_on_time(services))
    show("A retry after its due time", "p99 under 2,000 ms", retries_on_time(services))
    for backlog in (int(5000 * options.size), int(50_000 * options.size)):
        delays, megabytes = behind(services, backlog)
        show(f"Commit to acceptance behind {backlog:,}, 20 ms link", "p99 under 1,000 ms", delays)
        print(f"  {'The worker at its largest':<50}{megabytes:>6.0f} MB; goal under 150 MB", flush=True)


def show(name, goal, seconds):
    p99 = quantiles(seconds, n=100, method="inclusive")[-1]
    print(f"  {name:<50}median {median(seconds) * 1000:,.0f} ms, p99 {p99 * 1000:,.0f} ms; goal {goal}", flush=True)


def idle(services):
    with sink.running() as server, deployment(services, server) as site, site.workers():
        site.apply(work.people(SAMPLES, "watch"))
        return one_by_one(site, server, pause=0.2)


def behind(services, backlog):
    with sink.running(20) as server, deployment(services, server) as site:
        site.apply(work.people(SAMPLES, "watch") + work.people(backlog) + work.undated_event(backlog), notify=False)
        with site.workers():
            site.apply([work.reminded_at(clock.now() + timedelta(seconds=0.1))], notify=False)
            server.wait_for(1)
            delays = one_by_one(site, server, pause=0.05)
            if server.figures()["accepted"] >= backlog + SAMPLES:
                print("  (the backlog ran out before the last sample)")
            server.wait_for(backlog + SAMPLES)
            return delays, site.peak_megabytes()


def one_by_one(site, server, pause):
    """Timed from before the change begins, so its own transaction is counted too."""
    began = []
    for number in range(SAMPLES):
        began.append(time.time())
        site.apply([work.notice(number, "watch")])
        time.sleep(pause)
    return since(began, server)


def reminders_on_time(services):
    with sink.running() as server, deployment(services, server) as site, site.workers():
        site.apply(work.people(SAMPLES, "watch"))
        due = _spread_out()
        for number, moment in enumerate(due):
            event = {"type": "event", "ref": f"e{number}", "title": "Talk", "reminders": ["2h"]}
            booking = {"type": "registration", "event": f"e{number}", "person": f"watch{number}"}
            site.apply([event | work.reminded_at(moment, f"e{number}"), booking], notify=False)
        return since([moment.timestamp() for moment in due], server)


def retries_on_time(services):
    """The shortest wait is a minute, so the rows are put into the state that a failure leaves."""
    with sink.running() as server, deployment(services, server) as site:
        site.apply(work.people(SAMPLES, "watch") + [work.notice(number, "watch") for number in range(SAMPLES)])
        due, ids = _spread_out(), db.session.scalars(select(Notification.id).order_by(Notification.id)).all()
        failed = {"status": Status.FAILED, "priority": Priority.RETRY, "attempts_used": 1}
        rows = [failed | {"id": one, "next_attempt_at": moment} for one, moment in zip(ids, due, strict=True)]
        db.session.execute(update(Notification), rows)
        db.session.commit()
        with site.workers():
            return since([moment.timestamp() for moment in due], server)


def since(began, server):
    deadline = time.monotonic() + 120
    while len(arrived := server.figures()["watched"]) < len(began):
        if time.monotonic() > deadline:
            raise TimeoutError(f"only {len(arrived)} of {len(began)} mails arrived")
        time.sleep(0.2)
    return [arrived[f"watch{number}"] - moment for number, moment in enumerate(began)]


def _spread_out():
    first = clock.now() + timedelta(seconds=6)
    return [first + timedelta(seconds=0.137 * number) for number in range(SAMPLES)]
