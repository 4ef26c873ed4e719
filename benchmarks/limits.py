"""Tries the limits of docs/limits.md under a cap on memory and time. Prints one JSON line a case.

Run: python -m benchmarks.limits [growth] [ties] [fairness]. Times are CPU time, except in `fairness`, which
runs a real worker on BETARANK_TEST_BROKERS or on a broker of its own.
"""

import argparse
import json
import multiprocessing
import os
import random
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from itertools import chain, count, islice, repeat
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.partition import Partition, all_in_memory
from betarank.columns.preload import preload
from betarank.columns.texts import Texts
from betarank.events.partitioner import partitions_of
from betarank.settings import Settings
from betarank.stream.allocator import tune_allocator
from betarank.stream.warm_up import warm_up
from tests import servers
from tests.integration.site import Site
from tests.order.crowds import CRAFTED, KNOT, band

# For each child process.
MEMORY_BYTES_MAX, SECONDS_MAX = 2**31, 600

CHECKPOINT_EVENTS = 20_000
NEAR_TIES = 100_000
# The pause between a probe thread's votes, and the longest that one may take to show.
PROBE_PAUSE_SECONDS, PROBE_SECONDS_MAX = 0.05, 60


def vote(thread, comment, voter=None):
    return {"thread": thread, "comment": comment, "vote": 1, "voter": voter}


def counts(thread, comment, tally):
    return {"type": "counts", "thread": thread, "comment": comment, "up": tally[0], "down": tally[1]}


# Groups that are costly for their size, to be sent many times over.
SMALL_CRAFTED = {"many knots": lambda: KNOT, "many groups at the limit": lambda: band(range(30, 131), 101)}


def near_ties(name):
    """In no order, which costs the most. Small groups are the replies to made-up comments."""
    if name in CRAFTED:
        events = [counts("t", comment, tally) for comment, tally in enumerate(CRAFTED[name](NEAR_TIES))]
        return random.Random(1).sample(events, len(events))
    tallies = SMALL_CRAFTED[name]()
    replies = [(i, f"p{i // len(tallies)}", tallies[i % len(tallies)]) for i in range(NEAR_TIES)]
    declared = [
        {"type": "comment", "thread": "t", "comment": i, "parent": parent} for i, parent, _ in replies
    ]
    return declared + [counts("t", i, tally) for i, _, tally in replies]


