from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from sqlalchemy import event

from tests.support.cases import case, inbox, open_case
from tests.support.records import edit, person, user
from webapp import clock, settings
from webapp.cases import reminders as planner
from webapp.db import db


def sent(office):
    office.drain()
    return [(mail["kind"], mail["to"].partition("@")[0]) for mail in office.history(status="sent")]


def plan():
    return planner.plan(settings.current(), clock.now())


def test_1000_overdue_cases_take_four_runs_and_one_reminder_each(office):
    cases = (
        case(f"c{number}", title=f"Case {number}", due="2027-03-01", staff=["ines", "omar"]) for number in range(1000)
    )
    office.apply(person(), user(), user("omar"), *cases, notify=False)
    assert [plan() for _ in range(4)] == [True, True, True, False]
    assert len(office.history(kind="case.overdue")) == 2000
    office.drain()
    office.apply(user("ada", role="admin"))  # Has every case looked at again.
    office.wait(days=1)
    office.drain()
    received = Counter(
        (mail.recipients[0], mail.data.split(b"Subject: ")[1].split(b"\r")[0]) for mail in office.smtp.received
    )
    assert (len(received), set(received.values())) == (2000, {1})


def test_due_then_overdue_by_the_sites_day(office):
    office.settings(timezone="Pacific/Auckland")
    open_case(office, due="2027-04-10")
    counts = []
    for moment in ("06T23:59", "07T00:01", "10T23:59", "11T00:01", "30T12:00"):
        office.move_to(f"2027-04-{moment}+12:00")
        counts.append(len(sent(office)))
    assert counts == [0, 1, 1, 2, 2]
    assert sent(office) == [("case.due", "ines"), ("case.overdue", "ines")]


def test_once_for_each_due_date_even_after_a_purge(office):
    office.settings(retention_days=1)
    open_case(office, due="2027-03-01")
    office.drain()
    office.wait(days=3)
    office.drain()
    assert office.history() == []
    for due in ("2027-03-02", "2027-03-01"):
        office.apply(edit("case", "permit", due=due), notify=False)
        office.drain()
    assert len(inbox(office, "ines")) == 2


def test_staff_who_come_later_are_reminded_too(office):
    open_case(office, due="2027-03-01")
    office.drain()
    office.apply(user("omar"), user("uma", active=False), case(staff=["ines", "omar", "uma"]), notify=False)
    office.drain()
    office.apply(edit("user", "uma", active=True))
    assert [name for _, name in sent(office)] == ["ines", "omar", "uma"]


def test_the_first_admin_hears_of_a_case_that_had_nobody(office):
    open_case(office, due="2027-03-01", staff=[])
    assert sent(office) == []
    office.apply(user("ada", role="admin"))
    assert sent(office) == [("case.overdue", "ada")]


def test_overdue_repeats_counting_from_the_last_reminder(office):
    open_case(office, due="2027-03-26")
    office.drain()
    office.settings(case_overdue_repeat_days=7)
    counts = []
    for days in (1, 5, 1, 6, 1):
        office.wait(days=days)
        counts.append(len(sent(office)))
    assert counts == [1, 1, 2, 2, 3]


def test_after_an_outage_only_the_latest_reminder_goes(office):
    office.settings(case_overdue_repeat_days=1, mailer_on=False)
    open_case(office, due="2027-04-01")
    for _ in range(3):
        office.tick()
        office.wait(days=1)
    office.settings(mailer_on=True)
    assert sent(office) == [("case.overdue", "ines")]
    assert len(office.history(status="cancelled")) == 3


def test_closing_cancels_a_pending_reminder_and_reopening_brings_it_back(office):
    open_case(office, due="2027-03-01")
    plan()
    office.apply(case(status="closed"), notify=False)
    assert sent(office) == []
    office.apply(case(status="open"), notify=False)
    assert sent(office) == [("case.overdue", "ines")]


def test_the_switch_stops_only_reminders(office):
    open_case(office, due="2027-03-01")
    plan()
    office.apply(case(title="Visa"), {"type": "settings", "case_reminders": False})
    assert office.only(status="cancelled")["kind"] == "case.overdue"
    assert sent(office) == [("case.updated", "ines")]
    office.settings(case_reminders=True)
    assert sent(office) == [("case.updated", "ines"), ("case.overdue", "ines")]


def test_a_wider_window_takes_effect_at_once(office):
    open_case(office, due="2027-04-08")
    assert sent(office) == []
    office.settings(case_due_days=7)
    assert sent(office) == [("case.due", "ines")]


def test_with_nothing_to_do_it_only_reads_an_index(office):
    open_case(office, due="2027-03-01")
    plan()
    site, statements = settings.site(), []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(db.engine, "before_cursor_execute", note)
    try:
        assert planner.plan(site.settings, clock.now()) is False
    finally:
        event.remove(db.engine, "before_cursor_execute", note)
    assert [text.startswith("SELECT cases.id") and "look_at" in text for text in statements] == [True, True]


def test_two_runs_at_once_plan_each_reminder_once(office):
    office.apply(person(), user(), *(case(f"c{number}", due="2027-03-01") for number in range(40)), notify=False)
    together = Barrier(2)

    def run(_):
        with office.app.app_context():
            together.wait()
            return plan()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [False, False]
    assert len(office.history(kind="case.overdue")) == 40
