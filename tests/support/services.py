"""Private PostgreSQL and Redis servers on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
import redis


def require(found, name):
    """On a developer's machine a missing service skips its tests. In CI it fails them."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60, what="the condition"):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def postgres_folder():
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, durable=False):
        self.programs = require(postgres_folder(), "PostgreSQL")
        self.folder = Path(tempfile.mkdtemp(prefix="postbook-pg-"))
        self.port = free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        self.options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}" + ("" if durable else " -c fsync=off")
        self._run("initdb", "-U", "postbook", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        self.start()

    def start(self):
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", self.options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def new_database(self):
        name = f"postbook_{os.urandom(4).hex()}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgres://postbook@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


class PgBouncer:
    """In transaction mode, and otherwise as it comes."""

    def __init__(self, postgres):
        program = require(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "PgBouncer")
        self.port, self._server_port = free_port(), postgres.port
        users, settings = (postgres.folder / f"pgbouncer-{self.port}.{ending}" for ending in ("txt", "ini"))
        users.write_text('"postbook" ""\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\n"
        )
        for file in (users, settings):
            file.chmod(0o644)
        self.process = subprocess.Popen([program, "--quiet", settings], user=postgres.user, cwd=postgres.folder)
        wait_until(lambda: is_listening(self.port), what="PgBouncer to start")

    def url_for(self, direct_url):
        return direct_url.replace(f":{self._server_port}/", f":{self.port}/")

    def stop(self):
        self.process.kill()
        self.process.wait()


class RedisServer:
    def __init__(self):
        self.program = require(shutil.which("redis-server") or shutil.which("valkey-server"), "Redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_until(lambda: is_listening(self.port), what="Redis to start")

    def stop(self):
        self.process.kill()
        self.process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    server = PgBouncer(postgres)
    yield server
    server.stop()


@pytest.fixture
def redis_server():
    server = RedisServer()
    yield server
    server.stop()
