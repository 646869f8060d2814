"""The worker's side of a fan-out that a page left to it."""

from datetime import datetime
from typing import Any

from webapp.accounts.permissions import COMMAND_LINE
from webapp.db.bulk import among, chunks
from webapp.events import planning
from webapp.events.changes import News
from webapp.events.models import Registration
from webapp.jobs import background
from webapp.records import fan_out
from webapp.records.apply import changing


@background.handler(fan_out.REPLAN)
def replan(registration_ids: list[int], as_of: str) -> None:
    """As of the change, so that a reminder whose time came while this waited is still planned."""
    for chunk in chunks(registration_ids, 2000):
        with changing(COMMAND_LINE) as change:
            change.accesses.replanned(among(Registration.id, chunk))
            planning.replan(chunk, datetime.fromisoformat(as_of))


@background.handler(fan_out.ANNOUNCE)
def announce(news: list[Any], registration_ids: list[int]) -> None:
    with changing(COMMAND_LINE) as change:
        fan_out.announce(change, News(*news), registration_ids)
