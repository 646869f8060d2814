"""What a verdict is worked out from, and who may read a case."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from email.parser import HeaderParser
from email.policy import default as default_policy
from typing import Any

import idna
import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0002"
down_revision = "0001"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _chains()
    _delivery_events()
    _addresses_of_attempts()
    _blocks()
    _case_mail()
    _earlier_clients()
    _former_addresses()
    op.add_column("bulk_proposals", sa.Column("outdated", sa.JSON()))


def _run(statement: str, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), parameters)


def _run_for_each(statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        _run(statement, rows)


def _partial_index(name: str, column: str, condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, "notifications", [column], sqlite_where=where, postgresql_where=where)


def _chains() -> None:
    op.add_column("notifications", sa.Column("chain_id", BIG_ID))
    op.add_column("notifications", sa.Column("dismissed_at", sa.DateTime()))
    chains: dict[int, int] = {}
    resends = _run("SELECT id, resend_of_id FROM notifications WHERE resend_of_id IS NOT NULL ORDER BY id")
    for resend, original in resends.all():
        chains[resend] = chains.setdefault(original, original)
    rows = [{"id": one, "chain": chain} for one, chain in chains.items()]
    _run_for_each("UPDATE notifications SET chain_id = :chain WHERE id = :id", rows)
    _partial_index("ix_notifications_chain_id", "chain_id", "chain_id IS NOT NULL")
    _partial_index("ix_notifications_unconfirmed", "id", "unconfirmed > 0")


def _delivery_events() -> None:
    """Reports were notes."""
    op.create_table(
        "delivery_events",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("notification_id", BIG_ID, nullable=False),
        sa.Column("attempt", sa.SmallInteger(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["notification_id"], ["notifications.id"], name="fk_delivery_events_notification_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_delivery_events"),
    )
    op.create_index("ix_delivery_events_notification_id", "delivery_events", ["notification_id"])
    _run(
        """
        INSERT INTO delivery_events (notification_id, attempt, type, at, source, text)
        SELECT mail.id,
            CASE WHEN note.kind = 'complaint' AND note.text LIKE '%so nothing is suppressed.' THEN 0
                WHEN EXISTS (SELECT 1 FROM notes retry
                    WHERE retry.notification_id = mail.id AND retry.kind = 'retry' AND retry.id > note.id) THEN 0
                ELSE mail.attempts_used END,
            CASE note.kind WHEN 'bounce' THEN 'bounced' WHEN 'complaint' THEN 'complained' ELSE 'delayed' END,
            note.at, 'report', note.text
        FROM notes note JOIN notifications mail ON mail.id = note.notification_id
        WHERE note.kind IN ('bounce', 'complaint', 'delay') ORDER BY note.id
        """
    )
    _run("DELETE FROM notes WHERE kind IN ('bounce', 'complaint', 'delay')")


def _addresses_of_attempts() -> None:
    """An accepted attempt was the last, so it went to the mail's address. Any other names its own in its message."""
    op.add_column("attempts", sa.Column("to_address", sa.Text()))
    op.add_column("notifications", sa.Column("earlier_addresses", sa.Text()))
    _run(
        """
        UPDATE attempts SET to_address = mail.to_address FROM notifications mail
        WHERE mail.id = attempts.notification_id AND (attempts.outcome = 'sent' OR mail.copy_of_id IS NOT NULL)
        """
    )
    others = """
        SELECT attempt.id, mail.id, mail.to_address, stored.compressed FROM attempts attempt
        JOIN notifications mail ON mail.id = attempt.notification_id
        JOIN stored_messages stored ON stored.notification_id = mail.id AND stored.claim = attempt.claim
        WHERE attempt.to_address IS NULL AND attempt.id > :after ORDER BY attempt.id LIMIT 200
    """
    after, earlier = 0, defaultdict[int, dict[str, None]](dict)
    while rows := _run(others, {"after": after}).all():
        found = []
        for after, mail, present, compressed in rows:
            address = _addressed_to(zstandard.decompress(compressed))
            found.append({"id": after, "address": address})
            if address and address != present:
                earlier[mail][address] = None
        _run_for_each("UPDATE attempts SET to_address = :address WHERE id = :id", found)
    moved = [{"id": mail, "addresses": " ".join(addresses)} for mail, addresses in earlier.items()]
    _run_for_each("UPDATE notifications SET earlier_addresses = :addresses WHERE id = :id", moved)
    if moved:  # The search index lacks these addresses. The task builds it again.
        for table in ("catalogue", "catalogue_shelves", "catalogue_mark"):
            _run(f"DELETE FROM {table}")


