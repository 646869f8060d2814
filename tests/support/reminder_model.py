"""The rules for reminders, written again as plainly as possible. It shares no code with the product."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo


class Model:
    def __init__(self):
        self.things = defaultdict(dict)
        self.owed = {}  # (event, person, definition, start): when it is due
        self.sent = set()

    def apply(self, records, now):
        for record in records:
            self.things[record["type"], record.get("ref") or (record.get("event"), record.get("person"))] |= record
        eligible = dict(self._eligible())
        overdue = {key: due for key, due in self.owed.items() if key in eligible and due <= now}
        self.owed = {key: due for key, due in eligible.items() if due > now and key not in self.sent} | overdue

    def run(self, now, accepted):
        """The event, person and start of each reminder that must arrive now."""
        last = {}
        for key, due in sorted(self.owed.items(), key=lambda item: (item[1], self._order(item[0][2]))):
            if due <= now:
                del self.owed[key]
                if self.start(key[0]) > now:
                    last[key[:2]] = key, due
        if not accepted:
            self.owed |= dict(last.values())
            return []
        self.sent |= {key for key, _ in last.values()}
        return sorted((event, person, start) for (event, person, _, start), _ in last.values())

    def start(self, event):
        return self._wall_clock(event).replace(tzinfo=self._zone(event)).astimezone(UTC)

    def is_all_day(self, event):
        return "T" not in self.things["event", event]["start"]

    @property
    def _settings(self):
        return self.things["settings", (None, None)]

    def _order(self, definition):
        return list(self.things).index(("definition", definition))

    def _zone(self, ref):
        event = self.things["event", ref]
        venue = self.things.get(("venue", event["venue"]), {})
        return ZoneInfo(event["timezone"] or venue.get("timezone") or self._settings["timezone"])

    def _wall_clock(self, event):
        start = self.things["event", event]["start"]
        return datetime.fromisoformat(f"{start}T{self._settings['all_day_time']}" if self.is_all_day(event) else start)

    def _eligible(self):
        for booking in [thing for (kind, _), thing in self.things.items() if kind == "registration"]:
            event, person = self.things["event", booking["event"]], self.things["person", booking["person"]]
            wanted = self._settings["event_reminders"] and event["reminders_on"]
            coming = booking["status"] == "confirmed" and person["active"] and person["verified"]
            if wanted and coming and event["start"] and not event["cancelled"]:
                for name in event["reminders"]:
                    if (definition := self.things["definition", name])["published"]:
                        ref = event["ref"]
                        start = event["start"] if self.is_all_day(ref) else self.start(ref).isoformat()
                        yield (ref, person["ref"], name, start), self._due(ref, definition)

    def _due(self, event, definition):
        offset = timedelta(**{definition["unit"]: definition["amount"]})
        if definition["unit"] == "days":
            return (self._wall_clock(event) - offset).replace(tzinfo=self._zone(event)).astimezone(UTC)
        return self.start(event) - offset
