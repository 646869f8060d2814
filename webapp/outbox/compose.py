"""Turning a letter into the bytes that go out and the bytes that are kept."""

import secrets
from datetime import datetime
from typing import NamedTuple

from webapp.mail.message import LINK_REMOVED, Mailbox, build_pair
from webapp.outbox import optout
from webapp.outbox.kinds import KINDS, Kind, Letter, Mail
from webapp.outbox.wording import Wording
from webapp.settings import Site

# Templates see this in place of a personal link's token, so no template can carry the token into the stored mail.
_PLACEHOLDER = f"x{secrets.token_hex(8)}"


class Composed(NamedTuple):
    subject: str
    wire: bytes
    stored: bytes
    template: str | None


def sender_of(site: Site) -> Mailbox:
    return Mailbox(site.settings.sender_name, site.sender or "")


def template_values(kind: Kind, letter: Letter, site: Site) -> tuple[dict[str, object], dict[str, str]]:
    """What the template may say, and the token that each placeholder in it stands for."""
    values = {"name": letter.to_name, "site_name": site.settings.site_name, **letter.values}
    if kind.optional:
        values.setdefault("preferences_link", None)
    tokens = {}
    for number, (name, link) in enumerate(letter.links.items()):
        placeholder = f"{_PLACEHOLDER}{number}x"
        values[name], tokens[placeholder] = f"{site.url}{link.path}{placeholder}", link.token
    return values, tokens


def compose(mail: Mail, letter: Letter, site: Site, wording: Wording, now: datetime) -> Composed:
    kind, address = KINDS[mail.kind], letter.to_address or ""
    if kind.optional and site.url and mail.recipient:
        letter.links = {**letter.links, "preferences_link": optout.link(mail.recipient, address, site)}
    values, tokens = template_values(kind, letter, site)
    chosen = wording.choose(kind, letter)
    rendered = chosen.template.render(values, chosen.look)
    opt_out_url = str(values["preferences_link"]) if values.get("preferences_link") else None
    wire, stored = build_pair(
        sender=sender_of(site),
        recipient=Mailbox(letter.to_name, address),
        reply_to=site.settings.reply_to,
        subject=rendered.subject,
        text=rendered.text,
        html=rendered.html,
        message_id=mail.message_id or "",
        date=now,
        headers={**letter.headers, **optout.headers(opt_out_url, site)} if kind.optional else letter.headers,
        attachments=[*wording.inline, *letter.attachments],
        secrets=tokens,
    )
    subject = " ".join(rendered.subject.split())
    for placeholder in tokens:
        subject = subject.replace(placeholder, LINK_REMOVED)
    return Composed(subject, wire, stored, chosen.version)
