"""What `verify` makes of a state, real SQL and a list of rankings, with no broker."""

import random

import msgspec
import pytest

from betarank.admin import differences as comparing
from betarank.admin.last_rankings import OVERTAKEN
from betarank.events.ranking import Ranking
from betarank.order.methods import Method
from betarank.state import sweep
from betarank.state.cache import Cache, Limit
from betarank.state.changelog import Changelog
from betarank.store.database import Mark
from tests.integration.operating import upvotes
from tests.reference_threads import random_events
from tests.state.driver import Driver
from tests.store.rows import sql

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def write(driver, store, rows_max=10**6):
    head, unsent, since = driver.state.head, driver.state.unsent, store.mark(0)
    rows = unsent.take(rows_max)
    store.write(0, 1, since, Mark(head.identity, unsent.complete, head.checkpoint), Method(), rows)


def in_topic(driver):
    rankings = [msgspec.json.decode(value, type=Ranking) for value in driver.topic.values() if value]
    return {(ranking.thread, ranking.parent or ""): ranking for ranking in rankings}


def differences(driver, reader, topic=None, reached=None):
    """With so little memory that threads are loaded a few at a time."""
    cache = Cache(Changelog(driver.store, driver.state.head), Method(), Limit(2**14))
    records = sorted((in_topic(driver) if topic is None else topic).items())
    with reader.snapshot() as snapshot:
        reached = reached or snapshot.mark(0).checkpoint
        return list(comparing.differences(cache, records, snapshot, 0, reached))


def test_nothing_differs_however_far_sql_and_the_slow_work_have_got(store, reader, monkeypatch):
    monkeypatch.setattr(sweep, "STEP_THREADS", 3)
    monkeypatch.setattr(comparing, "_COMMENTS_AT_ONCE", 7)
    rng, driver, behind = random.Random(1), Driver(top=3), 0
    for step in range(40):
        if step == 20:
            driver.restart(top=2)
            driver.state.unsent.resume(store.mark(0).checkpoint)
        driver.apply(list(random_events(rng, 25, threads=4 + step // 3)))
        driver.checkpoint(tidy=rng.random() < 0.5)
        write(driver, store, rng.choice([1, 20, 1000]))
        assert differences(driver, reader) == []
        behind += any("SQL" in line for line in differences(driver, reader, reached=10**9))
    assert behind > 5


def test_a_busy_thread_has_its_other_comments_compared(store, reader, url):
    driver = Driver(upvotes(3) + upvotes(2, comment="b"))
    driver.checkpoint()
    write(driver, store)
    driver.apply(upvotes(5, comment="b") + upvotes(1, comment="c"))
    driver.checkpoint()
    assert differences(driver, reader) == []
    sql(url, "update betarank_comments set down = 1 where comment = 'a'")
    assert differences(driver, reader) == [
        "thread 't': SQL has 'a' (3,1) at position 1, where the changelog has 'a' (3,0)"
    ]


def test_what_has_moved_on_since_a_compacted_checkpoint_is_no_difference(store, reader):
    driver = Driver(upvotes(1))
    driver.checkpoint()
    write(driver, store)
    old = in_topic(driver)
    driver.apply(upvotes(1))
    driver.checkpoint()
    assert differences(driver, reader, dict.fromkeys(old, OVERTAKEN)) == []
    assert len(differences(driver, reader, old, reached=driver.state.head.checkpoint)) == 2


def test_a_deleted_thread_may_stay_in_the_topic_only_until_its_chore(store, reader):
    driver = Driver(upvotes(1))
    driver.checkpoint()
    old = in_topic(driver)
    driver.apply([{"type": "thread", "thread": "t", "status": "deleted"}])
    driver.checkpoint(tidy=False)
    write(driver, store)
    assert differences(driver, reader, old) == []
    driver.checkpoint()
    assert differences(driver, reader) == []
    assert differences(driver, reader, old) == [
        "thread 't': the rankings topic has 'a' (1,0) at position 1, where the changelog has nothing"
    ]
