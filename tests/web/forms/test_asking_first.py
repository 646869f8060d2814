import pytest

from tests.support.imports import bookings, people
from tests.support.records import edit, person, registration, user
from tests.support.web import add_user
from webapp.accounts.models import User
from webapp.accounts.passwords import set_password
from webapp.db import db
from webapp.errors import UserError

ZOE = ("Zoe", "zoe@example.org")


def choose(client, question, words):
    (label,) = [one for one in question.soup.select("label:has([name=who])") if words in one.text]
    return client.submit(question, {"who": label.input["value"]}, "Add")


def test_another_name_at_a_booked_address_takes_nobodys_place(office, sign_in, urls):
    client = sign_in()
    question = client.submit(urls.event, {"name": "Ben", "email": "ZOE@example.org", "status": "waiting"}, "Add")
    assert "Zoe (zoe@example.org), who has a confirmed place" in question.visible_text
    assert (bookings(), office.history()) == ([(*ZOE, "confirmed")], [])
    choose(client, question, "add Ben as a new person")
    assert bookings() == [(*ZOE, "confirmed"), ("Ben", "ZOE@example.org", "waiting")]


@pytest.mark.parametrize("typed", [{"email": "zoe@example.org"}, {"name": "Zoe", "email": "zoe@example.org"}])
def test_adding_someone_again_changes_their_place_only_when_asked(sign_in, urls, typed):
    question = (client := sign_in()).submit(urls.event, typed | {"status": "waiting"}, "Add")
    assert bookings() == [(*ZOE, "confirmed")]
    choose(client, question, "confirmed place")
    assert bookings() == [(*ZOE, "waiting")]


@pytest.mark.parametrize(("known", "typed"), [("asa@example.org", ""), (None, "asa@example.org")])
def test_a_known_name_makes_no_twin(office, sign_in, urls, known, typed):
    office.apply(person("asa", name="Åsa Berg", email=known))
    client = sign_in()
    choose(client, client.submit(urls.event, {"name": "asa  berg", "email": typed}, "Add"), "Åsa Berg")
    assert people() == [ZOE, ("Åsa Berg", "asa@example.org")]
    assert office.only(kind="registration.confirmed")["to"] == "asa@example.org"


def test_a_new_person_who_is_known_already_is_asked_about(sign_in, urls):
    question = (client := sign_in()).submit("/people/new", {"name": "zoe"})
    assert (question.errors, people()) == ({"another": "Zoe (zoe@example.org) is here already."}, [ZOE])
    client.submit(question, {"another": True})
    assert people() == [ZOE, ("zoe", None)]


def test_the_only_admin_who_can_sign_in_stays_until_another_can(office, sign_in):
    client = sign_in(ref="ada")
    client.submit("/users/new", {"email": "ben@example.org", "role": "admin"})
    assert "last admin who can sign in" in client.submit(f"/users/{client.user.id}", {"role": "staff"}).errors["role"]
    with pytest.raises(UserError, match="active: this is the last admin who can sign in"):
        office.apply(user("eve", role="admin"), edit("user", "ada", active=False))
    office.apply(user("eve", role="admin"))
    set_password(office.get(User, "eve"), "long enough")
    db.session.commit()
    assert office.apply(edit("user", "ada", role="staff")).changed == 1


def test_records_can_replace_an_admin_who_has_no_password(office):
    office.apply(user("ada", role="admin"))
    assert office.apply(user("eve", role="admin"), edit("user", "ada", role="staff")).changed == 1
    with pytest.raises(UserError, match="last active admin"):
        office.apply(edit("user", "eve", active=False))


def test_deleting_a_role_and_revoking_a_token_open_with_a_question(sign_in):
    client = sign_in()
    client.submit("/tokens", {"name": "Shop"})
    for url, action in ((f"/roles/{add_user(['task']).role_id}", "/delete"), ("/tokens", "/revoke")):
        form = client.visit(url).soup.select_one(f"details:not([open]) > form[action$='{action}']")
        assert "cannot be undone" in form.text


def test_a_message_that_would_reach_nobody_is_refused_but_can_be_planned(office, sign_in, urls):
    office.apply(edit("person", "zoe", active=False))
    client, words = sign_in(), {"subject": "Parking", "text": "Use the gate."}
    for url in (f"{urls.person}/notice", f"{urls.event}/write?to=waiting", f"{urls.event}/write"):
        page = client.submit(url, words)
        assert ("would reach nobody" in page.visible_text, "Use the gate." in page.text) == (True, True)
    assert office.history() == []
    assert "is planned" in client.submit(page, {"send_date": "2027-05-01", "send_time": "09:00"}).visible_text


def test_a_message_goes_to_the_number_on_its_button(office, sign_in, urls):
    stale = (client := sign_in()).visit(f"{urls.event}/write")
    office.apply(person("max"), registration("max"), person("nil", email=None), registration("nil"), notify=False)
    again = client.submit(stale, {"subject": "Parking", "text": "Use the gate."}, "Send to 1 person")
    assert ("It now has 2 people" in again.visible_text, office.history()) == (True, [])
    assert "2 mails are queued" in client.submit(again, button="Send to 2 people").visible_text
