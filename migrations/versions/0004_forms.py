"""Forms that act once, and people in alphabetical order."""

import sqlalchemy as sa
from alembic import op

from webapp.words import sort_key

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "submissions",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("key", name="pk_submissions"),
    )
    op.create_index("ix_submissions_expires_at", "submissions", ["expires_at"])
    _add_sort_names()


def _add_sort_names() -> None:
    by_code = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.add_column("people", sa.Column("sort_name", by_code, nullable=False, server_default=sa.text("''")))
    connection = op.get_bind()
    people = connection.execute(sa.text("SELECT id, name, email FROM people"))
    if keys := [{"id": id, "key": sort_key(name or email or "")} for id, name, email in people]:
        connection.execute(sa.text("UPDATE people SET sort_name = :key WHERE id = :id"), keys)
    op.create_index("ix_people_sort_name", "people", ["sort_name"])
