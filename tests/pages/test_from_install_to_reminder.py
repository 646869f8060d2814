import re

from playwright.sync_api import expect
from sqlalchemy import func, select

from tests.support.browser import sqlite_only
from tests.support.web import PASSWORD
from webapp.accounts import first_admin
from webapp.db import db
from webapp.jobs.models import TASK_NAME, Task


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_up(page):
    page.goto(re.search(r"http\S+", first_admin.announcement())[0])
    typed = {"name": "Ines Roth", "email": "ines@example.org", "password": PASSWORD, "timezone": "Europe/Berlin"}
    for name, value in typed.items():
        page.fill(f"[name={name}]", value)
    press(page, "Create the admin")


def switch_reminders(page, on):
    page.goto("/settings")
    page.get_by_label("Event reminders").set_checked(on)
    page.locator("#events").get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_label("Event reminders")).to_be_checked(checked=on)


def book(page):
    page.get_by_role("link", name="Events", exact=True).click()
    page.get_by_role("link", name="New event").click()
    for label, value in {"Title": "Spring workshop", "Date": "2027-04-01", "Start time": "14:00"}.items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Create event")
    page.get_by_label("Name", exact=True).fill("Zoë Adler")
    page.get_by_label("Email address").fill("zoe@example.org")
    press(page, "Add")


@sqlite_only
def test_a_newcomer_gets_from_a_fresh_install_to_a_received_reminder(office, page):
    with office.worker():
        set_up(page)
        switch_reminders(page, False)
        switch_reminders(page, True)
        page.goto("/task")
        press(page, "Run now")
        expect(page.locator("#status .badge")).to_have_text(["Active"])
        expect(page.get_by_role("heading", name=TASK_NAME)).to_have_count(1)
        assert db.session.scalar(select(func.count(Task.id))) == 1
        book(page)
        expect(page.locator("#reminders")).to_contain_text("1 scheduled")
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
