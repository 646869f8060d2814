"""Each way to send `count` mails. Each gives the time of its first write; the sink knows the last acceptance."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from rq import Queue, Worker

from benchmarks import work
from benchmarks.plain_job import SENDER, build
from benchmarks.stage import deployment
from tests.support.services import wait_until
from webapp import clock
from webapp.transports.base import Envelope
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.server import MailServer
from webapp.transports.smtp.transfer import send_all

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
    """A feed with nothing behind it: no database, no checks, no evidence."""

    def __init__(self, envelopes):
        self.envelopes = iter(envelopes)

    def take(self):
        return next(self.envelopes, None)

    def announce(self, envelope):
        pass

    def cleared(self, envelope, following):
        return True

    def settle(self, envelope, result):
        pass


def the_limit(services, sink, count):
    feed = _ReadyMade([Envelope(SENDER, *build(number)) for number in range(count)])
    server, began = MailServer.parse(sink.url), time.time()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for _ in range(CONNECTIONS):
            pool.submit(lambda: send_all(Connection.open(server), feed))
    return began
