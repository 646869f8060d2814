"""Records of senders, and the check of the mail accounts that a sender names."""

from webapp import audit, config, fields
from webapp.errors import UserError
from webapp.outbox import due
from webapp.outbox.senders import Sender
from webapp.records.base import Record
from webapp.records.change import Change
from webapp.transports.accounts import DEFAULT, NAME, variable_of


class SenderRecord(Record):
    type_name = "sender"
    needs = ("settings",)
    refs = {"ref": Sender}

    ref: fields.Ref
    name: fields.Line = ""
    email: fields.Address = ""
    reply_to: fields.OptionalAddress = None
    account: fields.AccountName = None
    fallback_account: fields.AccountName = None

    def apply(self, change: Change) -> None:
        values, stored = self.given(), change.find(Sender, self.ref)
        if "account" in values:
            values["account"] = self.account or DEFAULT
        was = (stored.account, stored.fallback_account) if stored else (DEFAULT, None)
        check_accounts(values.get("account", was[0]), values.get("fallback_account", was[1]), was)
        sender, earlier = change.save(Sender, self.ref, values, name="", email=..., account=DEFAULT)
        if earlier is None:
            audit.record(change.actor.name, "sender created", f"{sender.label}, by the account {sender.account}")
        elif earlier:
            changes = (f"{name}: {earlier[name] or 'none'} → {values[name] or 'none'}" for name in sorted(earlier))
            audit.record(change.actor.name, "sender changed", f"{sender.label}: {'; '.join(changes)}")
            change.replan.limits |= "account" in earlier
            due.note(change.now)  # Mail that its earlier account held back may be able to go now.


def account_names() -> list[str]:
    """The default account may be chosen before SMTP_URL is set."""
    return list(dict.fromkeys([DEFAULT, *config.current().mail_accounts]))


def check_accounts(account: str, fallback: str | None, was: tuple[str, str | None]) -> None:
    """A stored name stays allowed, so that an account which has left the environment blocks no other change."""
    known = account_names()
    for field, name, stored in zip(("account", "fallback_account"), (account, fallback), was, strict=True):
        if name and name != stored and name not in known:
            variable = variable_of(name if NAME.fullmatch(name) else "<name>")
            problem = f"there is no mail account {fields.quoted(name)}; use {' or '.join(known)}"
            raise UserError(f"{problem}, or set {variable} and restart", field=field)
    if fallback == account:
        field = "account" if fallback == was[1] else "fallback_account"
        raise UserError(f"{account} cannot be both the account and its fallback", field=field)
