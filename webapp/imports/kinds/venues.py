"""The venues that events name."""

from collections.abc import Collection, Iterator

from webapp.events.models import Venue
from webapp.imports.kinds.base import Values
from webapp.imports.kinds.lookup import Names, existing_refs, plain
from webapp.imports.reading import Reading, derived_ref


class Venues:
    """Found by ref or name. New ones are added; stored ones are left as they are."""

    def __init__(self, reading: Reading, cells: Collection[str]) -> None:
        self._reading, self._names = reading, Names(Venue, cells, Venue.name)
        self._made = existing_refs(Venue, map(_ref, cells))

    def find(self, cell: str) -> str | None:
        return self._names.find(cell, "venue")

    def place(self, event: Values, address: str = "") -> Iterator[Values]:
        """Put the venue's ref into the event's record, and give the venue's own record if it is new."""
        if not (name := event.get("venue")):
            return
        found = self.find(name)
        event["venue"] = found or _ref(name)
        if not found and event["venue"] not in self._made:
            self._made.add(event["venue"])
            self._reading.new_beside += 1
            yield {"type": "venue", "ref": event["venue"], "name": name, "address": address}


def _ref(name: str) -> str:
    return derived_ref("venue", plain(name))
