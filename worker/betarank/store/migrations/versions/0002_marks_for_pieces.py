"""SQL is written in pieces, so a mark also has the checkpoint of its newest rows, and a count."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("newest", "writes"):
        op.add_column("betarank_marks", Column(name, BigInteger, nullable=False, server_default="0"))
