"""Saving a template as a new version, and looking back at the old ones."""

from difflib import unified_diff
from itertools import islice

from sqlalchemy import Select, func, select, tuple_

from webapp import audit, clock
from webapp.db import db
from webapp.db.bulk import insert_new
from webapp.editor.template_checks import Source, checked
from webapp.editor.template_slots import Slot
from webapp.errors import UserError
from webapp.outbox.composing.templates import TemplateVersion, built_in, source_in_force
from webapp.settings import Site

_V = TemplateVersion


class Overtaken(UserError):
    def __init__(self) -> None:
        super().__init__("Someone changed this template after you opened it, so nothing was saved.")


def in_force(slot: Slot) -> tuple[Source, int]:
    subject, body, number = source_in_force(slot.name, slot.language)
    return Source.typed(subject, body), number


def versions_of(slot: Slot) -> Select[TemplateVersion]:
    return select(_V).where(_V.name == slot.name, _V.language == slot.language)


def version(slot: Slot, number: int) -> TemplateVersion | None:
    return db.session.scalar(versions_of(slot).where(_V.version == number))


def source_of(slot: Slot, number: int) -> Source | None:
    if number == 0:
        return Source.typed(*built_in(slot.name, slot.language))
    found = version(slot, number)
    return Source(found.subject, found.body) if found else None


def edited(slots: list[Slot]) -> set[str]:
    """The keys of those whose text in force is not the built-in one."""
    latest = select(_V.name, _V.language, func.max(_V.version)).group_by(_V.name, _V.language)
    rows = db.session.scalars(select(_V).where(tuple_(_V.name, _V.language, _V.version).in_(latest)))
    saved = {f"{row.name}/{row.language}": Source(row.subject, row.body) for row in rows}
    return {slot.key for slot in slots if slot.key in saved and saved[slot.key] != source_of(slot, 0)}


def save(slot: Slot, source: Source, seen: int, by: str, site: Site, *, reverts_to: int | None = None) -> int | None:
    """The new version's number, or None if that text is in force already. `seen` is the version that the author saw."""
    current, number = in_force(slot)
    if source == current:
        return None
    checked(slot, source, site)
    row = {"name": slot.name, "language": slot.language, "version": number + 1, **source._asdict()}
    # Of two who save in the same moment, the unique index lets one through.
    if seen != number or not insert_new(_V, [row | {"author": by, "created_at": clock.now()}], _V.id):
        raise Overtaken
    if reverts_to is None:
        audit.record(by, "template saved", f"{slot.key}/{number + 1}")
    else:
        audit.record(by, "template reverted", f"{slot.key}/{number + 1}, with the text of version {reverts_to}")
    db.session.commit()
    return number + 1


def difference(old: Source, new: Source) -> list[tuple[str, str]]:
    """Each line with its sign: "-" removed, "+" added, " " kept, "@" the start of a passage."""
    before, after = ([f"Subject: {source.subject}", "", *source.body.splitlines()] for source in (old, new))
    return [(line[0], line[1:]) for line in islice(unified_diff(before, after, n=2, lineterm=""), 3, None)]
