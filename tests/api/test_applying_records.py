import io
import json
import re
from base64 import encodebytes
from pathlib import Path

import pytest

from tests.support.api import Caller
from tests.support.cases import item, open_case
from tests.support.records import booking, crowd, edit, event, person, registration, user
from tests.support.web import audited
from webapp.api import applying
from webapp.cases.models import Document
from webapp.db import db
from webapp.people.models import Person
from webapp.records import fan_out
from webapp.settings.store import SettingsRow

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
BOOKED = {"new": 3, "changed": 0, "unchanged": 0, "mails": 1, "withheld": 0, "reminders": 3}


def nothing_is_stored(office):
    return not office.history() and not db.session.query(Person).count()


def test_records_cause_mail_and_a_repeat_changes_nothing(office, api):
    assert api.apply(*booking()).json == BOOKED | {"deferred": False, "warnings": []}
    assert api.apply(*booking()).json.items() >= {"new": 0, "unchanged": 3, "mails": 0, "reminders": 0}.items()
    office.tick()
    assert len(office.smtp.to("zoe@example.org")) == 1


def test_a_running_worker_sends_at_once(office, api):
    with office.worker():
        api.apply(*booking())
        office.smtp.wait_for(1)
    assert office.only(kind="registration.confirmed")["attempts"][0]["trigger"] == "immediate"


def test_the_sample_file_applies(api):
    sample = (Path(__file__).parents[1] / "records/sample.jsonl").read_text(encoding="utf-8")
    body = "\ufeff[" + ",".join(sample.splitlines()) + "]"
    assert api.post("/records", body).json["new"] > 0


def test_without_notifying_only_reminders_are_planned(office, api):
    assert api.apply(*booking(), notify="false").json.items() >= (BOOKED | {"mails": 0, "withheld": 1}).items()
    assert {entry["kind"] for entry in office.history()} == {"event.reminder"}
    assert audited("saved without notifying") == ["1 mail was not sent"]


@pytest.mark.parametrize("query", ["notfy=false", "notify=maybe", "notify=", "notify=true&notify=false"])
@sqlite_only
def test_a_doubtful_parameter_is_refused(office, api, query):
    answer = api.open("POST", "/records", query, json=booking())
    assert (answer.status_code, answer.json["field"]) == (400, query.partition("=")[0])
    assert nothing_is_stored(office)


def test_a_mistake_names_its_record_and_field_and_nothing_is_applied(office, api):
    answer = api.apply(*booking(), registration("nobody"))
    error = "record 4: person: there is no person with the ref 'nobody'"
    assert (answer.status_code, answer.json) == (400, {"error": error, "record": 4, "field": "person"})
    assert Caller(office, "staff").apply(*booking(), user()).json["record"] == 4
    assert nothing_is_stored(office)


def test_a_preview_counts_or_lists_every_mistake(office, api):
    assert api.apply(*booking(), preview="true").json.items() >= BOOKED.items()
    answer = api.apply(person(email="zoe"), event(), 7, event("other", start="soon"), preview="true")
    assert answer.status_code == 400
    assert [(one["record"], one["field"]) for one in answer.json["errors"]] == [(1, "email"), (3, None), (4, "start")]
    assert nothing_is_stored(office)


def test_a_large_event_is_left_to_a_worker(office, api, monkeypatch):
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 2)
    office.apply(event(), *map(person, crowd(3)), *map(registration, crowd(3)), notify=False)
    answer = api.apply(edit("event", "workshop", cancelled=True)).json
    assert (answer["deferred"], answer["mails"]) == (True, 3)
    office.drain()
    assert len(office.history(kind="event.cancelled", status="sent")) == 3


@sqlite_only
def test_a_document_of_20_mb_fits(office, api):
    open_case(office)
    content = encodebytes(bytes(20 * 2**20)).decode().replace("\n", "\r\n")
    assert api.apply(item("document", content=content)).status_code == 200
    assert office.get(Document, "one").size == 20 * 2**20


@sqlite_only
def test_a_bad_or_oversized_body_is_refused_with_its_cause(api):
    for body, status, cause in (
        (b"", 400, "is not JSON"),
        (b'["\xff"]', 400, "is not JSON"),
        (b'["\\ud800"]', 400, "is not JSON"),
        (b"[NaN]", 400, "is not JSON"),
        (json.dumps(person()), 400, "must be a JSON list"),
        (b'[{"type": ["person"]}]', 400, "record 1: type:"),
        (b"[" * 200 + b"]" * 200, 400, "record 1: a record must be a JSON object"),
        (b"[" * 202 + b"]" * 202, 400, "nested more than 200 deep"),
        (json.dumps([0] * 10_001), 413, "at most 10,000 records"),
        (b"[[" + b"0," * 10**6 + b"0]]", 413, "at most 1,000,000 commas"),
        (b" " * (32 * 2**20 + 1), 413, "at most 32 MB"),
    ):
        answer = api.post("/records", body)
        assert (answer.status_code, cause in answer.json["error"]) == (status, True), answer.text


@sqlite_only
def test_a_form_upload_is_refused_as_such(api):
    for path in ("/records", "/bounces"):
        answer = api.post(path, {"file": (io.BytesIO(b"[]"), "sent.json")})
        assert (answer.status_code, "form upload" in answer.json["error"]) == (400, True)


@sqlite_only
def test_the_first_example_in_the_manual_gets_the_answer_shown(office, api):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    body, shown = re.search(r"-d '(.*?)'\n```\s+```json\n(.*?)```", manual, re.S).groups()
    office.apply(user(role="admin"))
    assert api.post("/records", body).text == shown


@sqlite_only
def test_a_body_of_no_stated_length_is_refused_rather_than_cut(api, monkeypatch):
    monkeypatch.setattr(applying, "MOST_BYTES", 4)
    chunked = {"wsgi.input_terminated": True, "HTTP_TRANSFER_ENCODING": "chunked"}
    for body, status in ((b"[]  ", 200), (b"[]     x", 413)):
        answer = api.open("POST", "/records", input_stream=io.BytesIO(body), environ_overrides=chunked)
        assert answer.status_code == status


def test_a_call_that_runs_out_of_time_changes_nothing(office, api, monkeypatch):
    monkeypatch.setattr(applying, "MOST_SECONDS", 0)
    answer = api.apply(*booking())
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "10")
    assert nothing_is_stored(office)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_call_does_not_wait_for_ever_for_its_turn(api, monkeypatch):
    monkeypatch.setattr(applying, "MOST_SECONDS", 0.05)
    with db.engine.connect() as other:
        other.execute(SettingsRow.__table__.update().values(id=1))
        assert "nothing was changed" in api.apply(*booking()).json["error"]
