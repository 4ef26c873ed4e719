"""Threads keep their voters, erasures and bans through moves to other partitions, cut short at any step."""

import copy
import random
from itertools import islice

import numpy as np
import pytest

from betarank.events.partitioner import homes_of
from betarank.state.audit import audit
from betarank.state.changelog import MemoryStore, read_head
from betarank.state.head import Move
from betarank.state.moving import Family, empty_head
from betarank.state.record_keys import HEAD
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver, as_batch, assert_no_stray_records, voter_records


def steps(sources, source_stores, heads, in_place):
    for family in Family.all(sources, heads, in_place=in_place):
        for source in family.sources if family.lacking_roster else ():
            yield from family.thread_steps(source, MemoryStore(source_stores[source].records.items()), int)
        yield from family.roster_steps()
        family.finish(checkpoint=max(head.checkpoint for head in sources) + 1, republish=True)
    yield {number: [(HEAD, head.dump())] for number, head in enumerate(heads)}


def move(old_stores, count, in_place, rng):
    """Returns the new partitions' stores. A move in place is cut short again and again."""
    sources, stores = list(map(read_head, old_stores)), copy.deepcopy(old_stores) if in_place else []
    for store in stores:
        head = read_head(store)
        head.moving = Move(count)
        store.write([(HEAD, head.dump())])
    stores += [
        MemoryStore([(HEAD, empty_head(sources, n, Move(count)).dump())]) for n in range(len(stores), count)
    ]
    while (heads := list(map(read_head, stores)))[0].moving:
        arguments = (heads[: len(sources)], stores) if in_place else (sources, old_stores)
        for step in islice(steps(*arguments, heads, in_place), rng.randrange(40) if in_place else None):
            for number, records in step.items():
                stores[number].write(records)
                audit(stores[number], runs=True)
    return stores


@pytest.mark.parametrize("seed", range(16))
def test_the_partitions_together_match_the_model(seed):
    """Each partition begins with a key of its own, as in release 0.1.0."""
    rng, model, time = random.Random(seed), Model(), 1
    drivers = [Driver() for _ in range(rng.randrange(1, 5))]
    for turn in range(4):
        events = list(
            random_events(rng, 900, 10 + 3 * turn, 20, 30, ending=0.002, erasing=0.004, undoing=0.03)
        )
        homes = homes_of([event.get("thread", "").encode() for event in events], len(drivers))
        for number, driver in enumerate(drivers):
            own = [at for at, home in enumerate(homes) if home == number or "thread" not in events[at]]
            driver.state.apply(as_batch(events[at] for at in own), time + np.array(own, np.int64))
            if rng.random() < 0.6:
                driver.state.settle(time + rng.randrange(len(events)))
            for _ in range(rng.randrange(1, 6)):  # Its walks and chores are left at any point.
                driver.checkpoint(2**-11)
        time += len(events)
        for event in events:
            model.apply(event)
        in_place = rng.random() < 0.6
        count = len(drivers) + rng.randrange(1, 4) if in_place else rng.randrange(1, 7)
        stores = move([driver.store for driver in drivers], count, in_place, rng)
        drivers = [Driver(changelog=store.records.items()) for store in stores]

    groups = {}
    for number, driver in enumerate(drivers):
        driver.state.settle(time)
        groups |= (own := driver.settle())
        assert set(homes_of([thread.encode() for thread, _ in own], len(drivers))) <= {number}
        assert driver.state.head.voter_records == voter_records(driver)
        assert_no_stray_records(driver)
    assert groups == model.groups()
    comments = [comment for thread in model.threads.values() for comment in thread.values()]
    kept = sum(len(comment.votes) for comment in comments if comment.fields["status"] != "deleted")
    assert sum(map(voter_records, drivers)) == kept


def test_doubling_gives_no_partition_a_second_key():
    stores = [driver.store for driver in (Driver(), Driver(), Driver()) if driver.checkpoint()]
    heads = map(read_head, move(stores, 6, True, random.Random(1)))
    assert [head.keys for head in heads] == [read_head(store).keys for store in stores] * 2
