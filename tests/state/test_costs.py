"""What each kind of work reads, writes and holds. It must not grow with the rest of the history."""

import random

import numpy as np
import pytest

from betarank.order.methods import Method
from betarank.state import rankings, sweep
from betarank.state.changelog import MemoryStore
from betarank.state.entries import CHANGES_MAX
from betarank.state.manifests import OF_COMMENTS, OF_VOTERS
from tests.reference_threads import Model
from tests.state.driver import Driver, as_batch, assert_no_stray_records, manifests, stored_entries


def vote(thread, voter, comment=None, side=1):
    return {
        "thread": thread,
        "comment": voter % 20 if comment is None else comment,
        "voter": voter,
        "vote": side,
    }


@pytest.fixture
def reads(monkeypatch):
    """The records that the state gets from its store."""
    found, get = {}, MemoryStore.get

    def noted(store, keys):
        values = get(store, keys)
        found.update((key, value) for key, value in zip(keys, values, strict=True) if value)
        return values

    monkeypatch.setattr(MemoryStore, "get", noted)
    return found


@pytest.fixture(scope="module")
def history():
    """A thread with 60,000 voters in several runs, among 200 small ones."""
    driver = Driver([vote(f"small{n % 200}", n) for n in range(10_000)])
    for start in range(0, 60_000, 15_000):
        driver.apply([vote("big", n) for n in range(start, start + 15_000)])
        driver.checkpoint()
    driver.settle()
    return driver


@pytest.fixture
def driver(history, reads):
    """Just restarted, with SQL up to date."""
    driver = Driver(changelog=history.changelog.items())
    driver.restore(history.back_up())
    driver.topic = dict(history.topic)
    reads.clear()
    return driver


def test_a_late_vote_reads_a_small_part_of_its_threads_voters(driver, reads):
    driver.apply([vote("big", 10**6, 0), vote("big", 20, side=-1)])
    changes = driver.checkpoint()
    assert sum(map(len, reads.values())) < 50_000 < sum(map(len, driver.changelog.values())) / 40
    assert [key for key, _ in changes.changelog] == [b"thread/big", b"head"]
    assert driver.settle()["big", None][-1] == ("0", 3000, 1)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "thread", "thread": "small7", "status": "closed"},
        {"type": "thread", "thread": "small7", "status": "deleted"},
        {"type": "comment", "thread": "small7", "comment": "7", "status": "deleted"},
    ],
)
def test_closing_and_deleting_read_that_thread_alone(driver, reads, event):
    before = driver.state.head.voter_records
    driver.apply([event])
    driver.settle()
    assert all(b"small7" in key for key in reads)
    assert driver.state.head.voter_records == len(stored_entries(driver)) == before - 50


def test_dropping_the_cache_writes_nothing(driver):
    driver.apply([vote("big", 1)])
    driver.checkpoint()
    driver.state.cache.drop()
    assert [key for key, _ in driver.checkpoint().changelog] == [b"head"]


def test_an_erasure_goes_on_after_each_restart_and_rewrites_only_what_held_its_voter(driver, monkeypatch):
    monkeypatch.setattr(sweep, "STEP_ENTRIES", 3000)
    driver.apply([{"type": "erase", "voter": 3, "mode": "retract"}])
    written = [driver.checkpoint().changelog]
    while driver.state.untidy:
        driver.restart()
        written.append(driver.checkpoint().changelog)
    assert 6 < len(written) < 15
    assert sum(len(value or b"") for records in written for _, value in records) < 30_000
    groups = driver.settle()
    assert ("3", 2999, 0) in groups["big", None] and groups["small3", None] == [("3", 49, 0)]
    assert len(stored_entries(driver)) == 69_998


def test_reranking_keeps_to_the_memory_limit_and_goes_on_after_each_restart(driver, monkeypatch):
    monkeypatch.setattr(rankings, "REPUBLISHED_COMMENTS_MAX", 30)
    driver.memory, published = 20_000, []
    driver.restart(Method("net"), rerank=True)
    while driver.state.untidy:
        published += [key for key, _, _ in driver.checkpoint().rankings]
        assert driver.state.cache.nbytes < 20_000
        driver.restart(Method("net"))
    assert len(published) == len(set(published)) == 201
    driver.settle()


