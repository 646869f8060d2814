"""Named mail accounts and senders."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add_senders()
    _name_accounts()
    _rename_background_jobs()


def _add_senders() -> None:
    op.create_table(
        "senders",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("reply_to", sa.Text(), nullable=True),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("fallback_account", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_senders"),
        sa.UniqueConstraint("ref", name="uq_senders_ref"),
        sqlite_autoincrement=True,
    )
    for table in ("events", "cases"):
        # SQLite can add a foreign key only together with its column, which Alembic does not do.
        op.execute(f"ALTER TABLE {table} ADD sender_id INTEGER CONSTRAINT fk_{table}_sender_id REFERENCES senders (id)")


def _name_accounts() -> None:
    op.add_column("notifications", sa.Column("account", sa.Text(), nullable=True))
    for table in ("attempts", "connection_leases"):
        op.add_column(table, sa.Column("account", sa.Text(), nullable=False, server_default="default"))
    op.create_table(
        "account_states",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("paused_at", sa.DateTime(), nullable=True),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("probe_at", sa.DateTime(), nullable=True),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("account", name="pk_account_states"),
    )
    # A pause that no probe ends is the one after a restore, which holds every account.
    op.execute(
        "INSERT INTO account_states (account, paused_at, cause, detail, probe_at, probes) "
        "SELECT CASE WHEN probe_at IS NULL THEN '*' ELSE 'default' END, paused_at, cause, detail, probe_at, probes "
        "FROM gate WHERE paused_at IS NOT NULL"
    )
    op.drop_table("gate")


def _rename_background_jobs() -> None:
    op.rename_table("chores", "background_jobs")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE background_jobs RENAME CONSTRAINT pk_chores TO pk_background_jobs")
        op.execute("ALTER SEQUENCE chores_id_seq RENAME TO background_jobs_id_seq")
