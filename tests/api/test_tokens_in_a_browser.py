from tests.support.browser import check_page, log_in, sqlite_only


@sqlite_only
def test_a_new_token_can_be_read_on_a_phone_and_opens_the_api(office, page):
    page.set_viewport_size({"width": 360, "height": 740})
    log_in(page)
    page.goto("/tokens")
    page.get_by_label("Name", exact=True).fill("shop")
    page.get_by_role("button", name="Create token").click()
    secret = page.get_by_label("Token for shop").input_value()
    check_page(page)
    assert page.request.get("/api/v1/notifications").status == 401
    assert page.request.get("/api/v1/notifications", headers={"Authorization": f"Bearer {secret}"}).ok
