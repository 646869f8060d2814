def test_a_user_signs_in_and_out(sign_in):
    client = sign_in(name="Ines Roth")
    page = client.get("/nowhere")
    assert (page.status_code, "Ines Roth" in page.visible_text) == (404, True)
    assert client.submit(page, button="Sign out").request.path == "/login"
    assert client.get("/").location == "/login"
