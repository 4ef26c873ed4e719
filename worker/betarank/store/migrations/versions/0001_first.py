"""The first stored format. A released migration never changes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, SmallInteger, Text, text

revision = "0001"
down_revision = None

Id = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "betarank_comments",
        Column("up", BigInteger, nullable=False),  # Widest first, so that PostgreSQL pads nothing.
        Column("down", BigInteger, nullable=False),
        Column("sort_key", BigInteger, nullable=False),
        Column("weight", BigInteger, nullable=False),
        Column("partition", Integer, nullable=False),
        Column("tier", SmallInteger, nullable=False),
        Column("thread", Id, primary_key=True),
        Column("comment", Id, primary_key=True),
        Column("parent", Id, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "betarank_comments_order",
        "betarank_comments",
        ["thread", "parent", text("tier DESC"), text("sort_key DESC"), text("weight DESC"), "comment"],
    )
    op.create_table(
        "betarank_groups",
        Column("total", BigInteger, nullable=False),
        Column("partition", Integer, nullable=False),
        Column("thread", Id, primary_key=True),
        Column("parent", Id, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "betarank_marks",
        Column("partition", Integer, primary_key=True, autoincrement=False),
        Column("identity", Text, nullable=False),
        Column("checkpoint", BigInteger, nullable=False),
        Column("method", Text, nullable=False),
        Column("prior_up", BigInteger, nullable=False),
        Column("prior_down", BigInteger, nullable=False),
    )
    op.create_table("betarank_owner", Column("prefix", Text, primary_key=True))
    op.execute("""
        CREATE VIEW betarank_rankings AS
        SELECT thread, nullif(c.parent, '') AS parent,
               row_number() OVER (
                   PARTITION BY thread, c.parent ORDER BY tier DESC, sort_key DESC, weight DESC, comment
               ) AS position,
               comment, up, down
        FROM betarank_comments AS c
        WHERE tier > 0
    """)
