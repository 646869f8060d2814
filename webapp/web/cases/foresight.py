"""Who will be emailed, in words, before anything is saved."""

from webapp.cases import rules
from webapp.cases.models import ITEMS, Case, Item, Side
from webapp.cases.recipients import Deciding, Recipient
from webapp.cases.rules import Untold
from webapp.outbox import suppressions
from webapp.web.access import actor
from webapp.web.display import site


def who(kind: str, case: Case, item: Item | None = None) -> str:
    deciding = Deciding(site().settings)
    decisions = [deciding.decide(kind, side, case, item, actor().user_id) for side in Side]
    recipients = [one for decision in decisions for one in decision.recipients]
    blocked = suppressions.find(one.address for one in recipients if one.address)
    stopped = {
        address for address, some in blocked.items() if any(b.scope == suppressions.Scope.SUPPRESSED for b in some)
    }
    reached = [_named(one) for one in recipients if one.address and one.address not in stopped]
    notes = [f"{address} is on the suppression list." for address in sorted(stopped)]
    notes += ["The client has no address." for one in recipients if not one.address]
    notes += dict.fromkeys(one.untold.sentence for one in decisions if one.untold == Untold.SWITCHED_OFF)
    return " ".join([f"{', '.join(reached) or 'Nobody'} will be emailed.", *notes])


def of_visible(case: Case) -> dict[str, str]:
    """By type of item: who hears of one that staff add, or show, to the client."""
    return {name: who(kind, case, ITEMS[name](author=Side.STAFF, visible=True)) for name, kind in rules.ADDED.items()}


def _named(recipient: Recipient) -> str:
    how = "in their daily digest" if recipient.wants_digest else recipient.address
    return f"{recipient.name} ({how})" if recipient.name else str(recipient.address)
