import pytest
from sqlalchemy import select

from tests.support.records import crowd, notices_to
from webapp.db import db
from webapp.delivery import messages
from webapp.outbox.models import StoredMessage


@pytest.mark.parametrize("bytes_at_once", [1, 10_000, 10**9])
def test_each_mail_keeps_its_own_bytes_however_the_writes_are_cut(office, monkeypatch, bytes_at_once):
    monkeypatch.setattr(messages, "BYTES_IN_A_WRITE", bytes_at_once)
    office.apply(*notices_to(*crowd(12)))
    office.tick()
    address = {entry["id"]: entry["to"] for entry in office.history()}
    kept = {address[one.notification_id]: one.data for one in db.session.scalars(select(StoredMessage))}
    assert kept == {mail.recipients[0]: mail.data for mail in office.smtp.received}
    assert len(kept) == 12
