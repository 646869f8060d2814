import re

from sqlalchemy import select

from tests.support.outbox import SEVEN_DAYS_BEFORE, copies, holds, outcomes
from tests.support.records import booking, crowd, notices_to
from tests.support.services import wait_until
from webapp.db import db
from webapp.outbox import suppressions
from webapp.outbox.models import StoredMessage


def test_each_bcc_address_gets_one_copy_and_is_in_no_header(office):
    office.settings(bcc_emails=["archive@example.org", "board@example.org", "ZOE@example.org"])
    office.apply(*notices_to("zoe"))
    assert office.tick().summary.startswith("1 due, 1 sent")
    assert copies(office.smtp) == {"zoe": 1, "archive": 1, "board": 1}
    assert len({mail.data for mail in office.smtp.received}) == 1
    assert not re.search(rb"archive|board@", office.smtp.received[0].data)
    assert [copy["status"] for copy in office.only()["bcc"]] == ["sent", "sent"]


def test_a_worker_sends_the_copies_under_the_manual_profile_too(office):
    office.settings(bcc_emails=["archive@example.org"], profile="manual")
    with office.worker():
        office.apply(*notices_to(*crowd(3)))
        wait_until(lambda: copies(office.smtp)["archive"] == 3)
    assert len(office.smtp.received) == 6


def test_a_personal_link_reaches_its_recipient_alone(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    own, copy = office.smtp.received
    secret = re.search(r"/preferences/person\.\d+\.([\w-]+)", own.text)[1]
    kept = [stored.data for stored in db.session.scalars(select(StoredMessage))]
    assert secret in own.message["List-Unsubscribe"]
    assert set(kept) == {copy.data}
    parts = [part.get_content() for part in copy.message.walk() if part.get_content_maintype() == "text"]
    assert secret not in str([*parts, copy.message.items(), office.history()])


def test_a_refused_bcc_address_neither_fails_nor_repeats_the_recipients_copy(office):
    office.settings(bcc_emails=["reject@example.org", "flaky@example.org"])
    office.apply(*notices_to("zoe"))
    office.tick()
    office.wait(minutes=10)
    office.tick()
    entry = office.only(status="sent")
    assert (outcomes(entry), copies(office.smtp)) == (["sent"], {"zoe": 1, "flaky": 1})
    assert {copy["to"][0]: copy["status"] for copy in entry["bcc"]} == {"r": "failed", "f": "sent"}
    assert not suppressions.find(["reject@example.org"])


def test_a_bcc_address_that_may_not_be_relayed_to_pauses_nothing(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.smtp.script("rcpt", "554 5.7.1 Relay access denied", after=1)
    office.apply(*notices_to("zoe"))
    office.tick()
    assert office.only(status="sent")["bcc"][0]["status"] == "failed"
    assert not holds()


def test_no_copy_is_sent_of_mail_that_was_not_accepted(office):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*notices_to("reject", "tempfail"))
    office.drain()
    assert not office.smtp.received
