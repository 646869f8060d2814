from tests.operations.reports import bounce_back
from tests.support.records import crowd, notices_to
from webapp import clock
from webapp.db import db
from webapp.history import export
from webapp.outbox.models import add_note


def test_the_command_and_the_api_give_the_same_data_across_pages(office, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 3)
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*notices_to("flaky", "reject", "tempfail", *crowd(5)))
    office.drain()
    office.wait(minutes=10)
    office.drain()
    add_note(office.history()[4]["id"], "retry", "Ines asked for a retry.", clock.now())
    bounce_back(office.history(status="sent")[0])
    db.session.commit()
    from_rows = list(export.all_as_data())
    assert from_rows == [export.as_data(mail) for mail in export.each_notification()]
    assert [sum(len(mail[part]) for mail in from_rows) for part in ("attempts", "notes", "bcc")] == [10, 1, 6]
