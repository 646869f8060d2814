import re

import pytest

from tests.support.browser import check_page, sqlite_only
from tests.support.web import PASSWORD
from webapp.accounts import first_admin


@sqlite_only
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_from_the_set_up_link_through_the_admin_pages(office, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(re.search(r"http\S+", first_admin.announcement())[0])
    check_page(page)
    page.get_by_label("Email").fill("ines@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Create the admin").click()
    page.get_by_text("You are the first admin.").wait_for()

    if width == 360:
        page.get_by_text("Menu", exact=True).click()
    page.get_by_role("link", name="Task", exact=True).first.click()
    page.get_by_role("button", name="Run now").click()
    page.get_by_text("The run has ended: 0 due").wait_for()
    check_page(page)
    for path in ("/settings", "/users", "/roles/new", "/audit"):
        page.goto(path)
        check_page(page)

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "content"


@sqlite_only
def test_set_up_offers_the_browsers_zone_unless_one_was_chosen(office, chromium, live_site):
    with chromium.new_context(timezone_id="Asia/Tokyo") as context:
        page, link = context.new_page(), re.search(r"http\S+", first_admin.announcement())[0]
        page.goto(link)
        assert page.input_value("[name=timezone]") == "Asia/Tokyo"
        office.settings(timezone="Europe/Berlin")
        page.goto(link)
        assert page.input_value("[name=timezone]") == "Europe/Berlin"
