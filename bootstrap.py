"""Run Postbook from a clone, installing what it needs into .venv first.

python3 bootstrap.py demo                   the site, with sample data
python3 bootstrap.py test [pytest options]  the tests
python3 bootstrap.py benchmark [PART ...]   the speed figures
python3 bootstrap.py COMMAND ...            any other postbook command
"""

# Only the standard library, and syntax that an old Python can read far enough to say that it is too old.
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
OLDEST_PYTHON = (3, 11)
NO_VENV = "Python could not make .venv. On Debian and Ubuntu, install its venv module: apt install python3-venv"


def main(arguments):
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("Postbook needs Python 3.11 or later, and this is " + sys.version.split()[0] + ".")
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] == "test":
        install("requirements-dev.txt")
        os.chdir(ROOT)
        become("pytest", "--numprocesses=auto", "--maxprocesses=4", *arguments[1:])
    elif arguments[0] == "benchmark":
        install("requirements-dev.txt")
        install("benchmarks/requirements.txt")
        os.chdir(ROOT)
        become("benchmarks", *arguments[1:])
    else:
        install("requirements.txt")
        become("webapp", *arguments)


def install(lock):
    if not has_venv():
        run([sys.executable, "-m", "venv", "--clear", str(VENV)], NO_VENV)
        stamp("venv").write_text(str(ROOT), encoding="utf-8")
    wanted = hashlib.sha256((ROOT / lock).read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp(lock).exists() and stamp(lock).read_text() == wanted:
        return
    print("Installing " + lock + " into .venv. The first time takes a minute or two.", file=sys.stderr)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    run([*pip, "--requirement", str(ROOT / lock)], "The packages could not be installed; pip says why above.")
    run([*pip, "--no-deps", "--editable", str(ROOT)], "Postbook could not be installed; pip says why above.")
    stamp(lock).write_text(wanted)


def has_venv():
    """False too if it was left half made, its Python is gone, or the clone has moved."""
    made_here = stamp("venv").exists() and stamp("venv").read_text(encoding="utf-8") == str(ROOT)
    return made_here and any(path.exists() for path in PROGRAMS.glob("python*"))


def stamp(name):
    return VENV / (name.replace("/", "-") + ".installed")


def run(command, failure):
    # Standard input and output belong to the command that was asked for.
    if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(failure)


def become(module, *arguments):
    command = [PYTHON, "-m", module, *arguments]
    os.environ["PATH"] = str(PROGRAMS) + os.pathsep + os.environ.get("PATH", "")
    if os.name == "nt":  # Windows has no true exec.
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
