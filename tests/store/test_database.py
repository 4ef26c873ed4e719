"""Writes, on both databases, as the view shows them."""

import math
import random
import re
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from betarank.events.partitioner import homes_of
from betarank.order.created import UNDATED
from betarank.order.methods import Method
from betarank.state.sql_rows import LISTED, PINNED, REMOVED
from betarank.store import queries, writing
from betarank.store.database import Database, Mark, MarkMoved, Unavailable
from tests.store.rows import Row, mark, put, rows_of, sql

PAIRWISE = Method("pairwise")
IDS = [
    "a",
    "B",
    "a ",
    " a",
    "007",
    "7",
    "NULL",
    "{}",
    '"',
    "\\",
    "a,b",
    "'; --",
    ":x",
    "%s",
    "é",
    "\uffff",
    "😀" * 64,
]
KEYS = [0.0, -0.0, 5e-324, 0.1, math.nextafter(0.1, 1), -0.1, math.nextafter(-0.1, -1), math.inf, -math.inf]
ONE_OFF = [{"identity": "other"}, {"checkpoint": 1}, {"newest": 3}, {"writes": 1}]


def view(url):
    return sorted(sql(url, "select * from betarank_rankings"), key=lambda row: (row[0], row[1] or "", row[2]))


def streamed(snapshot):
    with snapshot.partition(0) as (rows, totals):
        return list(rows), list(totals)


def expected_view(rows):
    visible = [row for row in rows if row.tier != REMOVED]
    visible.sort(
        key=lambda row: (row.thread, row.parent, -row.tier, -row.key, -row.weight, row.created, row.comment)
    )
    return [
        (row.thread, row.parent or None, position, row.comment, row.up, row.down)
        for _, group in groupby(visible, lambda row: (row.thread, row.parent))
        for position, row in enumerate(group, 1)
    ]


def test_the_view_follows_a_plain_model_through_random_writes(store, reader, url, monkeypatch):
    monkeypatch.setattr(writing, "STATEMENT_ROWS_MAX", 7)
    rng, model, totals = random.Random(1), {}, Counter()
    threads = IDS[-4:]
    for _ in range(25):
        cleared = rng.sample(threads, rng.choice([0, 0, 0, 1, 2]))
        named = rng.sample(
            [(thread, comment) for thread in threads for comment in IDS], rng.choice([0, 1, 8, 40])
        )
        rows = [
            Row(
                comment,
                rng.choice(KEYS),
                thread,
                rng.choice(["", "", "a", IDS[-1]]),
                rng.choice([0, 5, 2**63 - 1]),
                rng.randrange(10**12),
                rng.choice([REMOVED, LISTED, LISTED, LISTED, PINNED]),
                rng.choice([-(2**63), 0, 0, 3]),
                rng.choice([0, 1, UNDATED]),
            )
            for thread, comment in named
        ]
        model = {key: row for key, row in model.items() if row.thread not in cleared}
        model |= dict(zip(named, rows, strict=True))
        now = Counter((row.thread, row.parent) for row in model.values() if row.tier != REMOVED)
        put(store, rows, cleared=cleared, totals={group: now[group] for group in now | totals})
        totals = now
        assert view(url) == expected_view(model.values())
        with reader.snapshot() as snapshot:
            in_order = [(thread, parent or "", *row) for thread, parent, _, *row in view(url)]
            assert streamed(snapshot) == (in_order, sorted((*group, n) for group, n in totals.items()))
            assert snapshot.thread_rows(IDS[-1]) == [row for row in view(url) if row[0] == IDS[-1]]


def test_three_longest_ids_that_do_not_compress_fit_the_index(store, url):
    thread, parent, comment = (random.Random(seed).randbytes(128).hex() for seed in range(3))
    put(store, [Row(comment, thread=thread, parent=parent)])
    assert view(url) == [(thread, parent, 1, comment, 0, 0)]


@pytest.mark.parametrize("since", [None, *map(mark, (1, 3)), *(mark(2)._replace(**each) for each in ONE_OFF)])
def test_a_write_from_another_mark_changes_nothing(store, url, since):
    put(store, [Row("a")])
    put(store, [Row("a", up=1)])
    with pytest.raises(MarkMoved):
        store.write(0, 1, since, Mark("state", 9), PAIRWISE, rows_of([Row("b")], cleared=["t"]))
    assert (store.mark(0), view(url)) == (mark(2), [("t", None, 1, "a", 1, 0)])


