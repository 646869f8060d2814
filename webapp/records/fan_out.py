"""What one change means for many registrations. For a large event saved in a page, a worker does it."""

from collections.abc import Sequence

from webapp.db.bulk import chunks
from webapp.events import attendees, changes, planning
from webapp.events.changes import News
from webapp.jobs import chores
from webapp.records.change import Change

MOST_IN_A_PAGE = 500
REPLAN, ANNOUNCE = "replan reminders", "announce a change"


def replan(change: Change) -> None:
    ids = change.replan.registration_ids(change.now)
    if change.in_page and len(ids) > MOST_IN_A_PAGE:
        # Meanwhile, the check before each attempt stops any reminder that this change made wrong.
        chores.add(REPLAN, registration_ids=ids, as_of=change.now.isoformat())
        change.report.deferred = True
    else:
        change.report.reminders += planning.replan(ids, change.now)


def announce(change: Change, news: News, registration_ids: Sequence[int]) -> None:
    if change.in_page and len(registration_ids) > MOST_IN_A_PAGE:
        chores.add(ANNOUNCE, news=list(news), registration_ids=registration_ids)
        change.report.deferred = True
        change.report.mails += attendees.count_reachable(registration_ids, news.kind)
        return
    for chunk in chunks(changes.drafts(news, registration_ids)):
        for draft in chunk:
            change.send(draft)
        change.store_mail()
