from tests.operations.reports import bounce
from tests.support.office import BASE_URL
from tests.support.records import notices_to
from webapp.inbound import bounces

REFUSAL = f"554 5.7.1 Spam: {BASE_URL}/password/7.personal-token is listed, see https://filter.example.net/help"
KEPT = REFUSAL.replace("password/7.personal-token", "link-removed")


def test_a_link_that_a_refusal_quotes_is_blanked(office):
    office.smtp.script("dot", REFUSAL)
    office.apply(*notices_to("zoe"))
    office.tick()
    assert office.only()["reason"] == office.only()["attempts"][0]["detail"] == KEPT


def test_a_link_that_a_bounce_quotes_is_blanked(office):
    office.apply(*notices_to("zoe"))
    office.tick()
    bounces.accept(bounce(office.only()["message_id"], reply=REFUSAL))
    assert office.only()["notes"][0]["text"].endswith(KEPT)
