"""A deployed Postbook to measure: durable PostgreSQL, Redis, and the real worker.py, all with their defaults."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.services import Postgres, RedisServer, wait_until
from webapp import clock, records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.config import Config
from webapp.core import create_core
from webapp.db import db, schema
from webapp.jobs import run_log, status

ROOT = Path(__file__).parent.parent


@contextmanager
def servers():
    with ExitStack() as stack:
        stack.callback((postgres := Postgres(durable=True)).remove)
        stack.callback((redis := RedisServer()).stop)
        yield postgres, redis


class Deployment:
    def __init__(self, env):
        self.env = env
        self.processes = []

    def apply(self, data, **options):
        return records.apply(((None, record) for record in data), COMMAND_LINE, **options)

    @contextmanager
    def workers(self, number=1):
        command = [sys.executable, ROOT / "worker.py"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes = [subprocess.Popen(command, env=os.environ | self.env, **quiet) for _ in range(number)]
        try:
            wait_until(lambda: self._started(number), what="the workers")
            time.sleep(6 if number > 1 else 0)  # Each learns of the others at its next heartbeat.
            yield
        finally:
            for process in self.processes:
                process.terminate()
            for process in self.processes:
                process.wait()

    def peak_megabytes(self):
        """The largest worker's peak resident memory. Linux only."""
        lines = (line for each in self.processes for line in Path(f"/proc/{each.pid}/status").read_text().splitlines())
        return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def _started(self, number):
        started = status.live_workers(clock.now()) >= number and run_log.latest()
        db.session.rollback()
        return started


@contextmanager
def deployment(services, sink, connections=8):
    """A fresh database and an empty Redis. Inside it, this process plays the web dyno."""
    postgres, redis = services
    redis.client.flushall()
    with tempfile.TemporaryDirectory() as home:
        env = {
            "POSTBOOK_HOME": home,
            "DATABASE_URL": postgres.new_database(),
            "REDIS_URL": redis.url,
            "SECRET_KEY": "a secret for the benchmark",
            "SMTP_URL": sink.url,
            "SMTP_CONNECTIONS": str(connections),
            "MAIL_FROM": "office@example.org",
            "BASE_URL": "https://postbook.example.org",
        }
        with create_core(Config.from_env(env)).app_context():
            schema.upgrade()
            try:
                yield Deployment(env)
            finally:
                db.session.remove()
                db.engine.dispose()
