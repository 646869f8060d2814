"""Who holds each piece of work, and how an account's refusals were judged."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for table in ("notifications", "background_jobs", "connection_leases"):
        op.add_column(table, sa.Column("held_by", sa.Text(), nullable=True))
    op.add_column("background_jobs", sa.Column("first_due_at", sa.DateTime(), nullable=True))
    op.add_column("attempts", sa.Column("refusal", sa.Text(), nullable=True))
    op.add_column("attempts", sa.Column("given_back", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("account_states", sa.Column("sound_at", sa.DateTime(), nullable=True))
    op.add_column("account_states", sa.Column("sound_despite", sa.JSON(), nullable=True))
    # These may be empty so that a worker of the release before can go on reporting until it is replaced.
    op.add_column("heartbeats", sa.Column("seen_at", sa.DateTime(), nullable=True))
    op.add_column("heartbeats", sa.Column("missed_at", sa.DateTime(), nullable=True))
    op.add_column("heartbeats", sa.Column("is_worker", sa.Boolean(), nullable=False, server_default=sa.true()))
