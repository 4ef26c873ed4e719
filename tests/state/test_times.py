"""Events take effect in the order sent, in whatever order the partitions' events arrive."""

import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from betarank.events.batch import Kind
from betarank.state.clock import TICKS_A_MILLISECOND, event_times
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver, as_batch, assert_no_stray_records, voter_records

DOORS, THREADS, COMMENTS, NOW = 3, 8, 8, 10**12


def sent_events(rng):
    """Each event with the partition that it enters by. A thread's own events share one."""
    for number in range(800):
        roll, voter, thread = rng.random(), f"u{rng.randrange(16)}", rng.randrange(THREADS)
        target = {"thread": f"t{thread}", "comment": f"c{rng.randrange(COMMENTS)}", "voter": voter}
        if roll < 0.03:
            mode = rng.choice(["retract", "anonymise"])
            yield rng.randrange(DOORS), {"type": "erase", "voter": voter, "mode": mode}
        elif roll < 0.045:
            yield thread % DOORS, {"type": "thread", "thread": f"t{thread}", "status": "closed"}
        elif roll > 0.9:  # Versions rise, give or take. A voter's events that have none share a door.
            event = {"type": "voter", "voter": voter, "status": rng.choice(["banned", "active"])}
            if voter in ("u0", "u1", "u2"):
                yield int(voter[1]), event | {"version": rng.choice([None, number]), "force": roll > 0.98}
            else:
                yield rng.randrange(DOORS), event | {"version": number + rng.randrange(100)}
        elif roll < 0.08:
            del target["voter"]
            yield thread % DOORS, target | rng.choice([{"vote": 0}, {"type": "comment"}])
        else:
            yield thread % DOORS, target | {"vote": rng.choice([1, 1, -1, 0])}


@pytest.mark.parametrize("seed", range(40))
def test_any_interleaving_of_partitions_ends_as_the_order_sent_does(seed):
    rng, clocks = random.Random(seed), [0] * DOORS
    driver, share = Driver(memory=rng.choice([1, math.inf])), rng.choice([1, 2**-14])
    sent = list(sent_events(rng))
    waiting = [
        [(millisecond, event) for millisecond, (door, event) in enumerate(sent, 1) if door == number]
        for number in range(DOORS)
    ]
    speeds = [rng.choice([1, 1, 30]) for _ in waiting]
    while any(waiting):
        [door], count = rng.choices(range(DOORS), speeds), rng.randrange(1, 20)
        taken, waiting[door] = waiting[door][:count], waiting[door][count:]
        if not taken:
            continue
        batch, timestamps = as_batch(event for _, event in taken), np.array([time for time, _ in taken])
        times, clocks[door] = event_times(timestamps, batch.kind, clocks[door], NOW)
        driver.state.apply(batch, times)
        if rng.random() < 0.3:
            earliest = min((rest[0][0] for rest in waiting if rest), default=NOW)
            driver.state.settle(earliest * TICKS_A_MILLISECOND - 1)
        driver.checkpoint(share)
        if rng.random() < 0.1:
            driver.restart()
    driver.state.settle(driver.state.head.last_to_settle)
    model = Model(event for _, event in sent)
    assert driver.settle() == model.groups()
    kept = sum(len(comment.votes) for thread in model.threads.values() for comment in thread.values())
    assert driver.state.head.voter_records == voter_records(driver) == kept
    assert_no_stray_records(driver)


@pytest.mark.parametrize("seed", range(20))
def test_events_with_no_version_end_as_the_order_sent_does_when_later_ones_arrive_first(seed):
    """As when producers move a thread to a partition that was added."""
    rng, driver = random.Random(seed), Driver()
    events = random_events(rng, 600, 3, 6, 4, ending=0, erasing=0, undoing=0.05)
    sent = [event | {"version": None, "force": None} for event in events]
    sent.append({"type": "thread", "thread": "t0", "status": "closed"})
    cuts = sorted(rng.sample(range(len(sent)), 5))
    for start, end in rng.sample(list(pairwise([0, *cuts, len(sent)])), 6):
        driver.state.apply(as_batch(sent[start:end]), np.arange(start, end) + 1)
        driver.checkpoint()
        driver.restart()
    driver.state.settle(len(sent))
    assert driver.settle() == Model(sent).groups()


def test_times_follow_the_offsets_whatever_the_timestamps_say():
    vote, erase = Kind.VOTE, Kind.ERASE
    kinds, timestamps = np.array([vote, erase, vote, vote, vote, vote]), np.array([5, 3, 1, 7, 99, -1])
    times, clock = event_times(timestamps, kinds, 0, 10)
    assert times.tolist() == [5120, 5120, 5121, 7168, 10240, 10240] and clock == 10240


def test_an_erasure_comes_after_other_partitions_events_of_its_millisecond():
    vote, erasure = (
        event_times(np.array([5]), np.array([kind]), 0, 10)[0] for kind in (Kind.VOTE, Kind.ERASE)
    )
    assert vote < erasure < 6 * TICKS_A_MILLISECOND


def test_each_dropped_vote_is_counted_by_its_reason():
    def vote(thread="t", comment="c", **fields):
        return {"thread": thread, "comment": comment, "vote": 1, **fields}

    events = [vote(voter="u", version=2), vote(voter="u", version=2), vote(voter="u", version=1)]
    events += [{"type": "erase", "voter": "e", "mode": "retract"}] * 2 + [vote(voter="e")] * 2
    events += [{"type": "comment", "thread": "t", "comment": "d", "status": "deleted"}, *[vote("t", "d")] * 3]
    events += [{"type": "thread", "thread": "x", "status": "deleted"}] * 2 + [vote("x")] * 4
    driver = Driver(events)
    reasons = {"stale-version": 1, "voter-erased": 2, "comment-deleted": 3, "thread-deleted": 4}
    assert (driver.checkpoint().drops, driver.checkpoint().drops) == (reasons, Counter())
