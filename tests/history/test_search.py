from tests.support.cases import case
from tests.support.history import listed
from tests.support.records import booking, notice, person, user


def search(client, text):
    return client.get("/search", query_string={"q": text}, follow_redirects=True)


def test_a_person_is_found_with_what_she_got(office, sign_in):
    office.apply(*booking(), person("zoe", name="Zoë Çelik"), person("amir"), notice("amir"))
    office.drain()
    client = sign_in()
    for text in ("ZOË çELIK", "ZOE@example.ORG", "Someone <zoe@example.org>", "zoe"):
        (card,) = search(client, text).soup.select(".person")
        assert "Zoë Çelik" in card.text
        assert [badge.text for badge in card.select(".badge")] == ["Sent"]


def test_mail_is_found_by_an_address_that_the_person_no_longer_has(office, sign_in):
    office.apply(person(), notice())
    office.drain()
    office.apply(person(email="new@example.org"))
    assert listed(search(sign_in(), "zoe@example.org")) == [office.only()["id"]]


def test_a_message_id_leads_to_its_mail(office, sign_in):
    office.apply(person(), notice())
    office.drain()
    client, mail = sign_in(), office.only()
    whole = mail["message_id"]
    for text in (whole, whole.strip("<>").upper(), f"Message-ID: {whole}"):
        assert search(client, text).request.path == f"/history/{mail['id']}"
    assert "Nothing matches" in search(client, f"<{mail['id']}.guess@example.org>").text


def test_references_and_titles_are_found_by_permission(office, sign_in):
    office.apply(*booking(), user(), case("WP-17"), notify=False)
    admin, auditor, organiser = sign_in(), sign_in("auditor"), sign_in(["events"])
    assert "Work permit" in search(admin, "wp-17").visible_text
    assert "Work permit" not in search(auditor, "wp-17").visible_text
    assert "Spring workshop" in search(organiser, "SPRING").visible_text
    assert listed(search(admin, "SPRING"))
    assert not search(organiser, "SPRING").soup.select("table.mail")


def test_odd_input_is_plain_text(office, sign_in):
    office.apply(person(), notice())
    client = sign_in()
    for text in ("%", "_", "é*", "<b>", "\\", "'"):
        assert "Nothing matches" in search(client, text).text
    assert "What are you looking for?" in search(client, " ").text
    assert "at most 500 characters" in search(client, "x" * 501).visible_text


def test_a_name_and_address_as_a_mail_program_copies_them_work_in_a_filter(office, sign_in):
    office.apply(person(), notice(), person("amir"), notice("amir"))
    page = sign_in().get("/history", query_string={"to": "Zoe <zoe@example.org>"})
    assert listed(page) == [office.only(to="zoe@example.org")["id"]]