def _addressed_to(message: bytes) -> str | None:
    header = HeaderParser(policy=default_policy).parsestr(message.partition(b"\r\n\r\n")[0].decode())["To"]
    if not (header and header.addresses):
        return None
    local, domain = header.addresses[0].username, header.addresses[0].domain
    with suppress(idna.IDNAError):
        domain = idna.decode(domain)
    return f"{local}@{domain}"


def _blocks() -> None:
    """An opt-out belonged to its address alone. It now belongs to each person who is at that address too."""
    with op.batch_alter_table("blocks") as table:
        table.add_column(sa.Column("chosen_by", sa.Text(), server_default="", nullable=False))
        table.add_column(sa.Column("unknown_mailbox", sa.Boolean(), server_default=sa.false(), nullable=False))
        table.drop_constraint("pk_blocks")
        table.create_primary_key("pk_blocks", ["key", "scope", "chosen_by"])
    with op.batch_alter_table("blocks") as table:
        table.alter_column("chosen_by", server_default=None)
    op.add_column("notifications", sa.Column("tries_mailbox", sa.Boolean(), server_default=sa.false(), nullable=False))
    _run("UPDATE notifications SET tries_mailbox = TRUE WHERE cause = 'unknown mailbox' AND requested_by IS NOT NULL")
    op.create_index("ix_blocks_chosen_by", "blocks", ["chosen_by"])
    _run(
        """
        UPDATE blocks SET unknown_mailbox = TRUE
        WHERE scope = 'suppressed' AND notification_id IS NOT NULL AND reason NOT LIKE 'Reported as unwanted%'
        """
    )
    opted_out = {bytes(key) for key in _run("SELECT key FROM blocks WHERE scope = 'opted out'").scalars()}
    people = _run("SELECT id, email FROM people WHERE email IS NOT NULL").all() if opted_out else []
    keyed = ((one, hashlib.sha256(email.lower().encode()).digest()[:16]) for one, email in people)
    rows = [{"person": f"person:{one}", "key": key} for one, key in keyed if key in opted_out]
    theirs = "key = :key AND scope = 'opted out' AND chosen_by = ''"
    _run_for_each(
        f"""
        INSERT INTO blocks (key, scope, chosen_by, address, reason, created_at)
        SELECT key, scope, :person, address, reason, created_at FROM blocks WHERE {theirs}
        """,
        rows,
    )
    _run_for_each(f"DELETE FROM blocks WHERE {theirs}", rows)


def _case_mail() -> None:
    """Mail to a client was open to anyone with `history`, and so was a reply that a suppression quoted."""
    _run("UPDATE notifications SET permission = 'cases' WHERE topic LIKE 'case:%' AND permission IS NULL")
    _run(
        """
        UPDATE blocks SET reason = CASE WHEN unknown_mailbox THEN 'Unknown mailbox' ELSE 'Reported as unwanted' END
            || '; the server''s words are on notification ' || notification_id || '.'
        WHERE (SELECT permission FROM notifications WHERE id = blocks.notification_id) IS NOT NULL
        """
    )


