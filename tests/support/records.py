"""Short ways to write records."""

import json


def person(ref="zoe", **fields):
    return {"type": "person", "ref": ref, "name": ref.title(), "email": f"{ref}@example.org", **fields}


def user(ref="ines", **fields):
    return {"type": "user", "ref": ref, "name": ref.title(), "email": f"{ref}@example.org", "role": "staff", **fields}


def event(ref="workshop", **fields):
    return {"type": "event", "ref": ref, "title": "Spring workshop", "start": "2027-05-03T14:00", **fields}


def sender(ref="courses", **fields):
    return {"type": "sender", "ref": ref, "name": "Evening courses", "email": f"{ref}@school.example", **fields}


def registration(person="zoe", event="workshop", **fields):
    return {"type": "registration", "event": event, "person": person, **fields}


def notice(person="zoe", ref=None, **fields):
    ref = ref or f"notice-{person}"
    return {"type": "notice", "ref": ref, "person": person, "subject": "Parking", "text": "Use the gate.", **fields}


def edit(record_type, ref, **fields):
    return {"type": record_type, "ref": ref, **fields}


def booking(name="zoe", **event_fields):
    """A person, an event, and the one's registration for the other."""
    return [person(name), event(**event_fields), registration(name)]


def notices_to(*names):
    return [record for name in names for record in (person(name), notice(name))]


def crowd(size, prefix="guest"):
    return [f"{prefix}{number}" for number in range(size)]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)
