from email import message_from_bytes

from tests.support.api import some_of_everything
from tests.support.records import booking, crowd, notices_to, registration
from webapp.api import shapes


def ids(entries):
    return [entry["id"] for entry in entries]


def test_the_list_is_the_history(office, api):
    some_of_everything(office)
    assert api.listed(order="oldest") == office.history() == api.listed()[::-1]


def test_paging_passes_each_once_while_mail_is_added(office, api):
    office.apply(*notices_to(*crowd(4)))
    for order in ("newest", "oldest"):
        page = api.get("/notifications", limit=2, order=order, kind="notice").json
        before, seen = ids(office.history()), ids(page["notifications"])
        office.apply(*notices_to(order))
        while page["next_cursor"]:
            page = api.get("/notifications", limit=2, order=order, kind="notice", cursor=page["next_cursor"]).json
            assert page["notifications"]
            seen += ids(page["notifications"])
        assert seen == (before[::-1] if order == "newest" else ids(office.history()))


def test_filters_narrow_the_list(office, api):
    some_of_everything(office)
    for query, same in (
        ({"status": "retrying"}, {"to": "tempfail@example.org"}),
        ({"person": "tempfail"}, {"kind": "notice"}),
        ({"subject": "PARK"}, {"kind": "notice"}),
        ({"event": "workshop", "status": "sent"}, {"kind": "registration.confirmed"}),
        ({"case": "permit"}, {"kind": "case.created"}),
        ({"from": "2027-04-02", "until": "2027-05-03"}, {"status": "scheduled"}),
    ):
        assert api.listed(order="oldest", **query) == office.history(**same) != []


def test_a_band_of_lateness_leaves_out_the_faster(office, api):
    office.apply(*notices_to("slow"))
    office.wait(seconds=30)
    office.apply(*notices_to("quick"))
    office.tick()
    for band, name in (("under 10 seconds", "quick"), ("under a minute", "slow")):
        assert [entry["to"] for entry in api.listed(late=band)] == [f"{name}@example.org"]


def test_a_wrong_filter_is_refused_by_name(api):
    for name, value in (("status", "lost"), ("from", "May"), ("limit", 1001), ("cursor", "x"), ("state", "sent")):
        answer = api.get("/notifications", **{name: value})
        assert (answer.status_code, answer.json["field"]) == (400, name)
    answer = api.get("/notifications", person="nobody")
    assert (answer.status_code, answer.json["error"]) == (404, "there is no person with the ref 'nobody'")


def test_one_notification_has_just_the_documented_fields(office, api):
    some_of_everything(office)
    entry = office.only(kind="registration.confirmed")
    one = api.get(f"/notifications/{entry['id']}").json
    assert one == entry | {"resends": []}
    assert one.keys() == shapes.NotificationWithResends.model_fields.keys()
    assert one["attempts"][0].keys() == shapes.Attempt.model_fields.keys()
    assert one["bcc"][0].keys() == shapes.BccCopy.model_fields.keys()


def test_the_eml_is_what_the_server_got(office, api):
    office.apply(*notices_to("zoe"))
    path = f"/notifications/{office.only()['id']}/mail.eml"
    assert api.get(path).status_code == 404
    office.tick()
    answer = api.get(path)
    assert answer.content_type == "message/rfc822"
    assert message_from_bytes(answer.data)["Message-ID"] == office.smtp.received[0].message["Message-ID"]
    assert b"Use the gate." in answer.data
    assert (api.get(path, attempt=1).data, api.get(path, attempt=2).status_code) == (answer.data, 404)


def test_task_status(office, api):
    assert [state["code"] for state in api.get("/task").json["states"]] == ["no_worker", "never_run"]
    office.apply(*booking())
    office.tick()
    task = api.get("/task").json
    assert (task["states"][0]["code"], task["last_run"]["sent"], task["pending"]) == ("active", 1, 3)


def test_why_not(office, api):
    some_of_everything(office)
    office.apply(registration(status="waiting"))
    office.tick()
    answer = api.get("/why/event", event="workshop", person="zoe").json
    assert "waiting list" in answer["headline"]
    assert api.get("/why/event", event="workshop", person="tempfail").json["cause"] == "not registered"
    assert api.get("/why/case", case="permit").json["state"] == "sent"
    assert api.get(f"/notifications/{office.only(kind='notice')['id']}/why").json["state"] == "retrying"
    assert api.get("/why/case", case="none").status_code == 404
    assert api.get("/why/event", event="workshop").json["error"] == "person: is required"


def test_a_wrong_address_or_method_is_explained_in_json(api):
    assert "openapi.json" in api.get("/notification").json["error"]
    answer = api.get("/records")
    assert (answer.status_code, "POST" in answer.allow, "method" in answer.json["error"]) == (405, True, True)


def test_a_blank_ref_names_nothing_and_never_widens_the_list(api):
    assert api.get("/notifications", person=" ").status_code == 404
    assert api.get("/notifications", person="").status_code == 400
