"""A test send of unsaved text. It carries sample values only, since History and the BCC addresses get it too."""

import secrets
from collections.abc import Sequence

from webapp.accounts.models import User
from webapp.db import db
from webapp.editor.template_checks import Source, checked
from webapp.editor.template_samples import sample_values
from webapp.editor.template_slots import Slot, find
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Content, Kind, NotificationRow, Stop, Unsaved, declare
from webapp.settings import Site


def draft(slot: Slot, source: Source, user: User, site: Site) -> Draft:
    checked(slot, source, site)
    payload = {"user": user.id, "name": slot.name, "language": slot.language, "once": secrets.token_hex(8)}
    payload |= {"subject": f"[Test] {source.subject}", "body": source.body}
    to = user.name, user.email
    return Draft(TRIAL.name, None, f"user:{user.id}", payload, *to, f"[Test] {slot.label}", requested_by=user.label)


def _review(_mails: Sequence[NotificationRow], site: Site) -> Check:
    def check(mail: NotificationRow) -> Content | Stop:
        user, slot = db.session.get(User, mail.payload["user"]), find(mail.payload["name"], mail.payload["language"])
        if not (user and user.active):
            return Stop("The user is no longer active.")
        if not slot:
            return Stop("The template no longer exists.")
        unsaved = Unsaved(slot.name, mail.payload["subject"], mail.payload["body"])
        return Content(user.name, user.email, sample_values(slot, site), slot.language, unsaved=unsaved)

    return check


TRIAL = declare(Kind("template.test", "Template test", _review, variables={}, ignores_suppression=True, awaited=True))
