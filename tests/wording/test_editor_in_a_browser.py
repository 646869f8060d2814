import pytest
from playwright.sync_api import expect

from tests.support.browser import check_page, log_in, sqlite_only
from tests.support.wording import NOTICE, png, saved
from webapp.editor import logo


@sqlite_only
@pytest.mark.parametrize("width", [360, 1280])
def test_the_preview_follows_the_typing(office, page, width):
    logo.replace(png(), "Ada")
    page.set_viewport_size({"width": width, "height": 800})
    log_in(page)
    page.goto(NOTICE)
    mail = page.frame_locator("iframe")
    page.fill("#body", "Good day, **{{ name }}**")
    expect(mail.locator("strong")).to_have_text("Zoë Martin")
    expect(mail.locator("td.card")).to_have_css("border-top-width", "4px")
    expect(mail.locator("img")).to_have_js_property("naturalWidth", 144)
    check_page(page)

    page.fill("#body", "Good day\n{{ nmae }}")
    expect(page.locator("#trouble")).to_contain_text("Line 2 of the body")
    expect(mail.locator("strong")).to_have_text("Zoë Martin")
    check_page(page)

    page.fill("#body", "Good evening")
    expect(page.locator("#trouble")).to_be_empty()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    assert saved()[0].body == "Good evening\n"
    for path in ("/templates", "/templates/look", f"{NOTICE}/0"):
        page.goto(path)
        check_page(page)


@sqlite_only
def test_a_jpeg_is_uploaded_and_shown(office, page):
    log_in(page)
    page.goto("/templates/look")
    image = page.screenshot(type="jpeg", clip={"x": 0, "y": 0, "width": 150, "height": 50})
    page.set_input_files("#logo", {"name": "logo.jpg", "mimeType": "image/jpeg", "buffer": image})
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_alt_text("The logo")).to_have_js_property("naturalWidth", 150)
