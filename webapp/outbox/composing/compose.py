"""Turning a mail's content into the bytes that go out and the bytes that are kept."""

import secrets
from datetime import datetime
from typing import NamedTuple

from webapp.mail.mime.message import LINK_REMOVED, Mailbox, build_pair
from webapp.outbox.composing import optout
from webapp.outbox.composing.templates import Templates
from webapp.outbox.kinds import KINDS, Content, Kind, NotificationRow
from webapp.outbox.senders import SenderRow
from webapp.settings import Site

# Templates see this in place of a personal link's token, so no template can carry the token into the stored mail.
_PLACEHOLDER = f"x{secrets.token_hex(8)}"


class Composed(NamedTuple):
    subject: str
    wire: bytes
    stored: bytes
    template: str | None


def template_values(kind: Kind, content: Content, site: Site) -> tuple[dict[str, object], dict[str, str]]:
    """What the template may say, and the token that each placeholder in it stands for."""
    values = {"name": content.to_name, "site_name": site.settings.site_name, **content.values}
    if kind.optional:
        values.setdefault("preferences_link", None)
    tokens = {}
    for number, (name, link) in enumerate(content.links.items()):
        placeholder = f"{_PLACEHOLDER}{number}x"
        values[name], tokens[placeholder] = f"{site.url}{link.path}{placeholder}", link.token
    return values, tokens


def compose(
    mail: NotificationRow, content: Content, sender: SenderRow, site: Site, templates: Templates, now: datetime
) -> Composed:
    kind, address = KINDS[mail.kind], content.to_address or ""
    if kind.optional and site.url and mail.recipient:
        content.links = {**content.links, "preferences_link": optout.link(mail.recipient, address, site)}
    values, tokens = template_values(kind, content, site)
    chosen = templates.choose(kind, content)
    rendered = chosen.template.render(values, chosen.look)
    opt_out_url = str(values["preferences_link"]) if values.get("preferences_link") else None
    wire, stored = build_pair(
        sender=sender.mailbox,
        recipient=Mailbox(content.to_name, address),
        reply_to=sender.reply_to,
        subject=rendered.subject,
        text=rendered.text,
        html=rendered.html,
        message_id=mail.message_id or "",
        date=now,
        headers={**content.headers, **optout.headers(opt_out_url, sender)} if kind.optional else content.headers,
        attachments=[*templates.inline, *content.attachments],
        secrets=tokens,
    )
    subject = " ".join(rendered.subject.split())
    for placeholder in tokens:
        subject = subject.replace(placeholder, LINK_REMOVED)
    return Composed(subject, wire, stored, chosen.version)
