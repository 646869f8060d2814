"""Whatever changes and whenever the task runs, the server receives exactly the reminders that the model owes."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from icalendar import Calendar

from tests.support.records import edit, person, registration
from tests.support.reminder_model import Model

EXAMPLES = int(os.environ.get("REMINDER_EXAMPLES", "20"))
# The clocks go back in Berlin on 31 October and in New York on 7 November. The odd seconds keep clear of any due time.
BEGINNING = datetime(2027, 10, 24, 0, 0, 10, tzinfo=UTC)
EVENTS, PEOPLE = ("talk", "fair"), ("ann", "bob")
OFFSETS = {"7d": (7, "days"), "24h": (24, "hours"), "2h": (2, "hours")}
ZONES = ["Europe/Berlin", "America/New_York"]
MOSTLY = [True, True, False]
EVENT = {"timezone": None, "cancelled": False, "reminders_on": True, "reminders": list(OFFSETS)}
FIRST = [
    {"type": "settings", "timezone": ZONES[0], "all_day_time": "09:00", "event_reminders": True},
    {"type": "settings", "event_attempts": 50, "event_retry_minutes": [1], "retention_days": 1, "event_batch": 2},
    *[edit("definition", ref, amount=amount, unit=unit, published=True) for ref, (amount, unit) in OFFSETS.items()],
    *[person(name, active=True, verified=True) for name in PEOPLE],
    edit("venue", "hall", name="Hall", timezone=None),
    edit("event", "talk", title="talk", start="2027-11-01T14:00", venue="hall", **EVENT),
    edit("event", "fair", title="fair", start="2027-11-08", venue=None, **EVENT),
    *[registration(name, event, status="confirmed") for name, event in (("ann", "talk"), ("bob", "fair"))],
]


def one(**choices):
    return st.sampled_from([{name: value} for name, values in choices.items() for value in values])


def edits(record_type, refs, fields):
    return st.builds(lambda ref, chosen: edit(record_type, ref, **chosen), st.sampled_from(list(refs)), fields)


STARTS = [None, "2027-10-31T10:00", "2027-11-01T14:00", "2027-11-01T15:00", "2027-11-08", "2027-11-20T09:00"]
NEW_OFFSETS = [{"amount": 1, "unit": "days"}, {"amount": 3, "unit": "days"}, {"amount": 90, "unit": "minutes"}]
SETTINGS = one(timezone=ZONES, all_day_time=["09:00", "18:00"], event_reminders=MOSTLY)
RECORDS = st.one_of(
    edits("event", EVENTS, one(start=STARTS)),
    edits("event", EVENTS, one(timezone=[None, *ZONES], venue=[None, "hall"], cancelled=[False, False, True])),
    edits("event", EVENTS, one(reminders_on=MOSTLY, reminders=[list(OFFSETS), ["7d", "2h"], ["24h"]])),
    edits("venue", ["hall"], one(timezone=[None, *ZONES])),
    edits("definition", OFFSETS, one(published=MOSTLY) | st.sampled_from(NEW_OFFSETS)),
    edits("person", PEOPLE, one(active=MOSTLY, verified=MOSTLY)),
    SETTINGS.map(lambda chosen: {"type": "settings", **chosen}),
    st.builds(
        registration,
        st.sampled_from(PEOPLE),
        st.sampled_from(EVENTS),
        status=st.sampled_from(["confirmed", "confirmed", "waiting", "cancelled"]),
    ),
)


def as_seen(mail):
    entry = next(part for part in mail.message.walk() if part.get_content_type() == "text/calendar")
    start = Calendar.from_ical(entry.get_payload(decode=True)).walk("VEVENT")[0]["DTSTART"].dt
    return mail.message["Subject"].removeprefix("Reminder: "), mail.recipients[0].partition("@")[0], start.isoformat()


class Reminders(RuleBasedStateMachine):
    def __init__(self, office):
        super().__init__()
        self.office, self.model, self.now = office, Model(), BEGINNING
        office.reset()
        office.move_to(self.now)
        self.change(FIRST, notify=False)

    @rule(records=st.lists(RECORDS, min_size=1, max_size=3), notify=st.booleans())
    def change(self, records, notify):
        # A new zone can put a started all-day event in the future again. No rule says whether its overdue mail revives.
        if any(self.model.is_all_day(event) and self.model.start(event) <= self.now for event, *_ in self.model.owed):
            self.run_the_task(accepted=True)
        self.office.apply(*records, notify=notify)
        self.model.apply(records, self.now)
        planned = [datetime.fromisoformat(entry["due_at"]) for entry in self.office.history(status="scheduled")]
        assert sorted(due for due in planned if due > self.now) == self.coming()

    @rule(hours=st.sampled_from([1, 20, 100]))
    def outage(self, hours):
        self.move_to(self.now + timedelta(hours=hours))

    @precondition(lambda self: self.coming())
    @rule(minutes=st.sampled_from([-5, 0, 30]))
    def reach_the_next_reminder(self, minutes):
        self.move_to(self.coming()[0] + timedelta(minutes=minutes, seconds=10))

    @rule(accepted=st.sampled_from(MOSTLY))
    def run_the_task(self, accepted):
        smtp = self.office.smtp
        self.move_to(self.now + timedelta(minutes=2))
        smtp.received.clear()
        smtp.script_clear()
        if not accepted:
            smtp.script("rcpt", "451 4.2.0 Mailbox busy")
        self.office.drain()
        arrived = sorted(as_seen(mail) for mail in smtp.received if mail.message["Subject"].startswith("Reminder"))
        assert arrived == self.model.run(self.now, accepted)

    def teardown(self):
        """What is still owed must come, and nothing else."""
        self.run_the_task(accepted=True)
        while self.coming():
            self.reach_the_next_reminder(0)
            self.run_the_task(accepted=True)
        assert self.office.history(kind="event.reminder", finished_at=None) == []

    def coming(self):
        return sorted(due for due in self.model.owed.values() if due > self.now)

    def move_to(self, moment):
        self.now = max(self.now, moment)
        self.office.move_to(self.now)


@pytest.mark.timeout(12 * EXAMPLES)
def test_no_reminder_is_repeated_wrongly_sent_or_missed(office):
    run_state_machine_as_test(
        lambda: Reminders(office), settings=settings(max_examples=EXAMPLES, stateful_step_count=30)
    )
