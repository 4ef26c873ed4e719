"""Any history of events, checkpoints, crashes and restored backups ends as the plain model does."""

import json
import math
import random

import pytest

from betarank.state.partition import PartitionState
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver, as_batch, assert_no_stray_records, voter_records


def sql_by_thread(driver):
    threads = {}
    for table in (driver.comments, {key: total for key, total in driver.totals.items() if total != (0, 0)}):
        for (thread, name), row in table.items():
            threads.setdefault(thread, set()).add((name, row))
    return threads


@pytest.mark.parametrize("seed", range(60))
def test_topic_and_sql_match_the_model_through_crashes_and_evictions(seed):
    rng = random.Random(seed)
    top, memory = rng.choice([2, 100]), rng.choice([1, 20_000, math.inf])
    driver, model = Driver(top=top, memory=memory), Model()
    backup, share = driver.back_up(), rng.choice([1, 2**-11, 2**-14])
    comments, voters = rng.choice([(12, 10), (12, 10), (60, 200)])
    for step in range(30):
        threads = 3 + step // 2
        count = rng.randrange(comments * 5)
        events = list(random_events(rng, count, threads, comments, voters + step, undoing=0.06))
        if rng.random() < 0.15:  # A crash before the commit.
            too_late = list(driver.too_late)
            driver.apply(events)
            driver.state.take_changes(share)
            driver.restart(top=top)
            driver.too_late = too_late
        driver.apply(events)
        for event in events:
            model.apply(event)
        driver.checkpoint(rng.choice([share, 1]), tidy=rng.random() < 0.7)
        if rng.random() < 0.5:
            driver.write_sql(rng.choice([5, 10**9]))
        if rng.random() < 0.1:
            backup = driver.back_up()
        if rng.random() < 0.05:
            driver.restore(backup)
        if rng.random() < 0.1:
            assert driver.settle(share) == model.groups()
    assert driver.settle() == model.groups()
    assert driver.too_late == model.too_late
    closed = {thread for thread, status in model.ended.items() if status == "closed"} - model.hidden
    assert {group for group, (_, is_closed) in driver.totals.items() if is_closed} == {
        (t, "") for t in closed
    }
    comments = [comment for thread in model.threads.values() for comment in thread.values()]
    kept = sum(len(comment.votes) for comment in comments if comment.fields["status"] != "deleted")
    assert driver.state.head.voter_records == voter_records(driver) == kept
    assert_no_stray_records(driver)


@pytest.mark.parametrize("seed", range(10))
def test_sql_never_shows_half_a_checkpoint_of_a_thread(seed):
    rng = random.Random(seed)
    driver, prompt = Driver(memory=rng.choice([5000, math.inf])), Driver()
    backup, shown = driver.back_up(), []
    for _ in range(60):
        events = list(random_events(rng, 20, threads=12, ending=0, erasing=0))
        for each in (driver, prompt):
            each.apply(events)
        prompt.settle()
        shown.append(sql_by_thread(prompt))
        driver.checkpoint()
        if rng.random() < 0.1:
            driver.restart()
        if rng.random() < 0.1:
            backup = driver.back_up() if rng.random() < 0.7 else driver.restore(backup) or backup
        rows = driver.write_sql(rows_max=10)
        assert len(rows.comments.up) <= 10 or len(set(rows.comments.thread.strings())) == 1
        for thread, rows in sql_by_thread(driver).items():
            assert any(rows == earlier.get(thread) for earlier in shown)


@pytest.mark.parametrize("seed", range(10))
def test_arrival_order_of_versioned_events_does_not_matter(seed):
    rng = random.Random(seed)
    events = [
        event | {"version": version, "force": None}
        for version, event in enumerate(random_events(rng, 400, ending=0, erasing=0, undoing=0.1))
        if "voter" in event or event.get("type") in ("comment", "thread")
    ]
    assert Driver(rng.sample(events, len(events))).settle() == Model(events).groups()


@pytest.mark.parametrize("seed", range(10))
def test_a_record_is_published_only_when_its_content_changes(seed):
    rng, driver = random.Random(seed), Driver(top=3)
    for _ in range(60):
        before = dict(driver.topic)
        driver.apply(list(random_events(rng, 10, threads=2, ending=0)))
        for key, value, _ in driver.checkpoint().rankings:
            old, new = (text and json.loads(text) | {"version": 0} for text in (before.get(key), value))
            assert old != new
            before[key] = value
        driver.state.cache.drop()


@pytest.mark.parametrize("erasing", [0, 0.01])
@pytest.mark.parametrize("run_entries", [2**14 + 100, 2**19])
def test_a_listing_is_what_a_checkpoint_would_publish(erasing, run_entries, monkeypatch):
    monkeypatch.setattr("betarank.state.partition.RUN_ENTRIES_MAX", run_entries)
    events, state = (
        list(random_events(random.Random(1), 3000, 40, erasing=erasing, undoing=3 * erasing)),
        PartitionState.unranked(),
    )
    for start in range(0, len(events), 100):
        state.apply(as_batch(events[start : start + 100]))
    listing = state.listing()
    columns = (*(texts.strings() for texts in listing[:3]), *(side.tolist() for side in listing.places[1:3]))
    expected = Model(events).groups()
    assert sorted(zip(*columns, strict=True)) == sorted(
        (thread, parent or "", *row) for (thread, parent), rows in expected.items() for row in rows
    )
