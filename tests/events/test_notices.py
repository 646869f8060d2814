import pytest

from tests.support.records import edit, notice, notices_to, person
from tests.support.reminders import outcomes, run, run_at
from webapp.errors import UserError


def test_a_notice_goes_once_and_its_text_stays_text(office):
    records = [person(), notice(text="Use <b>gate</b> {{ 1 + 1 }}.")]
    office.apply(*records)
    assert run(office) == ["Parking"]
    office.apply(*records)
    assert run(office) == []
    (mail,) = office.smtp.received
    assert "Use <b>gate</b> {{ 1 + 1 }}." in mail.text
    assert "<b>gate" not in mail.message.get_body(("html",)).get_content()


def test_the_same_words_under_another_ref_are_another_notice(office):
    office.apply(person(), notice(ref="one"), notice(ref="two"))
    assert run(office) == ["Parking"] * 2


def test_a_rewritten_notice_goes_again_and_replaces_one_that_waits(office):
    office.apply(*notices_to("zoe"))
    run(office)
    office.apply(notice(subject="Second"), notice(subject="Third"))
    assert run(office) == ["Third"]
    assert outcomes(office, "notice") == ["sent", "superseded", "sent"]


def test_a_retry_is_cancelled_when_the_person_is_deactivated(office):
    office.apply(*notices_to("flaky"))
    assert office.tick().failed == 1
    office.apply(edit("person", "flaky", active=False))
    assert run_at(office, "2027-04-01T09:00") == []
    assert office.only(status="cancelled")["reason"] == "The person is not active."


def test_a_notice_cannot_be_pointed_at_someone_else(office):
    office.apply(*notices_to("zoe"), person("ann"))
    with pytest.raises(UserError, match=r"person: the notice 'notice-zoe' is to someone else"):
        office.apply(notice("ann", ref="notice-zoe"))
