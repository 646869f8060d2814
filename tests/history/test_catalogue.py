"""Whichever index is chosen, and however far the catalogue has come, a filter finds what a plain reading finds."""

import random
from datetime import timedelta

import pytest
from sqlalchemy import delete, select

from tests.support.office import TODAY
from tests.support.records import notice, notices_to, person
from webapp import clock
from webapp.accounts.permissions import Actor
from webapp.db import db
from webapp.db.bulk import insert_many
from webapp.evidence import filters, lookup
from webapp.outbox import catalogue
from webapp.outbox.models import Notification

READER = Actor("reader", frozenset(["history"]))
CHOICES = {
    "status": list(filters.STATUSES),
    "kind": ["notice", "event.reminder"],
    "cause": ["mailbox full"],
    "recipient": ["person:1", "person:9"],
    "topic": ["event:1"],
    "to": ["ZOË", "n1", "@", "nobody"],
    "subject": ["parking 1", "PARK", "tail"],
    "since": [TODAY - timedelta(days=days) for days in (1, 20)],
    "before": [TODAY - timedelta(days=days) for days in (-3, 10)],
}


def some_mail(chance):
    status = chance.choice(["sent"] * 4 + ["failed", "cancelled", "skipped", "scheduled", "processing", "retrying"])
    at, number = TODAY - timedelta(hours=chance.randrange(-2, 700)), chance.randrange(12)
    return {
        "kind": chance.choice(CHOICES["kind"]),
        "topic": chance.choice([None, "event:1", "event:2"]),
        "recipient": f"person:{number}" if number else None,
        "payload": {},
        "permission": chance.choice([None, "cases"]),
        "needs_link": False,
        "to_name": chance.choice(["Zoë", "Amir", ""]),
        "to_address": chance.choice([f"n{number}@example.org", None]),
        "subject": chance.choice([f"Parking {number}", "Hello", "x" * 700 + " tail"]),
        "status": status.replace("retrying", "failed"),
        "cause": "mailbox full" if status in ("failed", "retrying") else None,
        "priority": 3,
        "created_at": at,
        "due_at": at,
        "next_attempt_at": at if status in ("scheduled", "retrying") else None,
        "finished_at": None if status in ("scheduled", "retrying", "processing") else at,
    }


def ids(conditions):
    return db.session.scalars(select(Notification.id).where(*conditions).order_by(Notification.id)).all()


def words():
    db.session.rollback()
    return " ".join(db.session.scalars(select(catalogue.Phrase.text)))


@pytest.mark.parametrize(("most", "phrases"), [(10_000, 400), (20, 400), (20, 3)])
def test_every_route_finds_the_same(office, monkeypatch, most, phrases):
    chance = random.Random(most + phrases)
    monkeypatch.setattr(lookup, "MOST", most)
    monkeypatch.setattr(lookup, "MOST_PHRASES", phrases)
    monkeypatch.setattr(catalogue, "STEP", 30)
    insert_many(Notification, [some_mail(chance) for _ in range(250)])
    db.session.commit()
    catalogue.catch_up(clock.now())
    assert "Parking" in words()
    for _ in range(60):
        names = chance.sample(list(CHOICES), chance.choice([1, 1, 2, 3]))
        chosen = filters.Filter(**{name: chance.choice(CHOICES[name]) for name in names})
        found, truth = lookup.find(chosen, READER), ids(chosen.conditions(READER))
        assert ids(found.conditions) == truth, chosen
        assert found.count < len(truth) if found.more else found.count == len(truth), chosen
    for text in CHOICES["to"] + CHOICES["subject"]:
        either = [ids(filters.Filter(**{name: text}).conditions(READER)) for name in ("to", "subject")]
        assert lookup.newest(text, READER, 3) == sorted({*either[0], *either[1]}, reverse=True)[:3], text


@pytest.fixture
def catalogued(office, monkeypatch):
    monkeypatch.setattr(catalogue, "STEP", 1)
    office.apply(person(), notice(subject="Overdraft"))
    office.drain()
    office.wait(days=2)
    office.apply(*notices_to("amir"))
    office.drain()
    office.wait(hours=2)
    office.tick()
    assert all(word in words() for word in ("zoe@", "Overdraft", "amir@", "Parking"))


def test_a_purge_takes_the_words_of_its_mail(office, catalogued):
    office.settings(retention_days=1)
    office.tick()
    assert [word in words() for word in ("zoe@", "Overdraft", "amir@", "Parking")] == [False, False, True, True]


def test_an_erasure_takes_the_words_of_its_mail(office, catalogued):
    hers = Notification.to_address == "zoe@example.org"
    with catalogue.erasing(hers):
        db.session.execute(delete(Notification).where(hers))
    db.session.commit()
    assert [word in words() for word in ("zoe@", "Overdraft", "amir@", "Parking")] == [False, False, True, True]


def test_mail_is_found_after_the_clock_was_put_back(office, catalogued):
    office.wait(days=-1)
    office.apply(*notices_to("mei"))
    office.drain()
    assert lookup.find(filters.Filter(to="mei@"), READER).count == 1
