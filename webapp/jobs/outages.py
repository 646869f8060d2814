"""Saying that Redis or the database is away once a minute, however many threads meet it how often."""

import logging
import math
import time

from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)
_QUIET_SECONDS = 60
_told_at: dict[str, float] = {}


def tell(error: RedisError | SQLAlchemyError) -> None:
    what, now = "Redis" if isinstance(error, RedisError) else "The database", time.monotonic()
    if now - _told_at.get(what, -math.inf) >= _QUIET_SECONDS:
        _told_at[what] = now
        log.warning("%s cannot be used. No mail is lost meanwhile. %s", what, str(error).partition("\n")[0])
