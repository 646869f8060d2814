import json
from pathlib import Path

import pytest
from sqlalchemy import select

from tests.support.records import booking, edit, event, person, registration, user
from tests.support.reminders import planned, run
from webapp import settings
from webapp.accounts.models import User
from webapp.db import Base, db
from webapp.events.models import Event, Registration, Venue
from webapp.people.models import Person

SAMPLE = [json.loads(line) for line in Path(__file__).with_name("sample.jsonl").read_text("utf-8").splitlines()]


def everything():
    db.session.rollback()
    return {table.name: db.session.execute(select(table)).all() for table in Base.metadata.sorted_tables}


def test_the_sample_applies_and_causes_its_mail(office):
    assert office.apply(*SAMPLE).summary == "6 new, 1 changed, 0 unchanged; mails queued: 2; reminders planned: 3"
    assert office.smtp.received == []
    assert planned(office) == ["2027-04-26T12:00", "2027-05-02T12:00", "2027-05-03T10:00"]
    run(office)
    assert [mail.message["To"] for mail in office.smtp.to("zoe@example.org")] == ["Zoë Adler <zoe@example.org>"] * 2
    assert len(office.smtp.to("archive@example.org")) == 2


def test_the_same_records_twice_change_nothing(office):
    office.apply(*SAMPLE)
    before = everything()
    assert office.apply(*SAMPLE).summary == "0 new, 0 changed, 7 unchanged; mails queued: 0; reminders planned: 0"
    assert everything() == before


def test_each_record_twice_in_one_input_counts_once(office):
    report = office.apply(*[record for record in SAMPLE for _ in range(2)])
    assert report.summary == "6 new, 1 changed, 7 unchanged; mails queued: 2; reminders planned: 3"


def test_a_field_that_is_left_out_keeps_its_value(office):
    office.apply(
        *SAMPLE,
        edit("user", "u1", active=False, digest=True, language="de", timezone="Asia/Tokyo"),
        edit("person", "p1", active=False, verified=False, language="de", timezone="Asia/Tokyo"),
        edit("venue", "v1", address="1 Market Street"),
        edit("event", "e1", end="2027-05-03T16:00", description="Pens", cancelled=True, reminders_on=False),
        edit("event", "e1", join_link="https://meet.example.org", timezone="Asia/Tokyo", reminders=["2h"]),
        edit("definition", "24h", published=False),
        registration("p1", "e1", status="waiting"),
    )
    before = everything()
    bare = [edit(record["type"], record["ref"]) for record in SAMPLE if "ref" in record]
    office.apply(*bare, edit("definition", "24h"), registration("p1", "e1"), {"type": "settings"})
    assert everything() == before
    office.settings(site_name="Town")
    assert (settings.current().timezone, settings.current().retention_days) == ("Europe/Berlin", 90)


def test_what_a_new_thing_starts_with(office):
    office.apply(edit("person", "zoe"), edit("event", "workshop", title="Talk"), registration(), user())
    zoe, talk = office.get(Person, "zoe"), office.get(Event, "workshop")
    assert (zoe.active, zoe.verified, office.get(User, "ines").active) == (True, True, True)
    assert (talk.reminders_on, talk.cancelled, talk.start, len(talk.definition_ids)) == (True, False, None, 3)
    assert db.session.scalars(select(Registration.status)).one() == "confirmed"


@pytest.mark.parametrize("empty", [None, "", "  "])
def test_null_or_blank_clears_an_optional_field(office, empty):
    office.apply(*SAMPLE)
    office.apply(edit("event", "e1", start=empty, venue=empty), edit("person", "p1", email=empty, name=empty))
    cleared, zoe = office.get(Event, "e1"), office.get(Person, "p1")
    assert (cleared.starts_at, cleared.venue, zoe.email, zoe.name) == (None, None, None, "")


def test_other_spellings_of_a_value_are_the_same_value(office):
    office.apply(*booking(timezone="America/New_York"), edit("venue", "7", name="Hall"), user())
    report = office.apply(
        person(email=" zoe@EXAMPLE.org ", active="true"),
        event(start="2027-05-03 14:00:00", timezone="america/new york", reminders=["2H", "7 days before", "24h"]),
        registration(status="Confirmed"),
        edit("venue", 7, name=" Hall\n"),
        user(email="Ines@example.org", role="Staff"),
    )
    assert (report.new, report.changed) == (0, 0)
    assert office.get(Venue, "7").name == "Hall"
