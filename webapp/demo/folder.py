"""The demo's own folder, which is either whole or absent."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from webapp.errors import UserError

_MARK = "made-by-postbook-demo"


@contextmanager
def claimed(home: Path) -> Iterator[Path]:
    """The folder, for this process alone. SQLite's lock works on every system, and ends with its process."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = home / "demo"
    with closing(sqlite3.connect(home / "demo.lock", timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise UserError(f"a demo is already running in {folder}; stop it, or set another POSTBOOK_HOME") from None
        if folder.exists() and not (folder / _MARK).exists():
            raise UserError(f"{folder} was not made by the demo; move it, or set another POSTBOOK_HOME")
        yield folder


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes this one's place if the block ends well."""
    scratch = folder.with_name(".postbook-demo-unfinished")
    shutil.rmtree(scratch, ignore_errors=True)
    (draft := scratch / "new").mkdir(parents=True)
    try:
        yield draft
        (draft / _MARK).touch()
        if folder.exists():
            folder.rename(scratch / "old")
        draft.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
