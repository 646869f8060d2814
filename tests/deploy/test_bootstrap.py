import importlib.util
import subprocess

import pytest

from tests.support.programs import ROOT


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """A copy in a clone of its own. The programs it would run are listed, not run: .ci/run does that for real."""
    for name in ("bootstrap.py", "pyproject.toml", "requirements.txt"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ran, module.failing = [], None

    def call(command, **_):
        module.ran.append(command[2])
        module.PROGRAMS.mkdir(parents=True, exist_ok=True)
        (module.PROGRAMS / "python").touch()
        return command[2] == module.failing

    monkeypatch.setattr(subprocess, "call", call)
    return module


def test_it_installs_again_only_when_the_lock_has_changed(bootstrap, tmp_path):
    bootstrap.install("requirements.txt")
    bootstrap.install("requirements.txt")
    assert bootstrap.ran == ["venv", "pip", "pip"]
    (tmp_path / "requirements.txt").write_text("flask==3.1.3")
    bootstrap.install("requirements.txt")
    assert bootstrap.ran[3:] == ["pip", "pip"]


@pytest.mark.parametrize(("step", "advice"), [("venv", "python3-venv"), ("pip", "could not be installed")])
def test_a_step_that_fails_is_explained_and_tried_again(bootstrap, step, advice):
    bootstrap.failing = step
    for _ in range(2):
        with pytest.raises(SystemExit, match=advice):
            bootstrap.install("requirements.txt")
    assert bootstrap.ran.count(step) == 2


def test_an_old_python_is_told_so(bootstrap):
    bootstrap.OLDEST_PYTHON = (99, 0)
    with pytest.raises(SystemExit, match=r"needs Python 3\.11 or later"):
        bootstrap.main(["demo"])
