import signal
import subprocess

import pytest

from tests.support.demo import COMMAND, started
from tests.support.programs import ROOT, bare, postbook
from tests.support.records import notices_to
from tests.support.services import free_port, wait_until
from webapp.demo import folder


def made(demo):
    return [(mail["id"], mail["kind"], mail["to"], mail["created_at"]) for mail in demo.history()]


def test_a_killed_start_leaves_nothing_a_second_adds_nothing_and_fresh_begins_again(tmp_path):
    env = bare({"POSTBOOK_HOME": tmp_path, "PORT": free_port()})
    with subprocess.Popen(COMMAND, env=env, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: any(tmp_path.glob(".*/new/inbox/new/*")), what="the first sample mail")
        finally:
            process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "demo").exists()

    with started(tmp_path) as demo:
        demo.apply(*notices_to("newcomer"))
        first, received = made(demo), demo.received()
    with started(tmp_path) as demo:
        assert made(demo) == first
        assert set(demo.received()) >= set(received)
    with started(tmp_path, "--fresh") as demo:
        assert "newcomer@example.org" not in [mail["to"] for mail in demo.history()]
        assert not set(demo.received()) & set(received)


def test_an_interrupted_replacement_keeps_the_old_data(tmp_path):
    with folder.replacing(tmp_path / "demo") as draft:
        (draft / "data").write_text("old")
    with pytest.raises(KeyboardInterrupt), folder.replacing(tmp_path / "demo"):
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]
    assert (tmp_path / "demo/data").read_text() == "old"


def test_a_folder_that_is_not_the_demos_is_left_alone(tmp_path):
    (tmp_path / "demo").mkdir()
    (mine := tmp_path / "demo/postbook.sqlite3").write_text("a real site")
    result = postbook({"POSTBOOK_HOME": str(tmp_path)}, "demo", "--fresh")
    assert result.exit_code == 1
    assert "was not made by the demo" in result.stderr
    assert mine.read_text() == "a real site"
