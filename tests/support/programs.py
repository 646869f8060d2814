"""Running the `postbook` command, and other programs, with only the environment that a test gives."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from click.testing import CliRunner

from webapp.cli import postbook as commands

ROOT = Path(__file__).parents[2]
VARIABLES = ("DATABASE_URL", "REDIS_URL", "SECRET_KEY", "SMTP_URL", "MAIL_FROM", "BASE_URL", "REDIS_TLS_VERIFY")


def postbook(env, *arguments, stdin=None):
    """In this process, which is quick and shares the test's clock. An exception that is no refusal fails the test."""
    runner = CliRunner(env=dict.fromkeys(VARIABLES) | env)
    return runner.invoke(commands, [str(each) for each in arguments], input=stdin, catch_exceptions=False)


def bare(env):
    """These variables, and a PATH that finds this Python first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return {"PATH": path, "PYTHONUNBUFFERED": "1", **{name: str(value) for name, value in env.items()}}


@contextmanager
def running(command, env, cwd=ROOT):
    """Yields a function that gives the program's output so far. Stops the program and its children afterwards."""
    with tempfile.NamedTemporaryFile() as log:
        output = Path(log.name).read_text
        process = subprocess.Popen(command, env=bare(env), cwd=cwd, stdout=log, stderr=log, start_new_session=True)
        try:
            yield output
        except BaseException:
            print(output())
            raise
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def get(port, path, **headers):
    """The status and text of a page on loopback. The status is None while nothing listens."""
    try:
        answer = build_opener(ProxyHandler({})).open(
            Request(f"http://127.0.0.1:{port}{path}", headers=headers), None, 30
        )
    except HTTPError as error:
        answer = error
    except OSError:
        return None, ""
    with answer:
        return answer.status, answer.read().decode()
