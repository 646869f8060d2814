"""Each way to send `count` mails. Each gives the time of its first write; the sink knows the last acceptance."""

import asyncio
import json
import subprocess
import sys
import time
from datetime import timedelta

from rq import Queue, Worker

from benchmarks import work
from benchmarks.plain_job import SENDER, build
from benchmarks.stage import deployment
from tests.support.services import wait_until
from webapp import clock
from webapp.delivery.dispatcher import Dispatcher
from webapp.jobs import tick
from webapp.transports import accounts
from webapp.transports.base import Message

CONNECTIONS = 8


def postbook_notices(services, sink, count, workers=1, connections=CONNECTIONS):
    with deployment(services, sink, connections) as site:
        site.apply(work.people(count))
        notices = [work.notice(number) for number in range(count)]
        with site.workers(workers):
            began = time.time()
            site.apply(notices)
            sink.wait_for(count)
    return began


def postbook_reminders(services, sink, count, workers=1, connections=CONNECTIONS):
    """The first write is the edit that plans them all, for a time that has come by its commit."""
    with deployment(services, sink, connections) as site:
        site.apply(work.people(count) + work.undated_event(count), notify=False)
        with site.workers(workers):
            began = time.time()
            site.apply([work.reminded_at(clock.now() + timedelta(seconds=0.1))], notify=False)
            sink.wait_for(count)
    return began


def postbook_tick(services, sink, count):
    """What `postbook tick --drain` does once Python has started, with no worker."""
    with deployment(services, sink, CONNECTIONS) as site:
        site.apply(work.people(count))
        notices = [work.notice(number) for number in range(count)]
        began = time.time()
        site.apply(notices)
        with Dispatcher() as dispatcher:
            list(tick.ticks(dispatcher, drain=True))
    return began


def post_office(services, sink, count, processes, batch):
    options = {"database_url": services[0].new_database(), "port": sink.port, "count": count}
    tuning = {"processes": processes, "threads": CONNECTIONS // processes, "batch": batch}
    command = [sys.executable, "-m", "benchmarks.peer", json.dumps(options | tuning)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def plain_rq(services, sink, count):
    """One job for each mail, on as many workers as there may be connections. They do not fork, in their favour."""
    redis = services[1]
    redis.client.flushall()
    command = [sys.executable, "-m", "rq.cli", "worker", "-q", "-w", "rq.SimpleWorker", "--url", redis.url]
    workers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(CONNECTIONS)]
    try:
        wait_until(lambda: Worker.count(redis.client) == CONNECTIONS, what="RQ's workers")
        jobs = [Queue.prepare_data("benchmarks.plain_job.send", (sink.port, n), result_ttl=0) for n in range(count)]
        began = time.time()
        Queue(connection=redis.client).enqueue_many(jobs)
        sink.wait_for(count)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    return began


class _ReadyMade:
    """A source with nothing behind it: no database, no checks, no evidence."""

    def __init__(self, messages):
        self.messages = iter(messages)

    async def take(self):
        return next(self.messages, None)

    def prepare(self, message):
        pass

    async def may_hand_over(self, message):
        return True

    def report(self, message, result):
        pass


def the_limit(services, sink, count):
    source = _ReadyMade([Message(SENDER, *build(number)) for number in range(count)])
    transport = accounts.parse("default", sink.url, CONNECTIONS).transport

    async def send_on_one():
        await (connection := await transport.connect()).send(source)
        await connection.close()

    async def send_on_all():
        await asyncio.gather(*(send_on_one() for _ in range(CONNECTIONS)))

    began = time.time()
    asyncio.run(send_on_all())
    return began
