"""Opting a person out and back in, by their own hand or by staff."""

from collections.abc import Iterable

from sqlalchemy import func, select

from webapp import audit
from webapp.db import db
from webapp.errors import UserError
from webapp.outbox import suppressions
from webapp.outbox.suppressions import Scope, Suppression
from webapp.people.models import Person, person_key


def blocks_on(person: Person) -> dict[str, Suppression]:
    """By scope."""
    return {block.scope: block for block in blocks_of([person]).get(person.id, [])}


def blocks_of(people: Iterable[Person]) -> dict[int, list[Suppression]]:
    """By the id of each person who has any: one for each scope."""
    targets = {person.id: (person_key(person.id), person.email or "") for person in people}
    found = suppressions.on(targets.values())
    return {
        one: list({b.scope: b for b in found[target]}.values()) for one, target in targets.items() if target in found
    }


def choose(person: Person, *, opted_out: bool, by: str, reason: str) -> None:
    """Joins the caller's transaction."""
    key = person_key(person.id)
    held = suppressions.on([target := (key, person.email or "")]).get(target, [])
    if not opted_out and any(block.scope == Scope.OPT_OUT for block in held):
        suppressions.opt_in(key, person.email)
    elif opted_out and all(block.chosen_by != key for block in held):
        if not person.email:
            raise UserError("This person has no address, so nothing is sent to them anyway.")
        suppressions.block(person.email, Scope.OPT_OUT, reason, chosen_by=key)
    else:
        return
    audit.record(by, "opted out" if opted_out else "opted back in", reason, about=key)


def leave_to_others(given_up: Iterable[tuple[Person, str]]) -> None:
    """Someone who leaves an address takes their opt-out along, if other people are at that address."""
    for (key, address), entries in suppressions.on((person_key(person.id), old) for person, old in given_up).items():
        here = suppressions.address_key(address)
        others = select(Person.id).where(func.lower(Person.email).in_([address, address.lower()]))
        if any((one.chosen_by, one.key) == (key, here) for one in entries) and (
            {person_key(one) for one in db.session.scalars(others)} - {key}
        ):
            suppressions.release(Suppression.chosen_by == key)
