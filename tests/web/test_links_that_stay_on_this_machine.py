import pytest

from tests.support.browser import sqlite_only

REMOTE = "smtp://mail.example.org"  # Only named: nothing here connects to it.


@sqlite_only
@pytest.mark.parametrize(
    ("server", "base_url", "site_url", "advice"),
    [
        (REMOTE, None, None, "Set the site address in Settings"),
        (REMOTE, "http://localhost:8000", None, "Change BASE_URL"),
        (REMOTE, None, "https://postbook.example.org", None),
        ("smtp://127.0.0.1:2525", None, None, None),
    ],
)
def test_the_pages_warn_when_such_links_go_to_real_people(office, sign_in, server, base_url, site_url, advice):
    office.settings(site_url=site_url)
    office.set_env(SMTP_URL=server, BASE_URL=base_url)
    office.configure(own_url="http://127.0.0.1:8000")
    alerts = [alert.text for alert in sign_in().visit("/events").soup.select(".site-alert")]
    assert [advice in text for text in alerts if "only on this machine" in text] == ([True] if advice else [])
