"""Keeping personal links out of the web servers' logs."""

import logging
import re

_SECTION = re.compile(r"/(?:[a-z]{1,20}(?=/|$))?")
_ABOUT_A_REQUEST = re.compile(r"request|serving", re.IGNORECASE)
_PATH = re.compile(r"/\S*")


def section(path: str) -> str:
    """The path's first word. The rest, the query and the referrer may each hold a personal link or an address."""
    first = found[0] if (found := _SECTION.match(path)) else ""
    return first if first == path else f"{first.rstrip('/')}/*"


def shorten_paths(record: logging.LogRecord) -> bool:
    """A logging filter. waitress and gunicorn both quote a request that is malformed or fails."""
    if _ABOUT_A_REQUEST.search(message := record.getMessage()):
        record.msg, record.args = _PATH.sub(lambda path: section(path[0]), message), ()
    return True
