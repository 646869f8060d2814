"""The mail that every contender sends: personalised text and HTML, about 4 kB in all."""

from datetime import timedelta

_SENTENCES = (
    "Doors open half an hour before we begin, and there is coffee in the foyer.",
    "Please bring a laptop and its charger; we will supply everything else.",
    "The nearest tram stop is two minutes away, and parking is behind the north gate.",
    "If you cannot come after all, tell us so that someone on the waiting list can.",
    "Lunch is vegetarian by default. Reply to this mail if you have an allergy.",
    "The building is step-free, and the main room has a hearing loop.",
)


def text_for(number, paragraphs=2):
    body = "\n\n".join(" ".join(_SENTENCES[start:] + _SENTENCES[:start]) for start in range(paragraphs))
    return f"Hello Guest {number},\n\n{body}\n\nYour seat is number {number}."


def plain_mail(number):
    """For the contenders that are handed finished text, padded with markup to the size of Postbook's."""
    text = text_for(number, paragraphs=3)
    paragraphs = "".join(f'<p style="margin:0 0 16px;font:16px/1.5 sans-serif">{p}</p>\n' for p in text.split("\n\n"))
    html = f'<!doctype html><html><body style="margin:0;background:#f4f5f7">\n{paragraphs}</body></html>'
    return f"guest{number}@example.org", f"Your seat at the workshop: {number}", text, html


def people(count, prefix="guest"):
    return [
        {"type": "person", "ref": f"{prefix}{n}", "name": f"Guest {n}", "email": f"{prefix}{n}@example.org"}
        for n in range(count)
    ]


def notice(number, prefix="guest"):
    ref = f"{prefix}{number}"
    subject = f"Your seat at the workshop: {number}"
    return {"type": "notice", "ref": ref, "person": ref, "subject": subject, "text": text_for(number)}


def undated_event(count, ref="workshop", prefix="guest", reminders=("2h",)):
    """An event with its registrations. It has no date yet, so no reminder is planned."""
    event = {"type": "event", "ref": ref, "title": "Spring workshop", "description": _SENTENCES[0]}
    bookings = ({"type": "registration", "event": ref, "person": f"{prefix}{n}"} for n in range(count))
    return [event | {"reminders": list(reminders)}, *bookings]


def reminded_at(moment, ref="workshop"):
    """The edit that gives the event a date, such that its two-hour reminder is due at this moment."""
    return {"type": "event", "ref": ref, "start": (moment + timedelta(hours=2)).isoformat()}