def test_memory_stays_within_its_limit_as_threads_come():
    driver, events = Driver(memory=100_000), [vote(f"t{n // 3}", n) for n in range(6000)]
    for start in range(0, len(events), 100):
        driver.apply(events[start : start + 100])
        assert driver.state.cache.nbytes + driver.state.unsent.nbytes < 140_000
        driver.checkpoint()
    assert len(driver.settle()) == 2000


def test_a_steady_trickle_leaves_few_runs_and_no_outdated_entries():
    rng, driver, model = random.Random(1), Driver(), Model()
    for _ in range(300):
        events = [
            vote("t", rng.randrange(30), f"c{rng.randrange(200)}", rng.choice([1, -1])) for _ in range(20)
        ]
        driver.apply(events)
        driver.checkpoint()
        for event in events:
            model.apply(event)
    assert driver.settle() == model.groups()
    stored = manifests(driver)
    assert len(stored.runs_of(OF_VOTERS)) < 10 and stored.runs_of(OF_COMMENTS)["count"].sum() <= 3 * 200
    assert len(stored_entries(driver)) < 1.5 * driver.state.head.voter_records
    assert_no_stray_records(driver)


def test_a_merge_that_outgrows_the_checkpoint_waits_for_a_larger_one():
    driver = Driver()
    for start in range(0, 2000, 500):
        driver.apply([vote("t", n, 0) for n in range(start, start + 500)])
        wants_more = driver.checkpoint(share=2**-12).wants_more
    assert wants_more and len(manifests(driver).runs) == 4
    driver.apply([vote("t", n, 0) for n in range(2000, 2100)])
    assert not driver.checkpoint().wants_more and len(manifests(driver).runs) == 1


def test_a_voter_who_keeps_changing_one_vote_makes_no_large_record():
    driver, count = Driver(), 50_001
    driver.state.apply(
        as_batch(vote("t", 1, side=(1, -1)[n % 2]) for n in range(count)), np.arange(1, count + 1)
    )
    assert driver.settle() == {("t", None): [("1", 1, 0)]}
    assert len(stored_entries(driver)) == CHANGES_MAX


def test_a_walk_reads_no_manifest_twice(driver, reads):
    driver.apply([{"type": "erase", "voter": "one who never voted", "mode": "retract"}])
    driver.settle()
    assert b"voters/big" in b"".join(reads)
    assert not [key for key in reads if key.startswith(b"thread/")]  # The scan has given them.


def test_a_ban_sweeps_a_small_store_once(monkeypatch):
    driver, swept, read = Driver([vote(f"t{n}", 1) for n in range(3)]), [], sweep.read_entries
    driver.settle()
    monkeypatch.setattr(sweep, "read_entries", lambda *given: swept.extend(given[1]) or read(*given))
    driver.apply([{"type": "voter", "voter": 1, "status": "banned"}])
    assert driver.settle() == {(f"t{n}", None): [("1", 0, 0)] for n in range(3)}
    assert swept == [b"t0", b"t1", b"t2"]


def test_the_rosters_counts_stay_right_though_only_its_changes_are_read():
    driver = Driver()
    for turn in range(1, 5):
        erasures = [{"type": "erase", "voter": n, "mode": "retract"} for n in range(100 * turn)]
        driver.apply(erasures)
        driver.checkpoint(tidy=False)
        driver.apply([{"type": "voter", "voter": f"{turn}-{n}", "status": "banned"} for n in range(70)])
        walk = driver.state.roster_walk
        assert (walk.unfinished, walk.unfinished_bans) == (170, 70)
        driver.settle()
        assert (walk.unfinished, driver.state.head.erasures) == (0, 100 * turn)
        assert driver.state.head.roster == 170 * turn
        if turn == 2:
            driver.restart()
