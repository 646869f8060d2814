"""Whether mail about an entry is still true, and still this recipient's to get. No reason quotes the case."""

from collections.abc import Iterable
from datetime import date

from webapp import clock
from webapp.cases import reminders, rules, statuses, stories
from webapp.cases.models import Case, CaseTask, Side
from webapp.cases.recipients import Deciding, Recipient, same_address, side_of
from webapp.cases.rules import Untold
from webapp.cases.stories import Story
from webapp.outbox.kinds import NotificationRow, Stop
from webapp.outbox.suppressions import Scope
from webapp.settings import Site
from webapp.transports.base import Cause

GONE = Stop("The case no longer exists.", cause="case gone")
NO_LONGER = {
    Side.CLIENT: Stop("The recipient is no longer the case's client, or is not active.", cause="no longer the client"),
    Side.STAFF: Stop("The recipient is no longer the case's staff, or may no longer open it.", cause="no longer staff"),
}
_NO_MAILBOX = (Cause.UNKNOWN_MAILBOX, Scope.SUPPRESSED)
_HIDDEN = Stop("The entry is no longer visible to the client.", cause=Untold.NOT_VISIBLE)


def _is_for_present_contact(mail: NotificationRow, case: Case) -> bool:
    """A contact is known only by their address, so another one is another client, unless it corrects a wrong one."""
    found_no_mailbox = mail.tries_mailbox or mail.cause in _NO_MAILBOX
    return not mail.to_address or same_address(mail.to_address, case.contact_email) or found_no_mailbox


class Review:
    def __init__(self, entry_ids: Iterable[int], site: Site) -> None:
        self.now, self.stories = clock.now(), stories.by_entry_id(entry_ids)
        self._deciding, self._today = Deciding(site.settings), statuses.day_of(self.now, site.settings)
        overdue = {story.case.id for story in self.stories.values() if story.entry.kind == rules.OVERDUE}
        self._reminded = reminders.latest_entries(overdue)

    def judge(self, entry_id: int, mail: NotificationRow) -> tuple[Story, Recipient] | Stop:
        """The mail is the entry's own, or the digest that carries it."""
        recipient_key, resent = mail.recipient, bool(mail.resend_of_id)
        if not (story := self.stories.get(entry_id)):
            return GONE
        side = side_of(recipient_key)
        decision = self._deciding.decide(story.entry.kind, side, story.case, story.item)
        if decision.untold:
            hidden = decision.untold == Untold.NOT_VISIBLE
            return _HIDDEN if hidden else Stop(decision.untold.sentence, cause=decision.untold)
        if not (recipient := next((one for one in decision.recipients if one.key == recipient_key), None)):
            return NO_LONGER[side]
        if recipient.row is story.case and not (resent or _is_for_present_contact(mail, story.case)):
            return NO_LONGER[side]
        stop = self._untrue(story) or (None if resent else self._superseded(story, side))
        return stop or (story, recipient)

    def _untrue(self, story: Story) -> Stop | None:
        entry, case, item = story
        if entry.kind == rules.TASK_COMPLETED and isinstance(item, CaseTask) and not item.done:
            return Stop("The task has since been reopened.", cause="no longer true")
        if entry.kind not in rules.REMINDERS:
            return None
        if not case.outstanding:
            return Stop("The case has since been closed.", cause="case closed")
        if case.due != (due := date.fromisoformat(entry.detail["due"])):
            return Stop("The due date has since changed.", cause="no longer true")
        if entry.kind == rules.DUE and due < self._today:
            return Stop("The due date has passed, so the overdue reminder takes its place.", cause="superseded")
        return None

    def _superseded(self, story: Story, side: Side) -> Stop | None:
        entry, case, item = story
        if entry.kind == rules.OVERDUE and self._reminded[case.id, entry.kind, entry.detail["due"]].id != entry.id:
            return Stop("A later overdue reminder takes its place.", cause="superseded")
        if side == Side.CLIENT and item and item.showings > entry.detail.get("showing", item.showings):
            return Stop("It was hidden and shown again, and a later mail tells of it.", cause="superseded")
        return None
