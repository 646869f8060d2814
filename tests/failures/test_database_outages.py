import logging

import pytest
from sqlalchemy.exc import OperationalError

from tests.support.outbox import copies, outcomes, statuses
from tests.support.processes import database_away, on_postgresql
from tests.support.records import crowd, notices_to
from tests.support.services import wait_until
from tests.support.smtp import Session
from webapp.db import db
from webapp.delivery import pool, recorder

pytestmark = on_postgresql
RESULTS_WAIT = "Results wait for the database"


def each_went_once(office, size):
    wait_until(lambda: statuses(office) == {"sent": size})
    assert copies(office.smtp) == dict.fromkeys(crowd(size), 1)
    assert all(outcomes(entry) == ["sent"] and not entry["notes"] for entry in office.history())


@pytest.mark.parametrize("outlasts_the_server", [False, True])
def test_with_the_database_gone_before_acceptance_no_mail_leaves_unmarked(
    office, monkeypatch, caplog, outlasts_the_server
):
    office.set_env(SMTP_CONNECTIONS=1)
    rcpt = Session.rcpt
    monkeypatch.setattr(Session, "rcpt", lambda self, to: office.smtp.released.wait() and rcpt(self, to))
    monkeypatch.setattr(pool, "MARK_SECONDS", 0.1 if outlasts_the_server else 30)
    office.smtp.hold()
    office.apply(*notices_to(*crowd(5)))
    with office.worker():
        wait_until(lambda: any(command.startswith("RCPT") for command in office.smtp.commands))
        with database_away(office):
            office.smtp.release()
            wait_until(lambda: RESULTS_WAIT in caplog.text and office.smtp.connections > outlasts_the_server)
            assert not office.smtp.received
        each_went_once(office, 5)


def test_with_the_database_gone_after_acceptance_the_result_is_kept_and_written_later(office, caplog):
    office.smtp.hold()
    office.apply(*notices_to(*crowd(10)))
    with office.worker():
        office.smtp.wait_for(1)
        with database_away(office):
            office.smtp.release()
            wait_until(lambda: RESULTS_WAIT in caplog.text)
        each_went_once(office, 10)


@pytest.mark.parametrize("step", ["update_matching", "record"], ids=["mark", "record"])
def test_a_commit_whose_answer_is_lost_is_repeated_harmlessly(office, monkeypatch, step):
    write, lost = getattr(recorder, step), []

    def commit_and_lose_the_answer(*arguments, **options):
        if (written := write(*arguments, **options)) and not lost:
            db.session.commit()
            lost.append(written)
            raise OperationalError("COMMIT", None, ConnectionError())
        return written

    monkeypatch.setattr(recorder, step, commit_and_lose_the_answer)
    office.apply(*notices_to(*crowd(5)))
    office.tick()
    assert lost
    each_went_once(office, 5)


def test_an_idle_worker_says_once_that_the_database_is_away_and_goes_on_afterwards(office, caplog, told):
    with office.worker():
        wait_until(lambda: office.apply(*notices_to("ann")) and office.history(status="sent"))
        with database_away(office):
            wait_until(lambda: len(told) > 4)
        office.apply(*notices_to("zoe"))
        wait_until(lambda: statuses(office) == {"sent": 2})
    said = [record for record in caplog.records if record.name.endswith("queues")]
    assert [record.levelno for record in said] == [logging.WARNING]
