"""Named mail accounts and senders."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _rename_background_jobs()


def _rename_background_jobs() -> None:
    op.rename_table("chores", "background_jobs")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE background_jobs RENAME CONSTRAINT pk_chores TO pk_background_jobs")
        op.execute("ALTER SEQUENCE chores_id_seq RENAME TO background_jobs_id_seq")