def test_of_writers_that_race_from_one_mark_exactly_one_wins(store, url):
    def write(number):
        rival = Database(url)
        try:
            rival.write(0, 1, since, Mark("state", number), PAIRWISE, rows_of([Row("a", up=number)]))
            return [number]
        except MarkMoved:
            return []
        finally:
            rival.close()

    for first in (10, 20):
        since = store.mark(0)
        with ThreadPoolExecutor(4) as threads:
            (winner,) = (n for won in threads.map(write, range(first, first + 4)) for n in won)
        assert (store.mark(0).checkpoint, view(url)[0][4]) == (winner, winner)


def test_a_rebuild_removes_its_own_threads_whatever_partition_they_name_and_no_others(store, url):
    old, hidden, new, other = "t", "u", "d", "a"
    assert homes_of([each.encode() for each in (old, hidden, new, other)], 2) == [1, 1, 1, 0]
    put(store, [Row("a", thread=old), Row("b", thread=hidden, tier=REMOVED), Row("a", thread=other)])
    put(store, [Row("a", thread=new)], partition=1, partitions=2)
    put(store, [], replaced=(b"b", None), partitions=2)
    for table in ("comments", "groups"):
        assert sql(url, f"select thread, partition from betarank_{table} order by 1") == [
            (other, 0),
            (new, 1),
        ]


def test_after_a_move_no_earlier_owner_can_write(store):
    for partition in range(3):
        put(store, [], partition=partition, partitions=3)
    store.outdate_marks(100, partitions=2)
    for partition in range(3):
        with pytest.raises(MarkMoved):
            store.write(partition, 3, mark(1), mark(2), Method(), rows_of([Row("a")]))
    assert [store.mark(partition) for partition in (1, 2)] == [mark(1)._replace(newest=100), None]


def test_a_range_is_replaced_from_its_start_to_before_its_end_in_the_order_of_bytes(store, url):
    put(store, [Row("a", thread=thread) for thread in ["B", "a", "a ", "b", "é", "\uffff", "😀"]])
    put(store, [Row("new", thread="b")], replaced=(b"a", "\uffff".encode()))
    put(store, [], replaced=("😀".encode(), None))
    assert [(row[0], row[3]) for row in view(url)] == [("B", "a"), ("b", "new"), ("\uffff", "a")]
    assert sql(url, "select thread from betarank_groups order by 1") == [("B",), ("b",), ("\uffff",)]


def test_a_write_that_fails_late_leaves_nothing_and_can_be_retried(store, url):
    put(store, [Row("a")])
    sql(url, "alter table betarank_groups rename to aside")
    with pytest.raises(Unavailable, match="betarank_groups"):
        put(store, [Row("a", up=1)])
    assert (store.mark(0).checkpoint, view(url)[0][4]) == (1, 0)
    sql(url, "alter table aside rename to betarank_groups")
    put(store, [Row("a", up=1)])
    assert (store.mark(0).checkpoint, view(url)[0][4]) == (2, 1)


def test_a_snapshot_does_not_see_later_writes(store, reader):
    put(store, [Row("a")])
    with reader.snapshot() as snapshot:
        mark = snapshot.mark(0)
        put(store, [Row("a", up=1), Row("b")])
        assert (mark.checkpoint, streamed(snapshot)) == (1, ([("t", "", "a", 0, 0)], [("t", "", 1)]))


def test_a_partition_is_read_some_rows_at_a_time(store, reader, monkeypatch):
    monkeypatch.setattr(queries, "_STREAMED_ROWS", 100)
    put(store, [Row("c", thread=f"t{n}") for n in range(10_000)])
    with reader.snapshot() as snapshot, snapshot.partition(0) as streams:
        tracemalloc.start()
        try:
            assert [sum(1 for _ in stream) for stream in streams] == [10_000, 10_000]
            assert tracemalloc.get_traced_memory()[1] < 500_000
        finally:
            tracemalloc.stop()


def test_a_filter_on_the_view_reaches_the_index(store, url):
    put(store, [Row(f"c{n}", thread=f"t{n % 500}") for n in range(5000)])
    sql(url, "analyze")
    query = "from betarank_rankings where thread = 't7'"
    if url.startswith("sqlite"):
        assert "betarank_comments_order (thread=?)" in str(sql(url, f"explain query plan select * {query}"))
    else:
        assert re.search(r"Index Cond: \(+thread = 't7'", str(sql(url, f"explain select * {query}")))
        assert "Window" not in str(sql(url, f"explain select comment, up {query}"))
