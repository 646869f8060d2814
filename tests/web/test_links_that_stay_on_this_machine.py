import pytest

from tests.support.browser import sqlite_only
from tests.support.records import booking, user
from tests.support.reminders import WEEK, run_at
from webapp.accounts import password_links
from webapp.accounts.models import User
from webapp.db import db
from webapp.outbox import drafts
from webapp.transports.smtp import transport

REMOTE = "smtp://mail.example.org"  # Only named: nothing here connects to it.


@sqlite_only
@pytest.mark.parametrize(
    ("server", "base_url", "site_url", "advice"),
    [
        (REMOTE, None, None, "Set the site address in Settings"),
        (REMOTE, "http://localhost:8000", None, "Change BASE_URL"),
        (REMOTE, "http://0.0.0.0:8000", None, "Change BASE_URL"),
        (REMOTE, None, "http://postbook.localhost", "Set the site address in Settings"),
        (REMOTE, None, "https://postbook.example.org", None),
        ("smtp://127.0.0.1:2525", None, None, None),
    ],
)
def test_the_pages_warn_when_real_people_could_not_open_the_links(office, sign_in, server, base_url, site_url, advice):
    office.settings(site_url=site_url)
    office.set_env(SMTP_URL=server, BASE_URL=base_url)
    office.configure(own_url="http://127.0.0.1:8000")
    alerts = [alert.text for alert in sign_in().visit("/events").soup.select(".site-alert")]
    assert [advice in text for text in alerts if "only on this machine" in text] == ([True] if advice else [])


def test_no_such_link_leaves_and_event_mail_still_goes(office, monkeypatch):
    # The test's own server stands for one on another machine.
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    office.set_env(BASE_URL=None)
    office.configure(own_url="http://[::1]:8000")
    office.apply(*booking(), user(), notify=False)
    drafts.add([password_links.draft(office.get(User, "ines"))])
    db.session.commit()
    assert run_at(office, WEEK) == ["Reminder: Spring workshop"]
    (reminder,) = office.smtp.received
    assert "::1" not in reminder.text
    assert reminder.message["List-Unsubscribe"].startswith("<mailto:")
    office.settings(site_url="https://postbook.example.org")
    office.drain()
    assert "https://postbook.example.org/password/" in office.smtp.to("ines@example.org")[0].text
