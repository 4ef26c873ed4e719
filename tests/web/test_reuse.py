"""Answers that are kept, and requests that share a snapshot."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from betarank.order.methods import Method
from betarank.state.sql_rows import LISTED, REMOVED
from betarank.store import recent_writes
from betarank.store.database import Database
from betarank.web import answers
from betarank.web.answer_cache import Answer, AnswerCache
from betarank.web.dispatch import Dispatcher
from betarank.web.shapes import CommentQuery, RankingQuery
from tests.integration.site import eventually
from tests.store.rows import Row, put, sql
from tests.web.conftest import on_sqlite_only

THREADS = "a", "b", "t", "u"


@pytest.fixture
def built(monkeypatch):
    """The threads whose pages were built, and not reused."""
    threads, ranking = [], answers.ranking

    def noted(snapshot, query, budget):
        threads.append(query.thread)
        return ranking(snapshot, query, budget)

    monkeypatch.setattr(answers, "ranking", noted)
    return threads


def test_a_server_that_keeps_answers_agrees_with_one_that_keeps_none(store, reader, url, built):
    rng, methods = random.Random(1), [Method()]
    keeping, forgetting = (Dispatcher(reader.snapshot, lambda _: True, 2**30, size) for size in (2**20, 0))
    queries = [RankingQuery(thread=thread, **more) for thread in THREADS for more in ({}, {"parent": "0"})]
    queries += [RankingQuery(thread="t", method="net"), CommentQuery(thread="u", comment="0")]
    writers = [store]

    def change():
        thread, tier = rng.choice(THREADS), rng.choice([LISTED, LISTED, REMOVED])
        row = Row(
            str(rng.randrange(3)), rng.random(), thread, rng.choice(["", "0"]), rng.randrange(99), tier=tier
        )
        rows, options = rng.choice(
            [([row], {"totals": {}})] * 12
            + [([row], {}), ([], {"cleared": [thread]}), ([], {"replaced": (b"t", None)})]
            + [([], {"totals": {(thread, ""): 9}, "closed": [thread]})]
        )
        if rng.random() < 0.03:
            methods.append(Method(rng.choice(["pairwise", "wilson"])))
        if rng.random() < 0.03:
            writers.reverse()
        put(writers[0], rows, rng.randrange(2), 2, methods[-1], **options)

    def outcomes(dispatcher):
        return [each if isinstance(each, Answer) else each.status for each in dispatcher._answer_all(queries)]

    with closing(Database(url)) as other:
        other.open("site")
        writers.append(other)
        for _ in range(120):
            for _ in range(rng.choice([0, 1, 1, 1, 2, 3 * recent_writes.WRITES_MAX])):
                change()
            expected = outcomes(forgetting)
            asked = len(built)
            assert outcomes(keeping) == expected
            built[asked:] = ["kept"] * (len(queries) - 1 - len(built[asked:]))
    assert built.count("kept") > 200


def test_a_page_is_built_again_only_when_its_own_thread_changes_but_its_version_rises(api, store, built):
    put(store, [Row("c"), Row("c", thread="other")])
    for version in range(1, 20):
        assert api.get("/threads/t")["version"] == version
        put(store, [Row("c", thread="other", up=version)])
    put(store, [Row("c", up=5)])
    assert api.get("/threads/t")["comments"] == [{"comment": "c", "up": 5, "down": 0}]
    assert built == ["t", "t"]


def test_a_restored_backup_that_is_written_up_to_the_same_mark_is_noticed(api, store, url):
    put(store, [Row("c", up=1)])
    tables = "betarank_marks", "betarank_comments"
    sql(url, *(f"create table old_{table} as select * from {table}" for table in tables))
    put(store, [Row("c", up=2)])
    assert api.get("/threads/t")["comments"][0]["up"] == 2
    for table in tables:
        sql(url, f"delete from {table}", f"insert into {table} select * from old_{table}")
    assert api.get("/threads/t")["comments"][0]["up"] == 1
    for thread in ("other", "another"):
        put(store, [Row("c", thread=thread)])
        assert api.get("/threads/t")["comments"][0]["up"] == 1


@on_sqlite_only
def test_an_answer_from_a_snapshot_that_a_write_overtook_is_not_reused(store, reader):
    cache, heads = AnswerCache(2**20), []
    for _ in range(2):
        put(store, [Row("c")])
        with reader.snapshot() as snapshot:
            heads.append(snapshot.heads())
    earlier, later = map(cache.catch_up, heads)
    cache.put("key", earlier, "t", 0, Answer(b"old", ""))
    assert cache.get("key", later) is None
    assert cache.catch_up(heads[0]) is None


@on_sqlite_only
def test_a_full_cache_drops_what_was_used_longest_ago(store, reader):
    put(store, [Row("c")])
    cache, answer = AnswerCache(350_000), Answer(b"x" * 100_000, "")
    with reader.snapshot() as snapshot:
        moment = cache.catch_up(snapshot.heads())
    for key in "abcad":
        cache.put(key, moment, "t", 0, answer)
    assert [key for key in "abcd" if cache.get(key, moment)] == ["a", "c", "d"]


def test_a_large_write_leaves_the_mark_small(store, url):
    for size in (1, 800, 800, 5000):
        put(store, [Row("c", thread=str(number)) for number in range(size)])
        assert sql(url, "select length(recent_writes) from betarank_marks")[0][0] < 1850


def test_requests_that_wait_share_the_next_snapshot_and_each_gets_its_own_answer(api, store, monkeypatch):
    put(store, [Row(f"c{n}", -n, thread) for thread in THREADS for n in range(3)])
    batches, arrived, release = [], [], threading.Event()
    read_ahead, pool_for = answers.read_ahead, Dispatcher._pool_for

    def held(snapshot, queries):
        batches.append(len(queries))
        release.wait(30)
        read_ahead(snapshot, queries)

    monkeypatch.setattr(answers, "read_ahead", held)
    monkeypatch.setattr(Dispatcher, "_pool_for", lambda *given: arrived.append(1) or pool_for(*given))
    targets = ["t&limit=1", "a&limit=2", "b", "absent", "%ED%A0%80", "t%22", "t&parent=c0"]
    with ThreadPoolExecutor(8) as clients:
        first = clients.submit(api.get, "/threads/t", limit=1)
        eventually(lambda: bool(batches))
        put(store, [Row("new", 1)], totals={})
        later = [clients.submit(api.request, f"/ranking?thread={target}") for target in targets]
        eventually(lambda: len(arrived) == 1 + len(targets), 20)
        release.set()
    pages = [json.loads(each.result()[1]) for each in later]
    assert first.result()["comments"][0]["comment"] == "c0"
    assert [page.get("error") or [each["comment"] for each in page["comments"]] for page in pages] == [
        ["new"],
        ["c0", "c1"],
        ["c0", "c1", "c2"],
        *["not_found"] * 3,
        [],
    ]
    assert batches == [1, len(targets)]
