import re

import pytest

from tests.support.api import Caller
from tests.support.cases import case, open_case
from tests.support.imports import load, stored
from tests.support.programs import postbook
from tests.support.records import booking, crowd, edit, event, lines, sender
from tests.support.web import audited
from webapp import settings
from webapp.accounts.permissions import Actor
from webapp.cases.models import Case
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.outbox.senders import Sender

FIELDS = ("name", "email", "reply_to", "account", "fallback_account")


def test_a_field_that_is_left_out_keeps_its_value(office, spare):
    office.apply(edit("sender", "courses", email="a@example.org"))
    assert stored(Sender, *FIELDS) == [("", "a@example.org", None, "default", None)]
    office.apply(edit("sender", "courses", reply_to="b@example.org", account="SPARE", fallback_account="default"))
    office.apply(edit("sender", "courses", name="Courses"))
    assert stored(Sender, *FIELDS) == [("Courses", "a@example.org", "b@example.org", "spare", "default")]
    office.apply(cleared := edit("sender", "courses", reply_to="", account=None, fallback_account=None))
    assert stored(Sender, *FIELDS) == [("Courses", "a@example.org", None, "default", None)]
    assert office.apply(cleared).unchanged == 1
    assert audited("sender created") == ["a@example.org, by the account default"]
    assert audited("sender changed")[1:] == [
        "Courses <a@example.org>: name: none → Courses",
        "Courses <a@example.org>: account: spare → default; fallback_account: default → none; "
        "reply_to: b@example.org → none",
    ]


@pytest.mark.parametrize(
    ("record", "refusal"),
    [
        (edit("sender", "new"), "email: is required for a new sender"),
        (sender(email=None), "email: is required"),
        (sender(reply_to="desk"), "reply_to: 'desk' is not an email address"),
        (
            sender(account="bulk"),
            "account: there is no mail account 'bulk'; use default or spare, or set MAIL_ACCOUNT_BULK and restart",
        ),
        (sender(account="a b"), "or set MAIL_ACCOUNT_<NAME> and restart"),
        (sender(fallback_account="bulk"), "fallback_account: there is no mail account 'bulk'"),
        (sender("new", fallback_account="default"), "fallback_account: default cannot be both"),
        (sender(account="spare"), ": account: spare cannot be both"),
        ({"type": "settings", "fallback_account": "bulk"}, "fallback_account: there is no mail account 'bulk'"),
        ({"type": "settings", "fallback_account": "default"}, "fallback_account: default cannot be both"),
        (event(sender="nobody"), "sender: there is no sender with the ref 'nobody'"),
        (edit("case", "new", title="New", sender="nobody"), "sender: there is no sender with the ref 'nobody'"),
    ],
)
def test_a_wrong_record_is_refused_with_all_the_others(office, spare, record, refusal):
    with pytest.raises(UserError, match=re.escape(refusal)):
        office.apply(sender(fallback_account="spare"), record)
    assert stored(Sender, "ref") == audited("sender created") == []


def test_an_account_that_has_gone_may_stay_but_not_be_chosen(office, spare):
    office.apply(sender(account="spare"), {"type": "settings", "fallback_account": "spare"})
    office.set_env(MAIL_ACCOUNT_SPARE=None, SMTP_URL=None)
    office.apply(sender(account="spare", name="Renamed", fallback_account="default"), sender("other"))
    office.settings(fallback_account="spare", site_name="Town")
    assert (office.get(Sender, "courses").name, settings.current().fallback_account) == ("Renamed", "spare")
    with pytest.raises(UserError, match="MAIL_ACCOUNT_SPARE"):
        office.apply(sender("other", account="spare"))


def test_a_choice_is_recorded_and_mails_nobody(office, sign_in):
    open_case(office)
    office.apply(*booking(), sender())
    office.drain()
    before, editor = office.history(), Actor("Ines", frozenset({"events", "cases"}))
    for choice in ("courses", None):
        choices = edit("event", "workshop", sender=choice), edit("case", "permit", sender=choice)
        assert office.apply(*choices, actor=editor).changed == 2
        office.apply(sender(reply_to=choice and "desk@example.org"))
        office.drain()
        assert office.history() == before
    workshop, permit, label = office.get(Event, "workshop"), office.get(Case, "permit"), "Evening courses <courses@"
    assert (workshop.sender, workshop.revision, permit.sender) == (None, 0, None)
    client = sign_in()
    assert f"Sender chosen the site's own → {label}" in client.get(f"/events/{workshop.id}").visible_text
    assert f"none → {label}" in client.get(f"/cases/{permit.id}").visible_text


def test_a_case_update_does_not_tell_of_the_sender(office):
    open_case(office)
    office.apply(sender(), edit("case", "permit", title="Visa", sender="courses"))
    office.drain()
    assert office.smtp.received
    assert not [mail for mail in office.smtp.received if "courses" in mail.text]


def test_many_new_rows_keep_a_sender_from_the_same_input(office):
    cases = [case(ref, client=None, staff=[], sender="courses") for ref in crowd(60)]
    office.apply(sender(), *(event(ref, sender="courses") for ref in crowd(60)), *cases, notify=False)
    assert stored(Event, "sender_id") + stored(Case, "sender_id") == [(office.get(Sender, "courses").id,)] * 120


def test_an_import_keeps_the_choice(office):
    office.apply(sender(), event(sender="courses"))
    open_case(office, sender="courses")
    load("events", "ref,title,start\nworkshop,Pottery,2027-05-04 10:00\n")
    load("cases", "ref,title\npermit,Visa\n")
    chosen = office.get(Sender, "courses").id
    assert stored(Event, "title", "sender_id") == [("Pottery", chosen)]
    assert stored(Case, "title", "sender_id") == [("Visa", chosen)]


def test_the_command_applies_it(office):
    done = postbook(office.env, "apply", "-", stdin=lines(sender(), event(sender="courses")))
    assert done.exit_code == 0, done.output
    assert office.get(Event, "workshop").sender.email == "courses@school.example"


def test_the_api_previews_applies_and_describes_it(office):
    api, both = Caller(office), (sender(), event(sender="courses"))
    assert (api.apply(*both, preview="true").json["new"], stored(Sender, "ref")) == (2, [])
    assert "MAIL_ACCOUNT_BULK" in api.apply(sender(account="bulk"), preview="true").text
    assert (api.apply(*both).json["new"], stored(Sender, "ref")) == (2, [("courses",)])
    schemas = api.get("/openapi.json").json["components"]["schemas"]
    assert schemas["SenderRecord"]["properties"].keys() == {"type", "ref", *FIELDS}
    assert all("sender" in schemas[name]["properties"] for name in ("EventRecord", "CaseRecord"))
