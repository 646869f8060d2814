from tests.operations.reports import bounce
from tests.support.outbox import at_once, copies, outcomes
from tests.support.records import notices_to
from tests.support.web import audited


def attempted(office, name):
    office.apply(*notices_to(name))
    office.tick()
    return f"/notifications/{office.only()['id']}"


def changes(answers):
    return sorted(answer.json["changed"] for answer in answers)


def test_a_retry_asked_twice_is_made_once(office, api):
    path = attempted(office, "tempfail")
    assert changes(at_once(office, lambda: api.post(f"{path}/retry"))) == [False, True]
    office.tick()
    office.wait(minutes=1)
    assert api.post(f"{path}/retry", attempts_seen=1).json["changed"] is False
    office.tick()
    assert outcomes(office.only()) == ["failed", "failed"]
    assert office.only()["attempts"][1]["trigger"].startswith("crm (token ")


def test_a_resend_asked_twice_is_made_once_however_much_later(office, api):
    path = attempted(office, "zoe")
    answers = at_once(office, lambda: api.post(f"{path}/resend"))
    office.wait(hours=1)
    answers.append(api.post(f"{path}/resend"))
    assert changes(answers) == [False, False, True]
    assert [*{answer.json["id"] for answer in answers}] == api.get(path).json["resends"]
    assert api.post(f"{path}/resend", resends_seen=1).json["changed"]
    office.tick()
    assert copies(office.smtp) == {"zoe": 3}


def test_a_resend_that_claims_more_resends_than_there_are_sends_nothing(office, api):
    path = attempted(office, "zoe")
    answer = api.post(f"{path}/resend", resends_seen=1)
    assert (answer.status_code, answer.json["error"]) == (409, "resends_seen is 1, but the number of resends is 0.")
    assert api.get(path).json["resends"] == []


def test_parameters_in_the_body_are_refused_rather_than_passed_over(office, api):
    path = attempted(office, "tempfail")
    for body in ({"json": {"attempts_seen": 0}}, {"data": {"attempts_seen": 0}}):
        answer = api.open("POST", f"{path}/retry", **body)
        assert (answer.status_code, "query string" in answer.json["error"]) == (400, True)
    assert api.open("GET", "/notifications", json={"status": "sent"}).status_code == 400
    assert office.only()["status"] == "failed"
    assert api.open("POST", f"{path}/retry", json={}).json["changed"]


def test_a_cancel_asked_twice_is_made_once(office, api):
    path = attempted(office, "flaky")
    assert changes(at_once(office, lambda: api.post(f"{path}/cancel"))) == [False, True]
    office.wait(hours=1)
    office.tick()
    assert (office.only()["status"], office.smtp.received, len(audited("mail cancelled"))) == ("cancelled", [], 1)


def test_what_the_status_forbids_is_a_conflict(office, api):
    office.apply(*notices_to("zoe"))
    path = f"/notifications/{office.only()['id']}"
    answers = [api.post(f"{path}/resend")]
    office.tick()
    answers += [api.post(f"{path}/retry"), api.post(f"{path}/cancel")]
    assert [answer.status_code for answer in answers] == [409] * 3
    assert answers[1].json["error"] == "Only failed mail can be retried, and this is sent."


def test_a_bounce_is_noted_once(office, api):
    attempted(office, "zoe")
    entry = office.only()
    first, second = (api.post("/bounces", bounce(entry["message_id"])).json for _ in range(2))
    assert (first["notification_id"], first["suppressed"], second["noted"]) == (entry["id"], "zoe@example.org", 0)
    assert [one["id"] for one in api.listed(status="bounced")] == [entry["id"]]
    assert api.post("/bounces", bounce("<other@example.org>")).json["notification_id"] is None
    assert api.post("/bounces", b"Subject: Hello\n\nOut of office").status_code == 400
    assert api.post("/bounces", bytes(2 * 2**20 + 1)).status_code == 413
