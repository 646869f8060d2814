from sqlalchemy import select

from tests.support.cases import open_case
from tests.support.history import fail_unconfirmed
from tests.support.outbox import copies, outcomes, statuses
from tests.support.records import edit, notices_to
from webapp.audit import AuditEntry
from webapp.db import db
from webapp.history import bulk
from webapp.jobs import background


def test_retry_takes_what_was_counted_and_does_it_once(office, sign_in):
    office.apply(*notices_to("tempfail1", "zoe"))
    office.drain()
    office.apply(*notices_to("tempfail2"))
    client = sign_in()
    question = client.submit("/history", button="Retry all that failed…")
    office.drain()  # The second now fails too, though it is older than the count.
    assert "1 mail was queued for a retry" in client.submit(question, button="Retry 1 mail").visible_text
    office.drain()
    assert "done already" in client.submit(question, {"submission": False}, button="Retry 1 mail").visible_text
    office.drain()
    assert [len(outcomes(office.only(to=f"tempfail{n}@example.org"))) for n in (1, 2)] == [2, 1]
    audited = db.session.scalars(select(AuditEntry.detail).where(AuditEntry.action == "bulk retry")).all()
    assert audited == ["1 notification: no filter"]


def test_retry_leaves_what_could_arrive_twice_to_a_person(office, sign_in):
    office.apply(*notices_to("dropalways", "spam1", "spam2"))
    fail_unconfirmed(office)
    client = sign_in()
    client.submit(f"/history/{office.only(to='spam1@example.org')['id']}", button="Resend")
    question = client.submit("/history?status=final", button="Retry all that failed…")
    assert "1 mail that went out in full but got no reply" in question.visible_text
    assert "1 mail that somebody has resent already" in question.visible_text
    client.submit(question, button="Retry 1 mail")
    office.drain()
    assert copies(office.smtp)["dropalways"] == 2
    assert len(outcomes(office.only(to="spam2@example.org"))) == 2


def test_cancel_keeps_to_the_filter_and_to_what_the_user_may_read(office, sign_in):
    open_case(office)
    office.apply(*notices_to("ina", "amir"), edit("case", "permit", title="Appeal"))
    client = sign_in(["history", "resend"])
    question = client.submit("/history?to=in", button="Cancel all pending…")
    assert "1 mail that your role may not read" in question.visible_text
    client.submit(question, button="Cancel 1 mail")
    assert office.only(status="cancelled")["to"] == "ina@example.org"


def test_a_large_set_is_left_to_a_background_job_that_may_run_twice(office, sign_in, monkeypatch):
    monkeypatch.setattr(bulk, "IN_PAGE", 2)
    office.apply(*notices_to("tempfail1", "tempfail2", "tempfail3"))
    office.drain()
    client = sign_in()
    page = client.submit(client.submit("/history", button="Retry all that failed…"), button="Retry 3 mails")
    assert "in the background" in page.visible_text
    assert statuses(office) == {"failed": 3}
    name, arguments = db.session.execute(
        select(background.BackgroundJob.name, background.BackgroundJob.arguments)
    ).one()
    background.do_all()
    assert statuses(office) == {"queued": 3}
    office.drain()
    background.add(name, **arguments)
    db.session.commit()
    background.do_all()
    assert statuses(office) == {"failed": 3}


def test_an_old_count_or_that_of_another_user_is_refused(office, sign_in):
    office.apply(*notices_to("zoe"))
    client = sign_in()
    question = client.submit("/history", button="Cancel all pending…")
    sign_in().send("/history/bulk/confirm", {"token": question.soup.select_one("[name=token]")["value"]})
    office.wait(minutes=61)
    assert "more than an hour old" in client.submit(question, button="Cancel 1 mail").visible_text
    assert statuses(office) == {"queued": 1}
