"""A newcomer's first steps, in a browser."""

from playwright.sync_api import expect

from tests.support.web import PASSWORD


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_up(page, link, zone):
    page.goto(link)
    typed = {"name": "Ines Roth", "email": "ines@example.org", "password": PASSWORD, "timezone": zone}
    for name, value in typed.items():
        page.fill(f"[name={name}]", value)
    press(page, "Create the admin")


def save_settings(page, section):
    page.locator(f"#{section}").get_by_role("button", name="Save", exact=True).click()


def switch_reminders(page, on):
    page.goto("/settings")
    page.get_by_label("Event reminders").set_checked(on)
    save_settings(page, "events")
    expect(page.get_by_label("Event reminders")).to_be_checked(checked=on)


def book(page, day, time):
    """Make an event, and register Zoë for it."""
    page.get_by_role("link", name="Events", exact=True).click()
    page.get_by_role("link", name="New event").click()
    for label, value in {"Title": "Spring workshop", "Date": day, "Start time": time}.items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Create event")
    page.get_by_label("Name", exact=True).fill("Zoë Adler")
    page.get_by_label("Email address").fill("zoe@example.org")
    press(page, "Add")
    expect(page.locator("#reminders")).to_contain_text("1 scheduled")
