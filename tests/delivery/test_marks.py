import time

import pytest
from sqlalchemy import func, select

from tests.support.outbox import copies, statuses
from tests.support.records import crowd, notices_to
from tests.support.services import wait_until
from webapp.delivery import recorder
from webapp.outbox.models import Notification

IN_DOUBT = select(func.count(Notification.handed_over_at)).where(Notification.reply.is_(None))


@pytest.mark.parametrize("connections", [1, 3])
def test_behind_a_slow_database_marks_go_in_pairs_and_never_leave_more_in_doubt(office, monkeypatch, connections):
    office.set_env(SMTP_CONNECTIONS=connections)
    write, doubts = recorder.update_matching, []

    def slowly(connection, *arguments, **options):
        time.sleep(0.02)
        written = write(connection, *arguments, **options)
        doubts.append(connection.scalar(IN_DOUBT))
        return written

    monkeypatch.setattr(recorder, "update_matching", slowly)
    names = ["reject", "spam", *crowd(30), "tempfail"]
    office.apply(*notices_to(*names))
    office.tick()
    assert connections < max(doubts) <= 2 * connections
    assert statuses(office) == {"sent": 30, "failed": 3}
    assert copies(office.smtp) == dict.fromkeys(crowd(30), 1)


def test_a_dispatcher_that_has_ended_keeps_no_connection(office, monkeypatch):
    opened, connect = [], recorder.reserved_connection
    monkeypatch.setattr(recorder, "reserved_connection", lambda: opened.append(connect()) or opened[-1])
    monkeypatch.setattr(recorder.Recorder, "count_sending", lambda self, _change: setattr(self, "_sending", 1))
    office.apply(*notices_to("zoe"))
    office.tick()
    wait_until(lambda: opened and all(connection.closed for connection in opened), 10)