GROWING = {
    "votes": lambda size: (vote(i % 100, i % 9973 % 100, i // 10) for i in range(size)),
    "comments in one group": lambda size: (counts("t", i, (i % 997, i % 1009)) for i in range(size)),
    "threads": lambda size: (vote(i, "c") for i in range(size)),
    "voters on one comment": lambda size: (vote("t", "c", i) for i in range(size)),
    "depth of replies": lambda size: (
        {"type": "comment", "thread": "t", "comment": i + 1, "parent": i} for i in range(size)
    ),
    "erased voters": lambda size: chain(
        (vote(i % 100, i % 101, i) for i in range(size)),
        ({"type": "erase", "voter": i, "mode": "retract"} for i in range(size)),
    ),
}


def report(case, **figures):
    print(json.dumps({"case": case} | {name: round(value, 3) for name, value in figures.items()}), flush=True)


def held_bytes(process):
    """As --memory counts them: without mapped files."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def feed(partition, events):
    """Do a worker's part, from JSON to the store, rankings and SQL rows. Returns seconds and peak bytes."""
    events, seconds, peak = iter(events), 0, 0
    while (
        values := [json.dumps(e).encode() for e in islice(events, CHECKPOINT_EVENTS)]
    ) or partition.state.untidy:
        start = time.process_time()
        partition.checkpoint(values)
        deque(partition.unsent_rows(), maxlen=0)
        seconds, peak = seconds + time.process_time() - start, max(peak, held_bytes(psutil.Process()))
    return seconds, peak


def measure_growth(name, size):
    feed(Partition(), GROWING[name](2000))
    before = held_bytes(psutil.Process())
    seconds, peak = feed(Partition(), GROWING[name](size))
    return seconds, max(peak - before, 1) / 1e6


def measure_ties(name):
    """Seconds to rank the tallies, to load them again, for the slowest of some changes, and to change all."""
    events, partition = near_ties(name), Partition()
    feed(Partition(), events[-100:])
    load, peak = feed(partition, events)
    start = time.process_time()
    all_in_memory(partition.store)
    reopen, tallies = time.process_time() - start, events[-NEAR_TIES:]
    changes = [change for event in tallies[:: NEAR_TIES // 20] for change in (event | {"up": 0}, event)]
    one = max(feed(partition, [change])[0] for change in changes)
    every, _ = feed(partition, (event | {"up": event["down"], "down": event["up"]} for event in tallies))
    return {"load_s": load, "open_s": reopen, "one_change_s": one, "all_change_s": every, "mb": peak / 1e6}


def start_as_a_worker():
    tune_allocator(Settings().memory)
    preload([partial(warm_up, Settings())])


def capped(work, *arguments):
    """The result of some work, done in a new process that is ended if it passes a cap."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        child, deadline = psutil.Process(pool.apply(os.getpid)), time.monotonic() + SECONDS_MAX
        pool.apply(start_as_a_worker)
        result = pool.apply_async(work, arguments)
        while not result.ready():
            check_caps(child, deadline)
            result.wait(0.05)
        return result.get()


def check_caps(process, deadline):
    if held_bytes(process) > MEMORY_BYTES_MAX or time.monotonic() > deadline:
        raise SystemExit(f"A process took over {MEMORY_BYTES_MAX:,} bytes or {SECONDS_MAX} s")


def growth(size):
    for name in GROWING:
        (small_s, small_mb), (seconds, mb) = (capped(measure_growth, name, n) for n in (size // 10, size))
        report(name, size=size, seconds=seconds, mb=mb, time_ratio=seconds / small_s, mb_ratio=mb / small_mb)


def ties(_):
    for name in CRAFTED | SMALL_CRAFTED:
        report(f"{NEAR_TIES:,} near ties, {name}", **capped(measure_ties, name))


def fairness(size):
    """How long two probe threads wait for their votes to show while a third thread takes a load."""
    loads = {"no load": [], "one huge thread": GROWING["comments in one group"](size)}
    loads |= {name: near_ties(name) for name in CRAFTED | SMALL_CRAFTED}
    with ExitStack() as stack:
        brokers = os.environ.get("BETARANK_TEST_BROKERS")
        brokers = brokers or stack.enter_context(servers.kafka_cluster())[0].address
        prefix = stack.enter_context(servers.fresh_prefix(brokers))
        site = Site(brokers, prefix, Path(stack.enter_context(tempfile.TemporaryDirectory())), partitions=2)
        stack.callback(quietly, site.close)
        worker = psutil.Process(site.worker().pid)
        (same, heavy), (other, _) = threads_on(0), threads_on(1)
        pool, deadline = stack.enter_context(ThreadPoolExecutor()), time.monotonic() + SECONDS_MAX
        probes = [stack.enter_context(closing(Probe(site, *place))) for place in ((same, 0), (other, 1))]
        for name, events in loads.items():
            thread = {"thread": next(heavy)}
            sent = pool.submit(site.send, map(dict.__or__, events, repeat(thread)))
            last = pool.submit(probes[0].waits_until, sent)
            waits = [last, pool.submit(probes[1].waits_until, last)]
            while not waits[1].done():
                check_caps(worker, deadline)
                time.sleep(0.05)
            sent.result()
            report(name, same_partition_seconds=max(last.result()), other_seconds=max(waits[1].result()))


def threads_on(partition):
    """One thread id of a partition, and as many more as are wanted."""
    ids = (f"t{n}" for n in count() if partitions_of(Texts.of([f"t{n}"]), 2)[0] == partition)
    return next(ids), ids


def quietly(work):
    with redirect_stdout(None):
        work()


class Probe:
    """A thread that gets one vote at a time, each once the last has shown on the rankings topic."""

    def __init__(self, site, thread, partition):
        self.thread, self.votes, self.topic, self.producer = thread, 0, site.topic("votes"), site.producer()
        config = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        self.consumer = Consumer(site.client | config)
        self.consumer.assign([TopicPartition(site.topic("rankings"), partition, OFFSET_BEGINNING)])
        self.close = self.consumer.close
        self.wait()

    def waits_until(self, future):
        """The last vote is sent after the future is done."""
        waits = []
        while not future.done():
            waits.append(self.wait())
            time.sleep(PROBE_PAUSE_SECONDS)
        return [*waits, self.wait()]

    def wait(self):
        start, self.votes = time.monotonic(), self.votes + 1
        self.producer.produce(self.topic, json.dumps(vote(self.thread, "c")), self.thread)
        while time.monotonic() < start + PROBE_SECONDS_MAX:
            record = self.consumer.poll(0.1)
            if record and record.key() == self.thread.encode():
                assert json.loads(record.value())["comments"][0]["up"] == self.votes
                return time.monotonic() - start
        raise TimeoutError(f"A vote did not show in {PROBE_SECONDS_MAX} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, ties, fairness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--size", type=int, default=1_000_000, help="events in the larger runs")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.size)
