from tests.support.outbox import SEVEN_DAYS_BEFORE, act, copies, outcomes
from tests.support.records import booking, edit, notice, notices_to
from webapp.db import db
from webapp.outbox import suppressions
from webapp.outbox.actions import retry
from webapp.outbox.suppressions import Scope
from webapp.people import opting
from webapp.people.models import Person


def refused_once(office):
    office.smtp.script("rcpt", "550 5.1.1 No such user", times=1)
    office.apply(*notices_to("zoe"))
    office.tick()


def test_a_suppressed_address_is_skipped_until_an_admin_undoes_it(office):
    refused_once(office)
    office.apply(notice(ref="second"))
    office.tick()
    skipped = office.only(status="skipped")
    assert "550 5.1.1 No such user" in skipped["reason"]
    assert skipped["attempts"] == []
    suppressions.lift(suppressions.address_key("Zoe@Example.org"), Scope.SUPPRESSED)
    office.apply(notice(ref="third"))
    assert office.tick().sent == 1


def test_retry_of_the_refused_mail_itself_is_attempted(office):
    refused_once(office)
    act(retry, office.only()["id"])
    office.tick()
    assert outcomes(office.only()) == ["failed", "sent"]


def test_an_opt_out_stops_reminders_but_no_other_mail_and_follows_a_new_address(office):
    office.apply(*booking(reminders=["7d"]), notice())
    opting.choose(office.get(Person, "zoe"), opted_out=True, by="Zoe", reason="By the link.")
    db.session.commit()
    office.apply(edit("person", "zoe", email="new@example.org"))
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    assert "opted out" in office.only(kind="event.reminder", status="skipped")["reason"]
    assert copies(office.smtp) == {"new": 2}
