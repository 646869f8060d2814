"""Under a limit, and behind a server that stalls, the most pressing mail goes first."""

from datetime import timedelta

import pytest

from tests.support.outbox import copies, holds, outcomes, statuses
from tests.support.records import crowd, event, notices_to, person, registration
from tests.support.services import wait_until
from webapp import clock
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.delivery import leases, pool
from webapp.explain import why_stuck
from webapp.explain.answer import Asking
from webapp.jobs import queues
from webapp.notices import trial
from webapp.outbox import drafts


def ask_for_a_test_mail():
    ids = drafts.add([trial.draft("waiting@example.org", "Ines")])
    db.session.commit()
    queues.dispatch(ids)


def remind(office, names, ref, minutes_left):
    """Their reminders fall due in a minute, for an event that starts this long after."""
    start = (clock.now() + timedelta(minutes=minutes_left + 1)).replace(microsecond=0)
    definition = {
        "type": "definition",
        "ref": f"{minutes_left}m",
        "name": ref,
        "amount": minutes_left,
        "unit": "minutes",
    }
    chosen = event(ref, start=start.isoformat(), reminders=[definition["ref"]])
    office.apply(definition, chosen, *map(person, names), *(registration(name, ref) for name in names), notify=False)


def ahead_of(office, name):
    """As "why not?" counts them."""
    checks = why_stuck.of_mail(office.row(to=f"{name}@example.org"), Asking(COMMAND_LINE))
    return next(int(check.text.split()[0]) for check in checks if check.code == why_stuck.BACKLOG)


def test_what_expires_first_goes_first(office):
    office.settings(limit_per_minute=10)
    office.apply(*notices_to(*crowd(40)))
    remind(office, [f"later{number}" for number in range(9)], "later", 600)
    remind(office, ["ann", "ben", "cem"], "soon", 2)
    office.apply(*notices_to("zoe"))
    office.wait(seconds=61)
    assert [ahead_of(office, name) for name in ("ben", "zoe", "later1", "guest0")] == [1, 3, 5, 13]
    office.tick()
    assert set(copies(office.smtp)) == {"ann", "ben", "cem", "zoe", *(f"later{number}" for number in range(5))}


@pytest.mark.parametrize("continues", [True, False])
def test_a_worker_leaves_a_limit_to_the_reminders_that_need_it(office, continues):
    office.settings(limit_per_minute=4, continue_full_batches=continues)
    office.apply(*notices_to(*crowd(40)))
    remind(office, ["ann", "ben", "cem"], "soon", 2)
    with office.worker():
        wait_until(lambda: statuses(office)["sent"] == 3)
        office.wait(seconds=61)
        wait_until(lambda: statuses(office)["sent"] == 6)
    assert {"ann", "ben", "cem"} <= set(copies(office.smtp))


@pytest.mark.parametrize(("period", "most", "bulk"), [("minute", 30, 27), ("day", 100, 98)])
def test_room_is_kept_for_mail_that_a_person_is_waiting_for(office, period, most, bulk):
    office.settings(**{f"limit_per_{period}": most})
    office.apply(*notices_to(*crowd(120)))
    office.tick()
    assert (len(office.smtp.received), list(holds())) == (bulk, [f"{period}_limit"])
    office.apply(*notices_to(*(f"booked{number}" for number in range(10))))
    office.tick()
    assert len(office.smtp.received) == most - 1
    ask_for_a_test_mail()
    office.tick()
    assert (len(office.smtp.received), copies(office.smtp)["waiting"]) == (most, 1)


def test_the_kept_room_costs_a_mailing_no_speed_and_the_limit_holds(office):
    office.settings(limit_per_minute=10)
    office.apply(*notices_to(*crowd(70)))
    began, sent = clock.now(), []
    for step in range(1, 51):
        office.tick()
        sent.append(len(office.smtp.received))
        office.move_to(began + timedelta(seconds=7 * step))
    assert sent[-1] > 9 * 6  # It would be nine in each of six minutes if the room were never given up.
    assert max(after - before for before, after in zip([0, *sent], sent[8:], strict=False)) == 10


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(pool, "STALLED_SECONDS", 0.3)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)


@pytest.mark.parametrize("hanging", [9, 40])
def test_urgent_mail_is_not_held_behind_recipients_on_which_the_server_hangs(office, impatient, hanging):
    with office.worker():
        office.apply(*notices_to(*(f"hang{number}" for number in range(hanging))))
        wait_until(lambda: sum("<hang" in command for command in office.smtp.commands) >= 3)
        ask_for_a_test_mail()
        office.apply(*notices_to("zoe"))
        wait_until(lambda: statuses(office)["sent"] == 2, 30)
        assert not any(outcomes(entry) for entry in office.history() if entry["to"].startswith("hang"))
        office.smtp.stop()


def test_mail_that_has_been_handed_over_is_not_given_up_for_urgent_mail(office, impatient):
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.hold()
    with office.worker():
        office.apply(*notices_to("ann"))
        office.smtp.wait_for(1)
        office.apply(*notices_to("ben"))
        ask_for_a_test_mail()
        office.smtp.wait_for(2, 30)
        assert copies(office.smtp) == {"ann": 1, "waiting": 1}
        office.smtp.release()
        wait_until(lambda: statuses(office) == {"sent": 3})
    assert [outcomes(entry) for entry in office.history()] == [["sent"]] * 3


def test_awaited_mail_is_not_put_behind_a_mail_on_which_the_server_then_stalls(office, impatient):
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.hold()
    drafts.add([trial.draft(f"{name}@example.org", "Ines") for name in ("first", "second")])
    db.session.commit()
    with office.worker():
        office.smtp.wait_for(2, 30)
        office.smtp.release()
