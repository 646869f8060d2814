"""A provider that is not SMTP gets the guarantees by implementing only the interface."""

import asyncio

import pytest
from sqlalchemy import select

from tests.support.outbox import holds, outcomes, statuses
from tests.support.records import crowd, notices_to
from webapp.db import db
from webapp.outbox.models import Notification
from webapp.transports import accounts
from webapp.transports.base import Cause, Connection, Disposition, Result, Transport


@pytest.fixture
def provider(office, monkeypatch):
    """Takes one mail for each call, as an HTTPS API does."""

    class Provider(Transport, Connection):
        label, got, unmarked, suspended = "api.example", [], [], False

        def __init__(self, url, options):
            pass

        async def connect(self):
            return self

        async def send(self, source):
            while message := await source.take():
                if await source.may_hand_over(message):
                    source.report(message, await asyncio.to_thread(self.post, message))
                else:
                    source.report(message, Result(Disposition.UNSENT, ""))

        async def close(self):
            pass

        def post(self, message):
            if self.suspended:
                return Result(Disposition.ACCOUNT, "403 suspended", Cause.LOGIN)
            with office.app.app_context():
                marked = select(Notification.handed_over_at).where(Notification.to_address == message.recipient)
                self.unmarked += [] if db.session.scalar(marked) else [message.recipient]
            self.got.append(message.recipient)
            if message.recipient.startswith("bug"):
                raise RuntimeError
            return Result(Disposition.ACCEPTED, f"200 id={len(self.got)}")

    monkeypatch.setitem(accounts.TRANSPORTS, "api", Provider)
    office.set_env(SMTP_URL="api://key@api.example")
    return Provider


def test_each_mail_is_marked_before_it_is_handed_over_and_recorded_with_the_providers_answer(office, provider):
    office.apply(*notices_to(*crowd(20)))
    office.drain()
    assert (statuses(office), len(provider.got), provider.unmarked) == ({"sent": 20}, 20, [])
    assert {entry["attempts"][0]["detail"] for entry in office.history()} == {f"200 id={n}" for n in range(1, 21)}


def test_a_transport_that_raises_after_the_handover_leaves_that_mail_unconfirmed_and_pauses(office, provider):
    office.set_env(SMTP_CONNECTIONS=1)
    office.apply(*notices_to("bug", "zoe"))
    office.drain()
    assert "RuntimeError" in holds()["paused"]
    office.drain()
    assert [outcomes(entry) for entry in office.history()] == [["unconfirmed"], ["failed", "sent"]]


def test_its_fault_of_the_account_pauses_until_a_probe_gets_through(office, provider):
    provider.suspended = True
    office.apply(*notices_to(*crowd(10)))
    office.drain()
    assert "403 suspended" in holds()["paused"]
    provider.suspended = False
    office.drain()
    assert (statuses(office), len(provider.got)) == ({"sent": 10}, 10)
