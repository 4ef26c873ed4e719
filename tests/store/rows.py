"""Rows for `Database.write`, from plain tuples."""

import sqlite3
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import numpy as np
import psycopg

from betarank.columns.texts import Texts
from betarank.order.created import UNDATED
from betarank.order.methods import Method
from betarank.state.sql_rows import LISTED, REMOVED, CommentRows, GroupRows, Rows
from betarank.store.database import Mark


class Row(NamedTuple):
    comment: str
    key: float = 0.0
    thread: str = "t"
    parent: str = ""
    up: int = 0
    down: int = 0
    tier: int = LISTED
    weight: int = 0
    created: int = UNDATED


def texts(strings):
    return Texts.of_bytes([string.encode() for string in strings])


def rows_of(rows, cleared=(), totals=None, closed=()):
    """`totals` maps (thread, parent) to its total; by default the rows are taken for whole groups."""
    if totals is None:
        totals = Counter((row.thread, row.parent) for row in rows if row.tier != REMOVED)
    columns = {}
    for name in Row._fields:
        values = [getattr(row, name) for row in rows]
        is_text = name in ("thread", "comment", "parent")
        columns[name] = texts(values) if is_text else np.array(values, float if name == "key" else np.int64)
    groups = GroupRows(
        texts(thread for thread, _ in totals),
        texts(parent for _, parent in totals),
        np.array(list(totals.values()), np.int64),
        np.array([thread in closed and not parent for thread, parent in totals], np.int64),
    )
    return Rows(texts(cleared), CommentRows(**columns), groups)


def mark(writes):
    """The mark after so many calls of `put`."""
    return Mark("state", writes, writes, writes)


def put(database, rows, partition=0, partitions=1, method=None, replaced=None, **options):
    """Write the next checkpoint."""
    since = database.mark(partition)
    to = mark(since.checkpoint + 1 if since else 1)
    rows = rows_of(rows, **options)._replace(replaced=replaced if since else (b"", None))
    database.write(partition, partitions, since, to, method or Method("pairwise"), rows)


def sql(url, *statements):
    """Run statements as another program would, and return the rows of the last."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        for statement in statements:
            result = connection.execute(statement)
        return result.fetchall() if result.description else None
