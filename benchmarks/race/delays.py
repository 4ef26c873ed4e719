"""The time from sending a vote until a read_committed consumer sees it in a ranking."""

import gc
import itertools
import json
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from typing import NamedTuple

import numpy as np

PROBES_PER_S = 100


class Probe(NamedTuple):
    """An upvote. It has been seen once a ranking gives its comment `up` upvotes."""

    thread: str
    comment: str
    voter: str | None
    up: int

    def record(self):
        voter = {"voter": self.voter} if self.voter else {}
        event = {"thread": self.thread, "comment": self.comment, "vote": 1} | voter
        return self.thread.encode(), json.dumps(event)


def delays(lane, flow, probes):
    """Send the probes among a steady flow of records. Returns their milliseconds, and the cores in use."""
    sent, stop = [], Event()
    gc.freeze()  # A collection that walks a large load's tallies would count as the runner's delay.
    with (
        lane.reader(lane.site.topic("rankings")) as consumer,
        ThreadPoolExecutor(1) as pool,
        ExitStack() as held,
    ):
        for partition in (partitions := consumer.assignment()):
            partition.offset = consumer.get_watermark_offsets(partition)[1]
        consumer.assign(partitions)
        held.callback(stop.set)
        seen = pool.submit(_watch, consumer, probes, stop)
        start, cpu = time.time(), lane.cpu_seconds()
        for tick, probe in enumerate(probes, 1):
            lane.track.send(itertools.islice(flow, lane.options.rate // PROBES_PER_S))
            sent.append(time.time())
            lane.track.send([probe.record()])
            time.sleep(max(0, start + tick / PROBES_PER_S - time.time()))
        cores = (lane.cpu_seconds() - cpu) / (time.time() - start)
        lane.wait(seen.done)
    return 1000 * (seen.result() - sent), cores


def percentiles(milliseconds, name=""):
    return {f"{name}p{p}_ms": round(np.percentile(milliseconds, p), 1) for p in (50, 99)}


def _watch(consumer, probes, stop):
    """The time at which each probe was seen."""
    unseen, seen = defaultdict(deque), {}
    for probe in probes:
        unseen[probe.thread.encode()].append(probe)
    while len(seen) < len(probes) and not stop.is_set():
        record = consumer.poll(0.1)
        if record is not None and not record.error() and (waiting := unseen.get(record.key())):
            now = time.time()
            ups = {row["comment"]: row["up"] for row in json.loads(record.value())["comments"]}
            while waiting and ups[waiting[0].comment] >= waiting[0].up:
                seen[waiting.popleft()] = now
    return np.array([seen[probe] for probe in probes])
