"""RQ's worker, fitted to run in a thread without forking, so that connections outlive a job."""

import threading
from contextlib import suppress
from typing import Any

from flask import Flask
from redis import RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import BaseDeathPenalty

from webapp.jobs import outages, queues


class _NoDeathPenalty(BaseDeathPenalty):
    """No job has a timeout, and the default penalty needs signals, which only the main thread has."""

    def setup_death_penalty(self) -> None:
        pass

    def cancel_death_penalty(self) -> None:
        pass


class _ThreadWorker(SimpleWorker):
    death_penalty_class = _NoDeathPenalty
    owner: "WorkerThread"

    def _install_signal_handlers(self) -> None:
        """The process handles signals, and tells its workers through `stopping`."""

    def subscribe(self) -> None:
        """Remote commands are not used, and leaving their channel can take longer than a dyno is given to exit."""

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Any:
        """RQ's own never gives up on a Redis that is away: it logs each try, and cannot be stopped."""
        try:
            self.set_state("idle")
            while not self.owner.stopping.is_set():
                self.heartbeat()
                if self.should_run_maintenance_tasks:
                    self.run_maintenance_tasks()  # type: ignore[no-untyped-call]
                with suppress(DequeueTimeout):
                    return Queue.dequeue_any(self.queues, 1, self.connection, self.job_class, self.serializer)
        except RedisError as error:
            outages.tell(error)
        return None

    def execute_job(self, job: Job, queue: Queue) -> None:
        self.owner.doing = job.func_name
        try:
            with self.owner.app.app_context():
                super().execute_job(job, queue)
        finally:
            self.owner.doing = None


class WorkerThread(threading.Thread):
    """Starts RQ's worker again whenever it quits, which it does when Redis goes away."""

    def __init__(self, app: Flask, names: tuple[str, str], stopping: threading.Event) -> None:
        super().__init__(name=f"rq-{names[0]}", daemon=True)
        self.app, self.stopping = app, stopping
        self.doing: str | None = None
        self._names = names

    def run(self) -> None:
        with self.app.app_context():
            connection = queues.connect()
        listened = [queues.make_queue(name, connection) for name in self._names]
        while not self.stopping.is_set():
            try:
                worker = _ThreadWorker(
                    listened, connection=connection, job_class=queues.JsonJob, serializer=JSONSerializer, worker_ttl=20
                )
                worker.owner = self
                worker.work(logging_level="WARNING")
            except RedisError as error:
                outages.tell(error)
            self.stopping.wait(1)
