from datetime import time

import pytest

from tests.support.services import free_port
from tests.support.web import audited
from webapp import audit, clock, settings
from webapp.db import db
from webapp.outbox import pauses
from webapp.settings import Settings
from webapp.web.settings.forms import SECTIONS


def test_every_setting_has_a_field(office, sign_in):
    office.set_env(MAIL_ACCOUNT_SPARE=office.smtp.url)
    client = sign_in()
    pages = [client.get(tab["href"]) for tab in client.get("/settings").soup.select(".tabs a")]
    shown = {control["name"] for page in pages for control in page.soup.select("main [name]")}
    # That one is edited as its opposite: a box for each mail that is on.
    assert set(Settings.model_fields) - shown == {"case_mail_off"}


def test_saving_a_section_untouched_changes_nothing(office, sign_in):
    office.settings(bcc_emails=["a@example.org", "b@example.org"], event_reminders=False, language="nl")
    client, before = sign_in(), settings.current().model_dump()
    for section in SECTIONS:
        form = client.get("/settings").soup.select_one(f"#{section.key} .field [name]:not([type=checkbox])")
        assert "Saved." in client.submit("/settings", {form["name"]: form.get("value", "automatic")}).visible_text
    assert settings.current().model_dump() == before


def test_a_section_saves_its_own_fields(sign_in):
    sign_in().submit("/settings", {"event_reminders": False, "event_retry_minutes": "5, 7", "all_day_time": "07:30"})
    chosen = settings.current()
    assert (chosen.event_reminders, chosen.event_retry_minutes, chosen.all_day_time) == (False, (5, 7), time(7, 30))
    assert (chosen.mailer_on, chosen.case_reminders, len(audited("settings changed"))) == (True, True, 1)


@pytest.mark.parametrize(
    ("name", "typed"),
    [("timezone", "Mars"), ("bcc_emails", "a@example.org, b"), ("event_batch", "many"), ("retention_days", "-1")],
)
def test_a_wrong_value_is_marked_and_kept(sign_in, name, typed):
    page = sign_in().submit("/settings", {name: typed})
    assert (list(page.errors), page.soup.select_one(f"#{name}")["value"]) == ([name], typed)
    assert audited("settings changed") == []


def test_it_names_the_sender_and_the_server_but_no_secret(office, sign_in):
    office.set_env(SMTP_URL="smtp://api-key:hunter2@127.0.0.1:2525")
    office.settings(company_email="office@example.org")
    page = sign_in().get("/settings")
    assert "127.0.0.1:2525 Connections" in page.visible_text
    assert "Sender in force office@example.org (from the company email)" in page.visible_text
    assert not any(secret in page.text for secret in ("hunter2", "api-key", office.env["SECRET_KEY"]))


def test_the_test_mail_says_how_it_ended(office, sign_in):
    client = sign_in()
    assert list(client.submit("/settings", {"to": "nobody"}).errors) == ["to"]
    page = client.submit("/settings", {"to": "me@example.org"})
    assert "has not left yet. No worker is running" in page.visible_text
    office.drain()
    assert "me@example.org was accepted by the mail server: 250" in client.get(page.request.url).visible_text


def test_a_test_mail_that_fails_says_why(office, sign_in):
    office.set_env(SMTP_URL=f"smtp://127.0.0.1:{free_port()}")
    client = sign_in()
    page = client.submit("/settings", {"to": "me@example.org"})
    office.drain()
    assert "refused" in client.get(page.request.url).soup.select_one("#server [role=status]").text


def test_a_pause_shows_on_every_page_until_it_is_ended(sign_in):
    pauses.pause_everything("restored", "The database was restored.", clock.now())
    db.session.commit()
    admin, auditor = sign_in(), sign_in("auditor")
    assert "Sending is paused" in auditor.get("/account").visible_text
    assert not auditor.get("/account").soup.select(".site-alert a")
    assert admin.get("/account").soup.select_one(".site-alert a")["href"] == "/settings#server"
    admin.submit("/settings", button="Resume sending")
    assert "Sending is paused" not in auditor.get("/account").visible_text
    assert len(audited("sending resumed")) == 1


def test_the_audit_log_is_filtered_and_keeps_cases_internal(office, sign_in):
    office.settings(retention_days=90)
    audit.record("Ines", "bundle exported", "Work permit", about="case:1")
    db.session.commit()
    admin = sign_in()
    assert "retention_days: 0 → 90" in admin.get("/audit?q=RETENTION").visible_text
    assert len(admin.get("/audit?action=bundle+exported").soup.select("tbody tr")) == 1
    assert "Work permit" in admin.get("/audit").text
    assert "Work permit" not in sign_in(["settings"]).get("/audit").text
