"""Whichever index is chosen, and however far the catalogue has come, a filter finds what a plain reading finds."""

import random
from datetime import timedelta
from itertools import combinations

import pytest
from sqlalchemy import delete, select, text

from tests.support.office import TODAY
from tests.support.records import notice, notices_to, person
from webapp import clock
from webapp.accounts.permissions import Actor
from webapp.db import db
from webapp.db.bulk import insert_many
from webapp.history import filters, lookup, routes
from webapp.outbox import catalogue, lateness, shelves
from webapp.outbox.models import AWAITS_RETRY, Notification

READER = Actor("reader", frozenset(["history"]))
CHOICES = {
    "status": list(filters.STATUSES),
    "kind": ["notice", "event.reminder"],
    "cause": ["mailbox full"],
    "recipient": ["person:1", "person:9"],
    "topic": ["event:1"],
    "to": ["ZOË", "n1", "@", "nobody"],
    "subject": ["parking 1", "PARK", "tail"],
    "late": list(lateness.BANDS),
    "since": [TODAY - timedelta(days=days) for days in (1, 20)],
    "before": [TODAY - timedelta(days=days) for days in (-3, 10)],
}
THREES = list(combinations(CHOICES, 3))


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
        "due_at": at - timedelta(seconds=chance.choice([0, 0, 9, 10, 70, 5000]) if status == "sent" else 0),
        "next_attempt_at": at if status in ("scheduled", "retrying") else None,
        "finished_at": None if status in ("scheduled", "retrying", "processing") else at,
    }


def ids(conditions):
    return db.session.scalars(select(Notification.id).where(*conditions).order_by(Notification.id)).all()


def words():
    db.session.rollback()
    return " ".join(db.session.scalars(select(catalogue.Phrase.text)))


def kept(*some):
    """Whether each word is in the catalogue. Its shelves must agree."""
    found = [word in words() for word in some]
    shelved = " ".join(db.session.scalars(select(shelves.Shelf.words)))
    assert [word.lower() in shelved for word in some] == found
    return found


@pytest.mark.parametrize(("most", "phrases"), [(10_000, 400), (20, 400), (20, 3), (200, 1)])
def test_every_route_finds_the_same(office, monkeypatch, most, phrases):
    chance = random.Random(most + phrases)
    monkeypatch.setattr(lookup, "MOST", most)
    monkeypatch.setattr(routes, "MOST_IN_RUNS", 2 * most)
    monkeypatch.setattr(routes, "MOST_PHRASES", phrases)
    monkeypatch.setattr(shelves, "MOST", phrases)
    monkeypatch.setattr(catalogue, "STEP", 30)
    insert_many(Notification, [some_mail(chance) for _ in range(250)])
    db.session.commit()
    catalogue.catch_up(clock.now())
    assert "Parking" in words()
    for names in [*combinations(CHOICES, 1), *combinations(CHOICES, 2), *chance.sample(THREES, 25)]:
        chosen = filters.Filter(**{name: chance.choice(CHOICES[name]) for name in names})
        found, truth = lookup.find(chosen, READER), ids(chosen.conditions(READER))
        assert ids(found.conditions) == truth, chosen
        assert found.count < len(truth) if found.more else found.count == len(truth), chosen
    for word in CHOICES["to"] + CHOICES["subject"]:
        either = [ids(filters.Filter(**{name: word}).conditions(READER)) for name in ("to", "subject")]
        assert lookup.newest(word, READER, 3) == sorted({*either[0], *either[1]}, reverse=True)[:3], word


@pytest.mark.parametrize("name", [name for name in CHOICES if name != "status"])
def test_each_status_goes_with_each_other_filter(office, name):
    chance = random.Random(1)
    insert_many(Notification, [some_mail(chance) for _ in range(50)])
    for status in CHOICES["status"]:
        chosen = filters.Filter(status=status, **{name: CHOICES[name][0]})
        assert ids(lookup.find(chosen, READER).conditions) == ids(chosen.conditions(READER)), chosen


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
    assert all(kept("zoe@", "Overdraft", "amir@", "Parking"))


def test_a_purge_takes_the_words_of_its_mail(office, catalogued):
    office.settings(retention_days=1)
    office.tick()
    assert kept("zoe@", "Overdraft", "amir@", "Parking") == [False, False, True, True]


def erase_zoe():
    hers = Notification.to_address == "zoe@example.org"
    with catalogue.erasing(hers):
        db.session.execute(delete(Notification).where(hers))
    db.session.commit()


def test_an_erasure_takes_the_words_of_its_mail(office, catalogued):
    erase_zoe()
    assert kept("zoe@", "Overdraft", "amir@", "Parking") == [False, False, True, True]


def test_an_erasure_takes_the_words_while_the_catalogue_starts_again(office, catalogued):
    catalogue.catch_up(clock.now() - timedelta(days=3))
    assert catalogue.mark() is None
    erase_zoe()
    assert kept("zoe@", "Overdraft") == [False, False]
    catalogue.catch_up(clock.now())
    assert kept("zoe@", "Overdraft", "amir@", "Parking") == [False, False, True, True]


def test_a_word_is_found_in_the_catalogue_wherever_the_mail_has_it(office, monkeypatch):
    """Each step adds a neighbour to a shelf, or a new name to somebody who is on it."""
    monkeypatch.setattr(catalogue, "STEP", 1)
    names = ["Иван", "ΟΔΥΣΣΕΑΣ", "Straße", "İpek", "Işık", "王伟", "Zoë", "a\\b 100%"]
    for number, name in enumerate(names):
        at = TODAY - timedelta(days=20 - number)
        mail = {"recipient": f"person:{10 + number // 2}", "to_name": name, "status": "sent", "finished_at": at}
        insert_many(Notification, [some_mail(random.Random(1)) | mail | {"next_attempt_at": None}])
    db.session.commit()
    catalogue.catch_up(clock.now())
    for name in names:
        assert ids(lookup.find(filters.Filter(to=name), READER).conditions), name
        for word in (name.lower(), name.upper(), name[:3], name[:3].lower(), name[1:].upper()):
            chosen = filters.Filter(to=word)
            assert ids(lookup.find(chosen, READER).conditions) == ids(chosen.conditions(READER)), word


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_finds_the_retries_without_reading_all_failed_mail(office):
    plan = db.session.execute(text(f"EXPLAIN QUERY PLAN SELECT id FROM notifications WHERE {AWAITS_RETRY} ORDER BY id"))
    assert "ix_notifications_retrying" in plan.one().detail


def test_mail_is_found_after_the_clock_was_put_back(office, catalogued):
    office.wait(days=-1)
    office.apply(*notices_to("mei"))
    office.drain()
    assert lookup.find(filters.Filter(to="mei@"), READER).count == 1
