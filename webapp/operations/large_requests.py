"""Large requests take turns, so that a machine needs the memory for only one of them.

A request asks for its turn once its whole body is on disk, so a slow upload holds nobody up. The turn lasts until the
view has answered.
"""

import os
import threading
import time
from tempfile import TemporaryFile
from typing import IO, Any

from flask import g, has_request_context, request
from sqlalchemy import Pool, event

from webapp.db import db
from webapp.errors import UserError
from webapp.operations import allocator
from webapp.outbox.models import StoredMessage

LARGE_BYTES = 256 * 1024
WAIT_SECONDS = 20.0  # Heroku's router gives up after 30.
_CARRIED = "carried_a_large_value"


class Busy(UserError):
    """The turn did not come in time."""


class _Turn:
    """A lock for threads, and for the processes that are forked after `share`. A process that dies gives it up."""

    def __init__(self) -> None:
        self._among_threads = threading.Lock()
        self._file: IO[bytes] | None = None
        self._holder: int | None = None

    def share(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115

    def try_taking(self) -> bool:
        if not self._among_threads.acquire(blocking=False):
            return False
        try:
            if self._file:
                os.lockf(self._file.fileno(), os.F_TLOCK, 0)
        except OSError:
            self._among_threads.release()
            return False
        self._holder = threading.get_ident()
        return True

    def is_mine(self) -> bool:
        return self._holder == threading.get_ident()

    def give_up(self) -> None:
        self._holder = None
        if self._file:
            os.lockf(self._file.fileno(), os.F_ULOCK, 0)
        self._among_threads.release()


_turn = _Turn()
share_with_forks = _turn.share


def before_reading() -> None:
    """An upload may take minutes, and no transaction should be open meanwhile."""
    if request.content_length is None or request.content_length > LARGE_BYTES:
        db.session.rollback()


def take_turn(size: int) -> None:
    """Call it before reading this many bytes into memory, and before writing anything: it ends the transaction."""
    if size <= LARGE_BYTES or _turn.is_mine():
        return
    db.session.rollback()
    deadline = time.monotonic() + WAIT_SECONDS
    while not _turn.try_taking():  # A lock on a file cannot be waited for with a time limit.
        if time.monotonic() > deadline:
            raise Busy("nothing was changed, as Postbook is busy with other large uploads; send it again in a minute")
        time.sleep(0.01)


def finish(_error: BaseException | None = None) -> None:
    """At the end of every request."""
    try:
        if g.pop(_CARRIED, False) or _turn.is_mine():
            db.session.close()
            allocator.give_back()
    finally:
        if _turn.is_mine():
            _turn.give_up()


@event.listens_for(StoredMessage, "load")
def _note_large_mail(stored: StoredMessage, _context: object) -> None:
    """Showing a mail with an attachment needs no turn, but its memory is given back in the same way."""
    if has_request_context() and len(stored.compressed) > LARGE_BYTES:
        db.session.connection().info[_CARRIED] = True
        setattr(g, _CARRIED, True)


@event.listens_for(Pool, "checkin")
def _close_after_large_values(_connection: object, record: Any) -> None:
    """libpq's buffers never shrink, and SQLite keeps each statement's last values. Only closing frees them."""
    if record.info.pop(_CARRIED, False) or _turn.is_mine():
        record.invalidate()
