"""Comments have a time, and threads can be closed.

A checkpoint can take several transactions, so a mark also has the checkpoint of its newest rows and a count
of the transactions. It also lists the threads that the last few of them changed.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, SmallInteger, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("newest", "writes"):
        op.add_column("betarank_marks", Column(name, BigInteger, nullable=False, server_default="0"))
    op.add_column("betarank_marks", Column("recent_writes", LargeBinary))
    op.add_column("betarank_groups", Column("closed", SmallInteger, nullable=False, server_default="0"))
    undated = str(2**63 - 1)
    op.add_column("betarank_comments", Column("created", BigInteger, nullable=False, server_default=undated))
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    # With the tally in its index, SQLite sorts a group for the sort menu three times as fast, and a write
    # costs 3% more. PostgreSQL would gain less, and its writes would cost 11% more.
    tally = ["up", "down"] if on_sqlite else []
    op.drop_index("betarank_comments_order")
    op.create_index(
        "betarank_comments_order",
        "betarank_comments",
        [
            "thread",
            "parent",
            text("tier DESC"),
            text("sort_key DESC"),
            text("weight DESC"),
            "created",
            "comment",
            *tally,
        ],
    )
    # On PostgreSQL the view is replaced in place, so that its grants and the site's own views stay.
    if on_sqlite:
        op.execute("DROP VIEW IF EXISTS betarank_rankings")
    op.execute(f"""
        CREATE {"" if on_sqlite else "OR REPLACE"} VIEW betarank_rankings AS
        SELECT thread, nullif(c.parent, '') AS parent,
               row_number() OVER (
                   PARTITION BY thread, c.parent
                   ORDER BY tier DESC, sort_key DESC, weight DESC, created, comment
               ) AS position,
               comment, up, down
        FROM betarank_comments AS c
        WHERE tier > 0
    """)
