import pytest

from tests.support.outbox import copies, minutes_to_retry, outcomes, statuses
from tests.support.records import crowd, notices_to
from webapp.outbox import suppressions


def waits_until_final(office):
    waits = []
    office.apply(*notices_to("tempfail"))
    office.tick()
    while (entry := office.only(status="failed"))["next_attempt_at"]:
        waits.append(minutes_to_retry(entry))
        office.wait(minutes=waits[-1] - 1)
        assert office.tick().due == 0
        office.wait(minutes=1)
        assert office.tick().failed == 1
    assert outcomes(entry) == ["failed"] * (len(waits) + 1)
    assert "451 4.3.0" in entry["reason"]
    return waits


def test_the_standard_policy_makes_four_attempts(office):
    assert waits_until_final(office) == [10, 30, 120]
    office.wait(days=30)
    assert office.tick().due == 0


def test_with_a_higher_maximum_the_last_wait_repeats(office):
    office.settings(event_attempts=5, event_retry_minutes=[2, 7])
    assert waits_until_final(office) == [2, 7, 7, 7]


def test_a_retry_keeps_its_message_id(office):
    office.apply(*notices_to("flaky"))
    office.tick()
    message_id = office.only()["message_id"]
    office.wait(minutes=10)
    office.tick()
    entry = office.only(status="sent")
    assert (outcomes(entry), entry["reason"], entry["next_attempt_at"]) == (["failed", "sent"], None, None)
    assert office.smtp.received[0].message["Message-ID"] == message_id


def test_one_run_takes_a_hundred(office):
    office.apply(*notices_to(*crowd(130)))
    first, second = office.tick(), office.tick()
    assert [(run.due, run.sent, run.waiting) for run in (first, second)] == [(100, 100, 30), (30, 30, 0)]
    assert copies(office.smtp) == dict.fromkeys(crowd(130), 1)


@pytest.mark.parametrize(("name", "suppressed"), [("reject", True), ("spam", False)])
def test_a_permanent_refusal_is_final_and_only_an_unknown_mailbox_suppresses(office, name, suppressed):
    office.apply(*notices_to(name, "zoe"))
    office.tick()
    entry = office.only(status="failed")
    assert (outcomes(entry), entry["next_attempt_at"]) == (["failed"], None)
    assert bool(suppressions.find([f"{name}@example.org"])) == suppressed
    assert copies(office.smtp) == {"zoe": 1}


def test_an_unconfirmed_mail_is_retried_once_with_the_same_message_id(office):
    office.apply(*notices_to("drop"))
    assert office.tick().failed == 1
    assert "two copies" in office.only(status="failed")["reason"]
    office.wait(minutes=10)
    office.tick()
    entry = office.only(status="sent")
    assert outcomes(entry) == ["unconfirmed", "sent"]
    assert "two copies may have arrived" in entry["notes"][0]["text"]
    assert [mail.message["Message-ID"] for mail in office.smtp.received] == [entry["message_id"]] * 2


def test_a_second_unconfirmed_attempt_is_final(office):
    office.apply(*notices_to("dropalways"))
    for _ in range(4):
        office.tick()
        office.wait(hours=3)
    entry = office.only(status="failed")
    assert (outcomes(entry), entry["next_attempt_at"]) == (["unconfirmed"] * 2, None)
    assert "Two copies" in entry["reason"]
    assert len(office.smtp.received) == 2


@pytest.mark.parametrize("pipelining", [True, False])
def test_an_unconfirmed_mail_puts_no_doubt_on_the_one_behind_it(office, pipelining):
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.extensions = ["PIPELINING"] * pipelining
    office.apply(*notices_to("ann", "drop", "ben", "zoe"))
    office.tick()
    assert [outcomes(entry) for entry in office.history()] == [["sent"], ["unconfirmed"], ["sent"], ["sent"]]


@pytest.mark.parametrize("ending", ["421", "hang-up"])
def test_a_server_that_ends_the_connection_after_every_tenth_mail_costs_no_attempts(office, ending):
    office.set_env(SMTP_CONNECTIONS=1)
    if ending == "421":
        office.smtp.max_per_connection = 10
    else:
        for after in (10, 20, 30):
            office.smtp.script("mail", "<hang up>", times=1, after=after)
    office.apply(*notices_to(*crowd(35)))
    office.tick()
    assert statuses(office) == {"sent": 35}
    assert all(outcomes(entry) == ["sent"] for entry in office.history())
    assert (len(office.smtp.received), office.smtp.connections) == (35, 4)
