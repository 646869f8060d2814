"""The page behind an answer's `where`."""

from typing import Any

from flask import url_for

from webapp.web.access import may_open
from webapp.web.navigation import Link

# The link's words, its endpoint, and the argument that takes what follows the colon.
PLACES = {
    "settings": ("Open Settings", "settings.index", "_anchor"),
    "settings:cases": ("Open Settings", "case_settings.index", None),
    "task": ("Open the task", "task.index", None),
    "event": ("Edit the event", "events.edit", "event_id"),
    "definition": ("Edit the reminder", "definitions.edit", "definition_id"),
    "definition:0": ("Add a reminder", "definitions.new", None),
    "register": ("Register them", "registrations.new", "event_id"),
    "registration": ("Change the booking", "registrations.edit", "registration_id"),
    "person": ("Edit the person", "people.edit", "person_id"),
    "case": ("Edit the case", "cases.edit", "case_id"),
    "entries": ("Open the case", "cases.show", "case_id"),
    "notification": ("Open the mail", "history.show", "notification_id"),
    "history": ("List them", "history.index", "status"),
    "opt-outs": ("Open the opt-outs", "suppressions.opt_outs", None),
    "suppressions": ("Open the list", "suppressions.index", None),
    "retention": ("About retention", "evidence.why_kept", None),
}


def link_to(where: str | None) -> Link | None:
    """None if there is no such place, or the viewer may not open it."""
    if not where:
        return None
    name, _, value = where.partition(":")
    words, endpoint, argument = PLACES.get(where) or PLACES[name]
    arguments: dict[str, Any] = {argument: value} if argument else {}
    return Link(words, url_for(endpoint, **arguments)) if may_open(endpoint) else None
