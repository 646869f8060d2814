from tests.support.programs import postbook
from tests.support.records import crowd, lines, notices_to
from tests.support.smtp import SmtpServer
from webapp.jobs.status import task_status


def test_bcc_copies_count_as_neither_pending_nor_waiting(office):
    office.settings(bcc_emails=["archive@example.org"], limit_per_day=2)
    office.apply(*notices_to("zoe", "ann", "max"))
    office.tick()
    assert len(office.smtp.received) == 2
    assert office.tick().waiting == task_status().pending == 1


def test_tick_does_not_miss_the_sites_address_for_mail_that_needs_no_link(tmp_path):
    fresh = {"POSTBOOK_HOME": str(tmp_path), "MAIL_FROM": "postbook@example.org"}
    postbook(fresh, "apply", "-", stdin=lines({"type": "settings", "event_batch": 1}, *notices_to(*crowd(2))))
    with SmtpServer() as smtp:
        result = postbook(fresh | {"SMTP_URL": smtp.url, "BASE_URL": None}, "tick")
    assert (len(smtp.received), result.stderr) == (1, "")
