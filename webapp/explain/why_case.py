"""Why a case's client and staff did or did not get each mail."""

from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import select

from webapp.cases import reminders, rules, statuses, timeline, trail
from webapp.cases.models import Case, Entry, Side, case_key
from webapp.cases.recipients import Deciding, client_of, side_of
from webapp.cases.rules import Untold
from webapp.db import db
from webapp.explain import why_mail, why_stuck
from webapp.explain.answer import Answer, Asking, Check, Item, State, answer
from webapp.outbox import suppressions
from webapp.outbox.kinds import KINDS

MOST_ENTRIES = 20
_OVER = (State.SENT, State.NOT_SENT, State.PURGED, State.NOT_DUE)  # Nothing more is going to happen, or be done.


def explain(case: Case, asking: Asking, before: int | None = None) -> Answer:
    """Its reminders, and its latest entries, or those before the one with this id."""
    asking.actor.require("cases")
    query = select(Entry).where(Entry.case_id == case.id, Entry.kind != rules.EDITED).order_by(Entry.id.desc())
    entries = db.session.scalars(query.where(*([Entry.id < before] if before else [])).limit(MOST_ENTRIES + 1)).all()
    lines, deciding = timeline.lines(case.id, entries[:MOST_ENTRIES]), Deciding(asking.settings)
    known = why_mail.items([caused.mail for line in lines for caused in line.mails], asking)
    found = []
    for line in lines:
        for item in (item for side in Side for item in _of_side(line, side, known, case, deciding)):
            item.label = f"{line.label}: {_excerpt(line.item.words)}" if line.item else line.label
            item.current &= line is lines[0] or item.state not in _OVER
            found.append(item)
    found = [*_reminders(case, deciding, asking), *found]
    result = answer(case.title, found, _checks(case, deciding))
    result.earlier = lines[-1].entry.id if len(entries) > MOST_ENTRIES else None
    return result


def _of_side(line: timeline.Line, side: Side, known: dict[int, Item], case: Case, deciding: Deciding) -> Iterator[Item]:
    entry, mails = line.entry, [caused.mail for caused in line.mails if side_of(caused.mail.recipient) == side]
    for mail in mails:
        known[mail.id].to = f"{side.capitalize()}: {known[mail.id].to or 'nobody'}"
        yield known[mail.id]
    if not mails and (untold := entry.untold.get(side)):
        state = State.NOT_DUE if untold == Untold.NOT_FOR_THEM else State.NOT_SENT
        yield Item("", state, [_untold(Untold(untold), case)], to=side.capitalize(), at=entry.at)
    elif not mails:
        yield Item("", State.PURGED, [why_mail.PURGED], to=side.capitalize(), at=entry.at)
    elif side == Side.STAFF:
        for user in deciding.staff_of(case):
            if user.id == entry.user_id:
                cause = Check(Untold.OWN_DOING, "Nobody is emailed about what they did themselves.")
                yield Item("", State.NOT_DUE, [cause], to=f"Staff: {user.email}", at=entry.at)


def _untold(why: Untold, case: Case) -> Check:
    where = {Untold.SWITCHED_OFF: "settings:cases", Untold.NOT_VISIBLE: f"entries:{case.id}"}
    return Check(why, why.sentence, where.get(why))


def _reminders(case: Case, deciding: Deciding, asking: Asking) -> Iterator[Item]:
    """Those for the present due date that have no entry."""
    written = reminders.latest_entries([case.id])
    day = statuses.day_of(asking.now, asking.settings)
    today = reminders.kind_on(day, case.due, asking.settings) if case.due else None
    for kind in rules.REMINDERS:
        if not (case.due and (case.id, kind, case.due.isoformat()) in written):
            item = _reminder(kind, today, case, deciding, asking)
            item.label, item.to, item.current = rules.TABLE[kind].label, Side.STAFF.capitalize(), kind == today
            yield item


def _reminder(kind: str, today: str | None, case: Case, deciding: Deciding, asking: Asking) -> Item:
    causes = [check for check in _conditions(case) if not check.met]
    if untold := deciding.decide(kind, Side.STAFF, case).untold:
        causes.append(_untold(untold, case))
    if causes or not case.due:
        return Item("", State.NOT_SENT if kind == today and case.outstanding else State.NOT_DUE, causes)
    if (kind, today) == (rules.DUE, rules.OVERDUE):
        return Item("", State.NOT_SENT, [Check("time passed", "The due date passed before one was made.")])
    first_day = case.due + timedelta(days=1 if kind == rules.OVERDUE else -asking.settings.case_due_days)
    at, causes = statuses.start_of(first_day, asking.settings), why_stuck.of_task(asking, due=kind == today)
    if kind != today:
        text = f"It is due on {asking.time(at)}, if the case is still outstanding."
        return Item("", State.WILL_WAIT if causes else State.PLANNED, causes, text, at=at)
    waits = Check("next run", "The task has yet to look at the case.", "task")
    return Item("", State.STUCK if causes else State.WAITING, [*causes, waits], at=at)


def _conditions(case: Case) -> list[Check]:
    return [
        Check(one.code, one.met if one.holds(case) else one.unmet, case_key(case.id), one.holds(case))
        for one in reminders.CONDITIONS
    ]


def _checks(case: Case, deciding: Deciding) -> list[Check]:
    here, chosen = case_key(case.id), deciding.settings
    client, staff = client_of(case).address, [user.email for user in deciding.staff_of(case)]
    found = [
        Check(str(stop.cause), f"{met} {', '.join(filter(None, to))}." if any(to) else stop.reason, here, any(to))
        for stop, met, to in ((trail.NO_CLIENT, "The client is", [client]), (trail.NO_STAFF, "The staff are", staff))
    ]
    for address, entries in suppressions.find(filter(None, [client, *staff])).items():
        if stop := suppressions.stop_for(KINDS[rules.CREATED], entries):
            found.append(Check(str(stop.cause), f"{address}: {stop.reason}", "suppressions"))
    off = [
        f"{row.label} ({side})"
        for kind, row in rules.TABLE.items()
        for side in row.cells
        if rules.is_switched_off(kind, side, chosen)
    ]
    text = f"Switched off in Settings: {', '.join(off)}." if off else "No case mail is switched off in Settings."
    return [*found, Check(Untold.SWITCHED_OFF, text, "settings:cases", not off), *_conditions(case)]


def _excerpt(words: str) -> str:
    return words if len(words) <= 60 else f"{words[:59]}…"
