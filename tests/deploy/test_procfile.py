import json
import re
import subprocess

import pytest

from tests.support.programs import ROOT, bare, get, postbook, running
from tests.support.records import lines, notices_to
from tests.support.services import free_port, wait_until
from tests.support.smtp import SmtpServer
from webapp.config import DEPLOYMENT_VARIABLES
from webapp.operations.request_logs import section
from webapp.transports import accounts

PROCESSES = dict(line.split(": ", 1) for line in (ROOT / "Procfile").read_text().splitlines())


@pytest.mark.parametrize("process", ["release", "web", "worker"])
def test_a_process_refuses_to_start_without_the_shared_stores(process, tmp_path):
    env = bare({"POSTBOOK_HOME": tmp_path, "PORT": free_port()})
    done = subprocess.run(PROCESSES[process].split(), env=env, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    assert "DATABASE_URL, REDIS_URL, SECRET_KEY must be set" in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("missing", DEPLOYMENT_VARIABLES)
def test_each_of_the_three_is_needed(missing, tmp_path):
    url = f"://127.0.0.1:{free_port()}/0"
    env = {"DATABASE_URL": f"postgres{url}", "REDIS_URL": f"redis{url}", "SECRET_KEY": "a secret for tests"}
    done = postbook(env | {missing: None, "POSTBOOK_HOME": str(tmp_path)}, "migrate", "--deployed")
    assert done.stderr.startswith(f"Error: {missing} must be set")


def test_honcho_with_only_variables_serves_and_sends(postgres, redis_server, tmp_path):
    port = free_port()
    with SmtpServer() as smtp:
        env = {
            "DATABASE_URL": postgres.new_database(),
            "REDIS_URL": redis_server.url,
            "SECRET_KEY": "a secret for tests",
            "SMTP_URL": smtp.url,
            "MAIL_FROM": "office@example.org",
            "BASE_URL": "https://postbook.example.org",
            "HOME": str(tmp_path),
        }
        # As Heroku's buildpack sets them on a large dyno. The test's own choice is to listen on loopback alone.
        dyno = {"WEB_CONCURRENCY": 17, "WEB_CONCURRENCY_SET_BY": "heroku/python"}
        dyno["GUNICORN_CMD_ARGS"] = f"--access-logfile - --bind 127.0.0.1:{port}"
        subprocess.run(PROCESSES["release"].split(), env=bare(env), cwd=ROOT, check=True)
        with running(["honcho", "start", "--env", tmp_path / "none", "web", "worker"], env | dyno) as output:
            wait_until(lambda: get(port, "/healthz/mail") == (200, "ok\n"), what="the site and its worker")
            assert get(port, "/login")[0] == 200

            # As when moving to Heroku, where the processes have started before anyone can restore.
            old = {"POSTBOOK_HOME": str(tmp_path / "old"), "SECRET_KEY": env["SECRET_KEY"]}
            wait_until(lambda: postbook(env, "doctor").stdout.count("last run at"), what="the task's first run")
            postbook(old, "apply", "-", stdin=lines(*notices_to("zoe")))
            postbook(old, "backup", tmp_path / "backup.gz")
            assert postbook(env, "restore", tmp_path / "backup.gz").stderr == ""
            postbook(env, "resume")
            assert smtp.wait_for(1, 60)[0].recipients == ["zoe@example.org"]
            wait_until(lambda: postbook(env, "doctor").exit_code == 0, what="the doctor to find no fault")

            get(port, "/preferences/person.1.PRIVATE?to=PRIVATE", Referer="https://example.org/PRIVATE")
            wait_until(lambda: "GET /preferences/* " in output(), what="the access log")
            assert "PRIVATE" not in output()
            assert output().count("Booting worker") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.gz", "old"]


@pytest.mark.parametrize(
    ("path", "logged"),
    [("/", "/"), ("/history", "/history"), ("/setup/abc", "/setup/*"), ("/person.1.abc", "/*"), ("//a/b", "/*")],
)
def test_the_access_log_has_only_a_paths_first_word(path, logged):
    assert section(path) == logged


def test_app_json_starts_each_process_with_what_it_needs():
    manifest = json.loads((ROOT / "app.json").read_text())
    assert {*manifest["formation"], "release"} == set(PROCESSES)
    assert manifest["env"]["SECRET_KEY"]["generator"] == "secret"
    assert set(manifest["env"]) <= variables_read()


def variables_read():
    named = re.findall(r'env(?:\.get\(|\[|, )"([A-Z_]+)"', (ROOT / "webapp/config.py").read_text())
    return {*named, accounts.variable_of("default"), accounts.variable_of("<name>")}


def test_every_variable_is_documented():
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in variables_read() if f"`{name}`" not in manual] == []
