"""Any history of events, checkpoints, crashes and restored backups ends as the plain model does."""

import json
import random

import pytest

from betarank.state import sweep
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver


@pytest.mark.parametrize("seed", range(60))
def test_topic_and_sql_match_the_model_through_crashes(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(sweep, "STEP_ROWS", rng.choice([40, 2**20]))
    monkeypatch.setattr(sweep, "STEP_CHANGES", rng.choice([2, 2**13]))
    top, driver, model = rng.choice([2, 100]), Driver(), Model()
    driver.restart(top=top)
    backup = driver.back_up()
    for step in range(40):
        events = list(random_events(rng, rng.randrange(60), threads=3 + step // 2, voters=10 + step))
        if rng.random() < 0.15:  # A crash before the commit.
            too_late = list(driver.too_late)
            driver.apply(events)
            driver.threads.take_changes()
            driver.restart(top=top)
            driver.too_late = too_late
        driver.apply(events)
        for event in events:
            model.apply(event)
        driver.checkpoint(tidy=rng.random() < 0.7)
        if rng.random() < 0.5:
            driver.write_sql()
        if rng.random() < 0.1:
            backup = driver.back_up()
        if rng.random() < 0.05:
            driver.restore(backup)
        if rng.random() < 0.1:
            assert driver.settle() == model.groups()
    assert driver.settle() == model.groups()
    assert driver.too_late == model.too_late
    comments = [comment for thread in model.threads.values() for comment in thread.values()]
    kept = sum(len(comment.votes) for comment in comments if comment.fields["status"] != "deleted")
    assert driver.threads.state.votes.rows == kept


@pytest.mark.parametrize("seed", range(10))
def test_arrival_order_of_versioned_events_does_not_matter(seed):
    rng = random.Random(seed)
    events = [
        event | {"version": version}
        for version, event in enumerate(random_events(rng, 400, ending=0, erasing=0))
        if "voter" in event or event.get("type") == "comment"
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


def test_a_listing_is_what_a_checkpoint_would_publish():
    events = list(random_events(random.Random(1), 3000, threads=40))
    listing = Driver(events).threads.listing()
    columns = (*(texts.strings() for texts in listing[:3]), listing.up.tolist(), listing.down.tolist())
    expected = Model(events).groups()
    assert sorted(zip(*columns, strict=True)) == sorted(
        (thread, parent or "", *row) for (thread, parent), rows in expected.items() for row in rows
    )
