"""Opting a person out and back in, by their own hand or by staff."""

from webapp import audit
from webapp.errors import Refused
from webapp.outbox import blocks
from webapp.outbox.blocks import Block, Scope
from webapp.people.models import Person, person_key


def blocks_on(person: Person) -> dict[str, Block]:
    """By scope."""
    found = blocks.find([person.email]).get(person.email, []) if person.email else []
    return {block.scope: block for block in found}


def choose(person: Person, *, opted_out: bool, by: str, reason: str) -> None:
    """Joins the caller's transaction."""
    if not person.email:
        raise Refused("This person has no address, so nothing is sent to them anyway.")
    if opted_out == (Scope.OPT_OUT in blocks_on(person)):
        return
    if opted_out:
        blocks.block(person.email, Scope.OPT_OUT, reason)
    else:
        blocks.lift(blocks.address_key(person.email), Scope.OPT_OUT)
    audit.record(by, "opted out" if opted_out else "opted back in", reason, about=person_key(person.id))
