"""SQL after a crash, a restored backup or lost marks: what is written, and what readers see meanwhile."""

import threading

import pytest

from betarank.order.methods import Method
from betarank.state import sweep
from betarank.stream import copier
from tests.integration.operating import upvotes
from tests.integration.site import eventually
from tests.reference_threads import Model
from tests.state.driver import Driver
from tests.store.copying import Copying, groups
from tests.store.rows import Row, put, sql

THREADS, COMMENTS = [f"t{n:02}" for n in range(12)], ["a", "b", "c", "d"]
TABLES = "betarank_comments", "betarank_groups", "betarank_marks"
# Two threads, each with its comments and its total.
ROWS_MAX = 10


@pytest.fixture(autouse=True)
def _short_steps(monkeypatch):
    monkeypatch.setattr(sweep, "STEP_THREADS", 5)
    monkeypatch.setattr(copier, "REST_SECONDS", 0.01)
    monkeypatch.setattr(copier, "LOOK_SECONDS", 0.05)


def votes(threads=THREADS, comments=COMMENTS):
    return [vote for thread in threads for comment in comments for vote in upvotes(1, thread, comment)]


def filled(url):
    """A state whose every comment has one vote, and is in SQL."""
    with Copying(url) as copying:
        copying.commit(votes())
        copying.catch_up()
    return copying.driver


def successor(driver, *checkpoints, **restart):
    """The state as its next owner finds it, after checkpoints that SQL never heard of."""
    driver = Driver(changelog=list(driver.changelog.items()))
    for events in checkpoints:
        driver.apply(events)
        driver.checkpoint()
    driver.restart(**restart)
    return driver


def tallies(url):
    """For each thread, its comments' upvotes in the order of their ids."""
    return {thread: [up for _, up, _ in sorted(rows)] for (thread, _), rows in groups(url).items()}


def test_after_a_crash_sql_gets_only_the_rows_that_it_lacks(url):
    deletion = {"type": "thread", "thread": "t04", "status": "deleted"}
    lost = votes(["t01", "t10"], ["c"]), [*votes(["t01"], ["c", "new"]), deletion]
    with Copying(url, successor(filled(url), *lost)) as copying:
        copying.catch_up()
    assert sum(copying.written) == 3
    assert groups(url) == Model([*votes(), *lost[0], *lost[1]]).groups()


def test_a_restored_backup_gets_only_the_rows_that_it_lacks(url):
    later = votes(["t02", "t11"], ["b"])
    with Copying(url) as copying:
        copying.commit(votes())
        copying.catch_up()
        sql(url, *(f"create table old_{table} as select * from {table}" for table in TABLES))
        copying.commit(later)
        copying.catch_up()
        copying.written.clear()
        restore = [
            step for t in TABLES for step in (f"delete from {t}", f"insert into {t} select * from old_{t}")
        ]
        sql(url, "begin", *restore, "commit")
        eventually(lambda: groups(url) == Model(votes() + later).groups())
        copying.catch_up()
    assert sum(copying.written) == 2


@pytest.mark.parametrize("cause", ["crash", "lost marks", "other method"])
def test_writes_are_bounded_and_readers_see_no_gap_and_no_half_thread(url, cause):
    """Each checkpoint gives a thread's comments one vote each, so in a whole thread they are all level."""
    restart = {"method": Method("wilson"), "rerank": True} if cause == "other method" else {}
    driver, seen = successor(filled(url), votes(), votes(), **restart), []
    if cause == "lost marks":
        sql(url, "delete from betarank_marks")

    def look_and_vote():
        seen.append(tallies(url))
        if len(seen) <= 2:  # On a thread that the walk has passed, and on one that it has not.
            copying.commit(votes(["t00", "t11"], COMMENTS[:2]) + votes(["t00", "t11"], COMMENTS[2:]))

    copying = Copying(url, driver, ROWS_MAX, look_and_vote)
    with copying:
        copying.catch_up()
    assert len(seen) > 6 and max(copying.written) <= ROWS_MAX
    for each in seen:
        assert sorted(each) == THREADS
        assert all(ups == ups[:1] * len(COMMENTS) for ups in each.values())
    assert seen[-1] == {thread: [5 if thread in ("t00", "t11") else 3] * len(COMMENTS) for thread in THREADS}
    assert any(each["t11"][0] > each["t09"][0] == 1 for each in seen)  # A busy thread doesn't wait its turn.


