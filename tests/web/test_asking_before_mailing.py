"""A new zone for the site moves its events, so Settings serves as the form that emails many."""

import pytest

from tests.support.web import audited
from webapp import settings

MOVE = {"timezone": "Asia/Tokyo"}


def book(office, number):
    records = [{"type": "event", "ref": "e", "title": "Workshop", "start": "2027-05-03T14:00", "reminders_on": False}]
    for ref in map(str, range(number)):
        records.append({"type": "person", "ref": ref, "name": ref, "email": f"{ref}@example.org"})
        records.append({"type": "registration", "event": "e", "person": ref})
    office.apply(*records, notify=False)


def test_a_handful_is_mailed_without_asking(office, sign_in):
    book(office, 5)
    assert "Saved. 5 mails are queued." in sign_in().submit("/settings", MOVE).visible_text


@pytest.mark.parametrize(
    ("button", "zone", "mails"),
    [("Send 6 mails", "Asia/Tokyo", 6), ("Save without notifying", "Asia/Tokyo", 0), ("Go back", "UTC", 0)],
)
def test_more_are_counted_first(office, sign_in, button, zone, mails):
    book(office, 6)
    client = sign_in()
    question = client.submit("/settings", MOVE)
    assert (question.soup.h1.text, settings.current().timezone, office.history()) == ("Send 6 mails?", "UTC", [])
    page = client.submit(question, button=button)
    assert page.soup.select_one("#timezone")["value"] == "Asia/Tokyo"
    assert (settings.current().timezone, len(office.history())) == (zone, mails)


def test_a_count_that_is_out_of_date_is_stated_again(office, sign_in):
    book(office, 6)
    client = sign_in()
    question = client.submit("/settings", MOVE)
    book(office, 8)
    again = client.submit(question, button="Send 6 mails")
    assert (again.soup.h1.text, office.history()) == ("Send 8 mails?", [])
    assert "8 mails are queued" in client.submit(again, button="Send 8 mails").visible_text


def test_saving_without_notifying_is_recorded(office, sign_in):
    book(office, 6)
    before = audited("saved without notifying")
    page = sign_in().submit("/settings", MOVE, button="Save without notifying")
    assert "6 mails were not sent, as asked." in page.visible_text
    assert audited("saved without notifying") == [*before, "6 mails were not sent"]
