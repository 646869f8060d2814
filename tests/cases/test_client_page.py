from io import BytesIO

import pytest

from tests.support.browser import sqlite_only
from tests.support.cases import case, client_path, inbox, item, open_case
from tests.support.records import edit, person
from webapp.cases.models import Document
from webapp.records import case_client


@pytest.fixture
def path(office):
    open_case(office, contact_email="front@example.org")
    office.apply(item("message"))
    office.drain()
    return client_path(inbox(office, "zoe")[0])


def test_a_reply_with_a_document_tells_staff_once(office, visitor, path):
    page = visitor.get(path)
    assert (page.headers["Referrer-Policy"], page.headers["Cache-Control"]) == ("no-referrer", "no-store")
    for _ in range(2):
        answer = visitor.submit(page, {"text": "<b>Friday?</b>", "content": (BytesIO(b"<script>"), "Paß.html")})
    assert answer.visible_text.count("<b>Friday?</b>") == 1
    office.drain()
    assert len(inbox(office, "ines")) == 2
    download = visitor.get(answer.soup.find("a", string="Paß.html")["href"])
    assert (download.data, download.mimetype) == (b"<script>", "application/octet-stream")
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert download.headers["X-Content-Type-Options"] == "nosniff"


def test_only_their_own_visible_documents_can_be_fetched(office, visitor, path):
    office.apply(case("other"), item("document", "hidden", content="aGk="))
    office.apply(item("document", "elsewhere", case="other", visible=True, content="aGk="))
    for ref in ("hidden", "elsewhere"):
        assert visitor.get(f"{path}/documents/{office.get(Document, ref).id}").status_code == 404


@sqlite_only
@pytest.mark.parametrize(
    "changes",
    [
        [edit("person", "zoe", active=False)],
        [edit("person", "zoe", email="new@example.org")],
        [person("yan", email="zoe@example.org"), case(client="yan")],
        [case(client=None), case(client="zoe")],
    ],
)
def test_the_link_ends_with_being_the_client(office, visitor, path, changes):
    office.apply(case(contact_email="desk@example.org", title="Visa"))
    assert visitor.get(path).status_code == 200
    office.apply(*changes)
    answers = [visitor.get(path), visitor.post(path, data={"text": "Hello"}), visitor.post(f"{path}/renew")]
    assert [answer.status_code for answer in answers] == [404] * 3


@sqlite_only
def test_an_altered_link_does_not_work(office, visitor, path):
    office.apply(case("other"))
    number, expires, signature = path.removeprefix("/client/").split(".")
    altered = [
        f"{int(number) + 1}.{expires}.{signature}",
        f"{number}.{int(expires) + 1}.{signature}",
        "link-removed",
        "é",
    ]
    assert {visitor.get(f"/client/{token}").status_code for token in altered} == {404}


def test_reloading_the_request_for_a_new_link_sends_one(office, visitor, path):
    office.wait(days=30, minutes=1)
    page = visitor.get(path)
    for _ in range(2):
        assert visitor.submit(page, button="Email me a new link").status_code == 200
        office.wait(minutes=11)
    assert len(office.history(kind="case.link")) == 1


def test_an_expired_link_offers_a_new_one_a_few_times(office, visitor, path):
    office.wait(days=30, minutes=1)
    page = visitor.get(path)
    assert (page.status_code, "Work permit" in page.text, len(office.history())) == (410, False, 1)
    assert "My long letter" in visitor.post(path, data={"text": "My long letter"}).visible_text
    answers = []
    for minutes in (0, 1, 11, 11, 11):
        office.wait(minutes=minutes)
        answers.append(visitor.submit(visitor.get(path), button="Email me a new link").status_code)
    office.drain()
    assert answers == [200, 200, 200, 200, 429]
    assert [mail["to"] for mail in office.history(kind="case.link", status="sent")] == ["zoe@example.org"] * 3
    assert visitor.get(client_path(inbox(office, "zoe")[-1])).status_code == 200


def test_past_20_mb_the_file_is_refused_and_the_message_kept(office, visitor, path):
    answer = visitor.submit(path, {"text": "Scan attached", "content": (BytesIO(bytes(20 * 2**20 + 1)), "scan.tif")})
    assert (answer.status_code, answer.soup.textarea.text.strip()) == (413, "Scan attached")
    assert "larger than 20 MB" in answer.visible_text
    assert len(office.history()) == 1
    assert "scan.tif" in visitor.submit(path, {"content": (BytesIO(bytes(20 * 2**20)), "scan.tif")}).visible_text


@sqlite_only
def test_a_request_too_large_to_read_is_refused_in_the_same_words(visitor, path):
    answer = visitor.post(path, data={"text": "x"}, environ_overrides={"CONTENT_LENGTH": str(65 * 2**20)})
    assert (answer.status_code, "larger than 20 MB" in answer.visible_text) == (413, True)


def test_messages_and_uploads_are_rate_limited(office, visitor, path, monkeypatch):
    answers = [visitor.post(path, data={"text": f"Message {number}"}).status_code for number in range(21)]
    assert answers == [302] * 20 + [429]
    office.wait(minutes=61)
    monkeypatch.setattr(case_client, "BYTES_A_DAY", 5)
    uploads = [visitor.post(path, data={"content": (BytesIO(b"abc"), name)}).status_code for name in "ab"]
    assert uploads == [302, 429]


@sqlite_only
def test_it_speaks_the_clients_language(office, visitor, path):
    office.apply(edit("person", "zoe", language="de"))
    assert "Schreiben Sie eine Nachricht" in visitor.post(path, data={"text": " "}).visible_text


@sqlite_only
def test_dates_sizes_and_refusals_are_in_their_language_too(office, visitor, path):
    office.apply(edit("person", "zoe", language="fr", timezone="Europe/Paris"))
    page = visitor.submit(path, {"content": (BytesIO(bytes(3 * 2**19)), "scan.tif")})
    assert "jeudi 1 avril 2027, 10:00 (Europe/Paris) scan.tif 1,5 Mo" in page.visible_text
    refused = [{"text": "x" * 100_001}, {"text": "a\0b"}, {"content": (BytesIO(b"abc"), " ")}]
    alerts = [visitor.post(path, data=data).soup.select_one("[role=alert]").text for data in refused]
    assert [alert.split()[4] for alert in alerts] == ["Un", "Un", "Renommez"]


@sqlite_only
def test_a_link_that_does_not_work_says_so_in_the_browsers_language_else_the_sites(office, visitor):
    office.settings(language="es")
    pages = [visitor.get("/client/x", headers={"Accept-Language": wanted}) for wanted in ("de-AT,en;q=0.5", "ja")]
    assert [page.soup.h1.text for page in pages] == ["Dieser Link funktioniert nicht", "Este enlace no funciona"]


@sqlite_only
def test_the_longest_message_that_the_browser_allows_is_taken(visitor, path):
    assert visitor.post(path, data={"text": "Nine more\r\n" * 10_000}).status_code == 302
