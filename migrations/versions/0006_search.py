"""A search index on pg_trgm or FTS5, in place of the catalogue."""

import hashlib
from contextlib import suppress

import sqlalchemy as sa
from alembic import op
from sqlalchemy.exc import DBAPIError, OperationalError

from webapp.words import fold

revision = "0006"
down_revision = "0005"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_SEARCHED = ("to_name", "to_address", "earlier_addresses", "subject")
# For each field: the kind, the permission and the text that a mail's entry stands for.
_FIELDS = {
    "to": ("''", "''", "to_name || ' ' || coalesce(to_address, '') || ' ' || coalesce(earlier_addresses, '')"),
    "subject": ("kind", "coalesce(permission, '')", "subject"),
}


def upgrade() -> None:
    for name in ("catalogue", "catalogue_shelves", "catalogue_mark"):
        op.drop_table(name)
    _fold_people()
    _create_tables()
    _index_stored_mail()
    _index_dates_and_delays()
    if op.get_bind().dialect.name == "sqlite":
        _queue_changes_in_sqlite()
        _use_fts5()
    else:
        _queue_changes_in_postgresql()
        _use_pg_trgm()


def _fold_people() -> None:
    op.add_column("people", sa.Column("search_text", sa.Text(), nullable=False, server_default=sa.text("''")))
    connection = op.get_bind()
    people = connection.execute(sa.text("SELECT id, name, email FROM people"))
    if rows := [{"id": one, "text": fold(name, email)} for one, name, email in people]:
        connection.execute(sa.text("UPDATE people SET search_text = :text WHERE id = :id"), rows)


