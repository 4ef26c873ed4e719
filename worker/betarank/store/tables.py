"""The tables as this version reads and writes them. `migrations/` creates them."""

import numpy as np
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, SmallInteger, Table, Text

from betarank.columns.arrays import Floats, Ints
from betarank.order.created import UNDATED

FORMAT = "0002"
"""The stored format's version: the newest revision in `migrations/versions`."""

# Ids sort by their bytes, whatever the database's own collation. That is SQLite's default.
_Id = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

comments = Table(
    "betarank_comments",
    metadata,
    Column("up", BigInteger, nullable=False),
    Column("down", BigInteger, nullable=False),
    Column("sort_key", BigInteger, nullable=False),
    Column("weight", BigInteger, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("tier", SmallInteger, nullable=False),
    Column("thread", _Id, primary_key=True),
    Column("comment", _Id, primary_key=True),
    Column("parent", _Id, nullable=False),
    Column("created", BigInteger, nullable=False, server_default=str(UNDATED)),
)

groups = Table(
    "betarank_groups",
    metadata,
    Column("total", BigInteger, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("thread", _Id, primary_key=True),
    Column("parent", _Id, primary_key=True),
    Column("closed", SmallInteger, nullable=False, server_default="0"),
)

marks = Table(
    "betarank_marks",
    metadata,
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
    Column("checkpoint", BigInteger, nullable=False),
    Column("method", Text, nullable=False),
    Column("prior_up", BigInteger, nullable=False),
    Column("prior_down", BigInteger, nullable=False),
    Column("newest", BigInteger, nullable=False, server_default="0"),
    Column("writes", BigInteger, nullable=False, server_default="0"),
    Column("recent_writes", LargeBinary),
)

owner = Table("betarank_owner", metadata, Column("prefix", Text, primary_key=True))

VIEW = "betarank_rankings"
VERSION_TABLE = "betarank_format"


def sort_keys(keys: Floats) -> Ints:
    """Integers in the same order as these floats, which no database or client rounds.

    >>> sort_keys(np.array([-np.inf, -5e-324, -0.0, 0.0, 5e-324])).tolist()
    [-9218868437227405312, -1, 0, 0, 1]
    """
    magnitude = np.abs(keys).view(np.int64)
    return np.where(keys < 0, -magnitude, magnitude)
