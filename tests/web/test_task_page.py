from webapp.jobs import queues


def test_run_now_sends_and_is_logged(office, sign_in):
    office.apply(
        {"type": "person", "ref": "p", "name": "Zoë", "email": "zoe@example.org"},
        {"type": "notice", "ref": "n", "person": "p", "subject": "Parking", "text": "Use the north gate."},
    )
    client = sign_in(["task"], name="Ines")
    assert "No runs yet" in client.get("/task").visible_text
    page = client.submit("/task", button="Run now")
    assert "The run has ended: 1 due, 1 sent, 0 failed, 0 cancelled, 0 recovered, 0 purged." in page.visible_text
    assert "Ines" in page.soup.select_one("#runs tbody").text
    assert len(office.smtp.received) == 1


def test_each_job_is_there_once_and_follows_the_profile(office, sign_in):
    queues.embed(office.app)
    client = sign_in()
    for minutes in ("5", "7"):
        page = client.submit("/task", {"interval": minutes})
    assert page.soup.select_one("#interval")["value"] == "7"
    assert page.soup.select_one("#jobs").text.count("Next at") == 3
    client.submit("/settings", {"profile": "manual"})
    page = client.get("/task")
    assert page.soup.select_one("#jobs").text.count("Not scheduled") == 3
    assert "Switched off The operating profile is manual." in page.visible_text


def test_a_wrong_interval_is_marked(sign_in):
    assert sign_in().submit("/task", {"interval": "0"}).errors == {"interval": "Must be from 1 to 1440 minutes."}


def test_times_are_in_the_viewers_zone_with_utc_at_hand(office, sign_in):
    office.settings(timezone="Europe/Berlin")
    office.move_to("2027-04-01T12:30:00+00:00")
    office.tick()
    for zone, shown in ((None, "14:30"), ("Asia/Tokyo", "21:30")):
        moment = sign_in(timezone=zone).get("/task").soup.select_one("#runs time")
        assert moment.text.startswith(f"1 Apr 2027, {shown}")
        assert moment["title"].startswith("1 Apr 2027, 12:30")
