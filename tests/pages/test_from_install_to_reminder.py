import re

from playwright.sync_api import expect
from sqlalchemy import func, select

from tests.support.browser import sqlite_only
from tests.support.newcomer import book, press, set_up, switch_reminders
from webapp.accounts import first_admin
from webapp.db import db
from webapp.jobs.models import TASK_NAME, Task


@sqlite_only
def test_a_newcomer_gets_from_a_fresh_install_to_a_received_reminder(office, page):
    with office.worker():
        set_up(page, re.search(r"http\S+", first_admin.announcement())[0], "Europe/Berlin")
        switch_reminders(page, False)
        switch_reminders(page, True)
        page.goto("/task")
        press(page, "Run now")
        expect(page.locator("#status .badge")).to_have_text(["Active"])
        expect(page.get_by_role("heading", name=TASK_NAME)).to_have_count(1)
        assert db.session.scalar(select(func.count(Task.id))) == 1
        book(page, "2027-04-01", "14:00")
        office.smtp.wait_for(1)

    # The worker has stopped, or it would send the reminder before anyone could press the button.
    office.move_to("2027-04-01T12:00+02:00")
    page.goto("/task")
    press(page, "Run now")
    expect(page.get_by_role("status")).to_contain_text("1 due, 1 sent, 0 failed, 0 cancelled, 0 recovered, 0 purged")

    page.get_by_role("link", name="History", exact=True).click()
    page.get_by_role("link", name=re.compile("^Reminder: Spring workshop")).click()
    confirmation, reminder = office.smtp.to("zoe@example.org")
    expect(page.locator("main")).to_contain_text(office.only(kind="event.reminder")["attempts"][0]["detail"])
    expect(page.locator("main")).to_contain_text(reminder.message["Message-ID"].strip())
    assert "Spring workshop" in confirmation.message["Subject"]
    assert "Thursday, 1 April 2027, 14:00 (Europe/Berlin)" in reminder.text