def test_a_thread_ahead_of_the_walk_gets_all_that_it_lacks_with_its_next_vote(url):
    driver, seen = successor(filled(url), votes()), []

    def look_and_vote():
        seen.append(tallies(url)["t11"])
        if len(seen) == 1:
            copying.commit(upvotes(1, "t11", "a"))

    copying = Copying(url, driver, ROWS_MAX, look_and_vote)
    with copying:
        copying.catch_up()
    assert seen == [[1, 1, 1, 1]] + [[3, 2, 2, 2]] * (len(seen) - 1)


def test_a_rebuild_removes_stray_rows_whatever_partition_they_name(store, url):
    driver, places = filled(url), ["a", "t02x", "t04x", "z"]
    put(store, [Row("a", thread=thread) for thread in places] + [Row("x", thread="t03", parent="a")])
    sql(url, "update betarank_comments set partition = 1 where thread = 't02x'")
    sql(url, "delete from betarank_marks where partition = 0")
    with Copying(url, successor(driver), ROWS_MAX) as copying:
        copying.catch_up()
    expected = Model(votes()).groups()
    assert groups(url) == expected
    assert set(sql(url, "select thread, nullif(parent, '') from betarank_groups")) == set(expected)


def test_a_zombie_cannot_write_in_the_middle_of_a_catch_up(url):
    """The mark's checkpoint is still the one that the zombie's write starts from."""
    stalled, woken, seen = threading.Event(), threading.Event(), []

    def stalled_write(*arguments):
        stalled.set()
        woken.wait(60)
        write(*arguments)

    def wake_the_zombie():
        if not woken.is_set():
            seen.append((owner.database.mark(0), groups(url)))
            woken.set()
            eventually(lambda: zombie.owner_woken.is_set() and zombie.committed.sql_checkpoint)
            seen.append((owner.database.mark(0), groups(url)))

    with Copying(url) as zombie:
        zombie.commit(votes())
        zombie.catch_up()
        before, write, zombie.database.write = zombie.database.mark(0), zombie.database.write, stalled_write
        zombie.commit(votes())
        assert stalled.wait(60)
        owner = Copying(url, successor(zombie.driver, votes()), ROWS_MAX, wake_the_zombie)
        with owner:
            owner.catch_up()
    assert seen[0] == seen[1] and seen[0][0].checkpoint == before.checkpoint
    assert groups(url) == Model(votes() * 3).groups()


def test_threads_that_are_too_many_to_remember_are_found_by_one_walk():
    driver = Driver(votes(), memory=2**13)
    driver.settle()
    for threads in (THREADS[:9], THREADS[3:]):
        driver.apply(votes(threads, ["a"]))
        driver.checkpoint()
    written = []
    while driver.state.unsent:
        rows = driver.write_sql().comments
        written += zip(rows.thread.strings(), rows.comment.strings(), strict=True)
    assert set(written) == {(thread, "a") for thread in THREADS}
    assert len(written) < 1.5 * len(THREADS)  # Only the few that are still remembered come twice.


def test_the_age_of_what_sql_lacks_moves_on_though_no_write_takes_everything(tmp_path):
    ages = []

    def vote_on_other_threads():
        ages.append(copying.status.unstored_since)
        if len(ages) < 12:
            copying.commit(votes([f"u{len(ages)}", f"v{len(ages)}"]))

    with Copying(f"sqlite:///{tmp_path}/a.sqlite", rows_max=ROWS_MAX) as copying:
        copying.after_write = vote_on_other_threads
        copying.commit(votes(THREADS[:4]))
        copying.catch_up()
    assert len(set(ages[:12])) > 3
