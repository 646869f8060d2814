import pytest

from tests.support.browser import check_page, log_in, sqlite_only
from tests.support.records import booking, notices_to


@sqlite_only
@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_from_the_dashboard_to_the_evidence(office, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    office.apply(*booking(start="2027-04-05T09:00"), *notices_to("spam"))
    office.drain()
    log_in(page)
    check_page(page)
    page.get_by_role("link", name="Message refused").click()
    check_page(page)
    page.get_by_role("button", name="Retry all that failed").click()
    check_page(page)
    page.get_by_role("searchbox", name="Search").fill("zoe")
    page.keyboard.press("Enter")
    page.wait_for_url("**/search?q=zoe")
    check_page(page)
    page.locator(".person table a").click()
    page.frame_locator("iframe").get_by_text("Spring workshop").first.wait_for()
    check_page(page)