def _create_tables() -> None:
    op.create_table("search_queue", sa.Column("notification_id", sa.BigInteger(), nullable=False))
    op.create_index("ix_search_queue_notification_id", "search_queue", ["notification_id"])
    op.create_table(
        "search_texts",
        sa.Column("id", _ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("permission", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_search_texts")),
        sa.UniqueConstraint("digest", name=op.f("uq_search_texts_digest")),
    )
    op.create_table(
        "search_entries",
        sa.Column("notification_id", _ID, autoincrement=False, nullable=False),
        sa.Column("to_id", sa.BigInteger(), nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("notification_id", name=op.f("pk_search_entries")),
    )


def _index_stored_mail() -> None:
    """Each distinct text is folded here once, and the database then joins the mail to it."""
    connection = op.get_bind()
    spellings = op.create_table(
        "search_spellings",
        *(sa.Column(name, sa.Text()) for name in ("field", "kind", "permission", "spelling", "text")),
        sa.Column("digest", sa.LargeBinary()),
        prefixes=["TEMPORARY"],
    )
    for field, columns in _FIELDS.items():
        query = sa.text(f"SELECT DISTINCT {', '.join(columns)} FROM notifications")
        for batch in connection.execute(query).partitions(5000):
            connection.execute(spellings.insert(), [_spelling(field, *row) for row in batch])
    op.execute(
        "INSERT INTO search_texts (digest, field, kind, permission, text) "
        "SELECT DISTINCT digest, field, nullif(kind, ''), nullif(permission, ''), text FROM search_spellings"
    )
    if connection.dialect.name == "sqlite":
        op.execute("CREATE INDEX ix_search_spellings ON search_spellings (spelling, field, kind, permission)")
    else:
        op.execute("ANALYZE search_spellings, search_texts")
    ids = (
        "(SELECT s.field AS f, s.kind AS k, s.permission AS p, spelling, t.id AS text_id "
        "FROM search_spellings AS s JOIN search_texts AS t ON t.digest = s.digest)"
    )
    joins = " ".join(
        f"JOIN {ids} AS of_{field} ON of_{field}.f = '{field}' AND of_{field}.k = {kind} "
        f"AND of_{field}.p = {permission} AND of_{field}.spelling = {text}"
        for field, (kind, permission, text) in _FIELDS.items()
    )
    op.execute(f"INSERT INTO search_entries SELECT id, of_to.text_id, of_subject.text_id FROM notifications {joins}")
    op.drop_table("search_spellings")
    for name in ("to_id", "subject_id"):
        op.create_index(f"ix_search_entries_{name}_notification_id", "search_entries", [name, "notification_id"])


def _spelling(field: str, kind: str, permission: str, spelling: str) -> dict[str, str | bytes]:
    text = fold(*spelling.split(" ")) if field == "to" else fold(spelling)
    digest = hashlib.sha256(f"{field}\n{kind or None}\n{permission or None}\n{text}".encode()).digest()[:16]
    return {
        "field": field,
        "kind": kind,
        "permission": permission,
        "spelling": spelling,
        "text": text,
        "digest": digest,
    }


def _index_dates_and_delays() -> None:
    if op.get_bind().dialect.name == "postgresql":  # Each index of SQLite holds the id already.
        finished = sa.text("finished_at IS NOT NULL AND copy_of_id IS NULL")
        for columns in (["status", "finished_at", "due_at"], ["kind", "status", "finished_at"]):
            op.drop_index(name := f"ix_notifications_{'_'.join(columns)}")
            op.create_index(name, "notifications", columns, postgresql_where=finished, postgresql_include=["id"])
    op.create_index(
        "ix_notifications_late",
        "notifications",
        ["id", "finished_at", "due_at"],
        sqlite_where=sa.text("julianday(finished_at) - julianday(due_at) > 9.0 / 86400"),
        postgresql_where=sa.text("finished_at - due_at > interval '9 seconds'"),
    )


def _queue_changes_in_sqlite() -> None:
    for name, event, row in (
        ("insert", "INSERT", "new"),
        ("update", f"UPDATE OF {', '.join(_SEARCHED)}", "new"),
        ("delete", "DELETE", "old"),
    ):
        when = f"WHEN {_changed('IS NOT')}" if name == "update" else ""
        op.execute(
            f"CREATE TRIGGER search_queue_{name} AFTER {event} ON notifications {when} "
            f"BEGIN INSERT INTO search_queue VALUES ({row}.id); END"
        )


def _queue_changes_in_postgresql() -> None:
    """A trigger for each statement is the cheaper kind, but only one for each row can be limited to some columns."""
    for name, source in (("rows", "SELECT id FROM changed"), ("row", "VALUES (new.id)")):
        # A restore drops the tables and leaves the functions.
        op.execute(
            f"CREATE OR REPLACE FUNCTION search_queue_{name}() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN INSERT INTO search_queue {source}; RETURN NULL; END $$"
        )
    for event, rows in (("insert", "NEW"), ("delete", "OLD")):
        op.execute(
            f"CREATE TRIGGER search_queue_{event} AFTER {event} ON notifications REFERENCING {rows} TABLE AS changed "
            "FOR EACH STATEMENT EXECUTE FUNCTION search_queue_rows()"
        )
    op.execute(
        f"CREATE TRIGGER search_queue_update AFTER UPDATE OF {', '.join(_SEARCHED)} ON notifications "
        f"FOR EACH ROW WHEN ({_changed('IS DISTINCT FROM')}) EXECUTE FUNCTION search_queue_row()"
    )


def _changed(differs: str) -> str:
    return " OR ".join(f"old.{name} {differs} new.{name}" for name in _SEARCHED)


def _use_fts5() -> None:
    op.execute("DROP TABLE IF EXISTS search_fts")  # A restore drops only the ordinary tables.
    try:
        op.execute(
            "CREATE VIRTUAL TABLE search_fts USING fts5"
            "(text, content = search_texts, content_rowid = id, tokenize = 'trigram case_sensitive 1', columnsize = 0)"
        )
    except OperationalError:
        return  # This SQLite has no FTS5 or no trigram tokenizer, so a search reads the texts.
    op.execute("INSERT INTO search_fts (search_fts) VALUES ('rebuild')")
    op.execute(
        "CREATE TRIGGER search_fts_insert AFTER INSERT ON search_texts "
        "BEGIN INSERT INTO search_fts (rowid, text) VALUES (new.id, new.text); END"
    )
    op.execute(
        "CREATE TRIGGER search_fts_delete AFTER DELETE ON search_texts "
        "BEGIN INSERT INTO search_fts (search_fts, rowid, text) VALUES ('delete', old.id, old.text); END"
    )


def _use_pg_trgm() -> None:
    connection = op.get_bind()
    # The extension may be missing, or this user may not create it. A search then reads the texts.
    with suppress(DBAPIError), connection.begin_nested():
        op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        # Some hosts keep extensions in a schema that is not on the search path.
        query = sa.text("SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_trgm'")
        schema = connection.scalar(query)
        op.execute(f"CREATE INDEX ix_search_texts_trigrams ON search_texts USING gin (text {schema}.gin_trgm_ops)")
    op.execute("ANALYZE search_texts, search_entries, people")