def _earlier_clients() -> None:
    """A case whose client was replaced is left as that change would leave it today."""
    op.add_column("cases", sa.Column("client_since", sa.DateTime()))
    replaced = _replacements()
    _run_for_each(
        "UPDATE cases SET client_since = (SELECT at FROM case_entries WHERE id = :entry) WHERE id = :case", replaced
    )
    _clear_contacts([row for row in replaced if row["stale_contact"]])
    tables = {"activity": "activities", "task": "tasks", "message": "messages", "document": "documents"}
    for item_type, name in tables.items():
        for column in ("held_back", "by_earlier_client"):
            op.add_column(f"case_{name}", sa.Column(column, sa.Boolean(), server_default=sa.false(), nullable=False))
        entries = f"SELECT item_id FROM case_entries WHERE case_id = :case AND item_type = '{item_type}'"
        seen = "visible OR client_action" if item_type == "task" else "visible"
        shown_since = f"id IN ({entries} AND id > :entry AND kind LIKE '%added')"
        _run_for_each(
            f"""
            UPDATE case_{name} SET held_back = ({seen}) AND NOT {shown_since}, by_earlier_client = (author = 'client')
            WHERE id IN ({entries} AND id < :entry)
            """,
            replaced,
        )


def _replacements() -> list[dict[str, Any]]:
    """For each such case, the entry of the last replacement, and the contact email if an earlier client left it."""
    edits = sa.text(
        """
        SELECT entry.id, entry.case_id, entry.detail, cases.contact_email, people.email, people.active
        FROM case_entries entry JOIN cases ON cases.id = entry.case_id LEFT JOIN people ON people.id = cases.client_id
        WHERE entry.kind = 'case.edited' AND entry.item_id IS NULL AND cases.clients > 0 ORDER BY entry.id DESC
        """
    )
    found: dict[int, dict[str, Any]] = {}
    contacts: dict[int, str] = {}  # Going back in time: the contact that each case had before the entries seen so far.
    linked: dict[int, bool] = {}  # Likewise, whether it had a linked person.
    for entry, case, detail, contact, address, active in op.get_bind().execute(edits.columns(detail=sa.JSON)).all():
        is_untouched = case not in contacts and "contact_email" not in detail
        before, after = (one or "" for one in detail.get("contact_email", [contacts.get(case, contact)] * 2))
        if not is_untouched:
            contacts[case] = before
        theirs = (address or "").lower()
        if "client" in detail:
            linked[case] = bool(detail["client"][0])
            is_another = linked[case] or before.lower() not in ("", theirs)
        else:
            # The contact was the client if nobody was linked then. When a person became inactive is not recorded.
            was_the_client = not (active and linked.get(case, True))
            is_another = was_the_client and before.lower() not in ("", after.lower())
        if is_another and case not in found:
            stale = contact if is_untouched and active is not None and (contact or "").lower() != theirs else None
            found[case] = {"case": case, "entry": entry, "stale_contact": stale}
    return list(found.values())


def _clear_contacts(rows: list[dict[str, Any]]) -> None:
    """The timeline keeps the address, so that staff can give it again."""
    json = {name: sa.column(name, sa.JSON) for name in ("detail", "untold")}
    entries = sa.table(
        "case_entries", *map(sa.column, ("case_id", "kind", "actor")), sa.column("at", sa.DateTime), *json.values()
    )
    edit = {"kind": "case.edited", "actor": "the upgrade", "at": datetime.now(UTC).replace(tzinfo=None), "untold": {}}
    op.bulk_insert(
        entries,
        [edit | {"case_id": row["case"], "detail": {"contact_email": [row["stale_contact"], None]}} for row in rows],
    )
    _run_for_each("UPDATE cases SET contact_email = NULL WHERE id = :case", rows)


def _former_addresses() -> None:
    op.create_table(
        "former_addresses",
        sa.Column("person_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name="fk_former_addresses_person_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("person_id", "address", name="pk_former_addresses"),
    )
