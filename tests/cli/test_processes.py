import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.programs import ROOT, bare, postbook
from tests.support.records import lines, notice, notices_to, person
from tests.support.services import free_port
from tests.support.smtp import SmtpServer
from webapp.config import Config


@contextmanager
def process(env, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = ["python", "-m", "webapp", *arguments]
    with subprocess.Popen(command, env=bare(env), cwd=ROOT, encoding="utf-8", **pipes) as running:
        try:
            yield running
        finally:
            running.kill()


def test_serve_sends_what_another_process_queued_and_ends_on_sigterm(fresh):
    with SmtpServer() as smtp, process(fresh | {"SMTP_URL": smtp.url}, "serve", "--port", str(free_port())) as serve:
        assert any("Postbook is running" in line for line in serve.stdout)
        with process(fresh, "apply", "-") as apply:
            assert apply.communicate(lines(*notices_to("zoe")))[1] == ""
        assert smtp.wait_for(1, timeout=60)[0].recipients == ["zoe@example.org"]
        serve.send_signal(signal.SIGTERM)
        assert "Traceback" not in serve.communicate(timeout=25)[1]  # A dyno is killed after 30 seconds.
        assert serve.returncode == 0
    assert " sent " in postbook(fresh, "history").stdout
    assert Path(fresh["POSTBOOK_HOME"], "postbook.sqlite3").stat().st_mode & 0o077 == 0


def test_other_commands_know_the_address_of_serve_while_it_runs(fresh):
    home = {"POSTBOOK_HOME": fresh["POSTBOOK_HOME"]}
    with process(fresh, "serve", "--port", str(port := free_port())) as serve:
        assert any("Postbook is running" in line for line in serve.stdout)
        assert Config.from_env(home).own_url == f"http://127.0.0.1:{port}"
        serve.send_signal(signal.SIGTERM)
        serve.communicate(timeout=25)
    assert Config.from_env(home).own_url is None


def test_a_closed_pipe_ends_a_command_quietly(fresh):
    postbook(fresh, "apply", "-", stdin=lines(*notices_to("zoe")))
    with process(fresh | {"PYTHONUNBUFFERED": ""}, "history", "--json") as history:
        history.stdout.close()
        assert history.stderr.read() == ""
        assert history.wait() == 1


def test_letters_that_the_terminal_lacks_are_escaped(fresh):
    postbook(fresh, "apply", "-", stdin=lines(person(), notice(subject="Café")))
    with process(fresh | {"PYTHONIOENCODING": "ascii"}, "history") as history:
        assert history.communicate()[0].endswith("Caf\\xe9\n")


@pytest.mark.parametrize(
    "command", ["apply -", "import people -", "bounce", "user create a@example.org --role admin --password-stdin"]
)
def test_closed_standard_input_is_refused(fresh, command):
    line = ["python", "-m", "webapp", *command.split()]
    done = subprocess.run(line, env=bare(fresh), cwd=ROOT, capture_output=True, preexec_fn=lambda: os.close(0))
    assert (done.returncode, done.stderr) == (1, b"Error: standard input is closed, so there is nothing to read\n")
