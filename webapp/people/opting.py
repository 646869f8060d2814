"""Opting a person out and back in, by their own hand or by staff."""

from collections.abc import Iterable

from webapp import audit
from webapp.errors import Refused
from webapp.outbox import blocks
from webapp.outbox.blocks import Block, Scope
from webapp.people.models import Person, person_key


def blocks_on(person: Person) -> dict[str, Block]:
    """By scope."""
    return {block.scope: block for block in blocks_of([person]).get(person.id, [])}


def blocks_of(people: Iterable[Person]) -> dict[int, list[Block]]:
    """By the id of each person who has any: one for each scope."""
    targets = {person.id: (person_key(person.id), person.email or "") for person in people}
    found = blocks.on(targets.values())
    return {
        one: list({b.scope: b for b in found[target]}.values()) for one, target in targets.items() if target in found
    }


def choose(person: Person, *, opted_out: bool, by: str, reason: str) -> None:
    """Joins the caller's transaction."""
    key = person_key(person.id)
    held = blocks.on([target := (key, person.email or "")]).get(target, [])
    if not opted_out and any(block.scope == Scope.OPT_OUT for block in held):
        blocks.opt_in(key, person.email)
    elif opted_out and all(block.chosen_by != key for block in held):
        if not person.email:
            raise Refused("This person has no address, so nothing is sent to them anyway.")
        blocks.block(person.email, Scope.OPT_OUT, reason, chosen_by=key)
    else:
        return
    audit.record(by, "opted out" if opted_out else "opted back in", reason, about=key)
