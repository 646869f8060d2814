"""The time by which a mail must have gone."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("notifications", sa.Column("expires_at", sa.DateTime(), nullable=True))
