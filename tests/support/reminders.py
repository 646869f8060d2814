"""Looking at an office's reminders and event mail."""

from datetime import datetime

# When the three ready-made reminders of the sample event are due, on a site in UTC.
WEEK, DAY, HOURS = "2027-04-26T14:00", "2027-05-02T14:00", "2027-05-03T12:00"


def planned(office, **wanted):
    """The times of the scheduled reminders, in UTC, to the minute."""
    found = office.history(kind="event.reminder", status="scheduled", **wanted)
    return sorted(entry["due_at"][:16] for entry in found)


def outcomes(office, kind):
    return [entry["cause"] or entry["status"] for entry in office.history(kind=kind)]


def run_at(office, moment):
    """Run the task at this time in UTC, and give the subjects that reached the server."""
    office.move_to(datetime.fromisoformat(f"{moment}Z"))
    return run(office)


def run(office):
    before = len(office.smtp.received)
    office.drain()
    return sorted(mail.message["Subject"] for mail in office.smtp.received[before:])
