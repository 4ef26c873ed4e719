"""One partition's work with no broker: JSON goes in, and a real local store takes the changelog.

`python -m benchmarks.partition LOAD VOTES` prints where the CPU time goes, for a load of the race or for
`steady`. A checkpoint ends when it is full, or after `--every` votes.
"""

import argparse
import gc
import time
from collections import Counter

import numpy as np

from benchmarks.race import loads
from betarank.columns.texts import Texts
from betarank.disk.folder import temporary_store
from betarank.disk.local_store import Bookmark
from betarank.events.decode import decode
from betarank.kafka.records import STEP_RECORDS
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.cache import Limit
from betarank.state.changelog import scan_all
from betarank.state.partition import CHECKPOINT_BYTES_MAX, PartitionState
from betarank.state.walks import next_threads
from betarank.stream.memory import Memory
from betarank.stream.status import Status


class Partition:
    """It has the memory of a worker with default settings and no other partition."""

    def __init__(self):
        self.store, self.memory = temporary_store(), Memory(Settings().memory, Status())
        self.state = PartitionState(self.store, Method(), limit=Limit(self.memory.cache_bytes))
        self.written = Counter()
        """Bytes of keys and values, for each topic."""

    def checkpoint(self, values=()):
        if values:
            batch, rejects = decode(Texts.of_bytes(values))
            assert not rejects + self.state.apply(batch)
        changes = self.state.take_changes()
        self.store.write(changes.changelog, Bookmark(0, 0))
        self.written.update(changelog=bytes_of(changes.changelog), rankings=bytes_of(changes.rankings))

    def unsent_rows(self):
        """The rows of each SQL transaction, until SQL would lack nothing."""
        while self.state.unsent:
            yield self.state.unsent.take(self.memory.sql_rows)

    def compacted(self):
        """What compaction leaves of the changelog, some records at a time."""
        return scan_all(self.store, b"")

    def close(self):
        self.store.close()


def bytes_of(records):
    return sum(len(record[0]) + len(record[1] or b"") for record in records)


def all_in_memory(store):
    """A new cache that holds every stored thread."""
    cache, start = PartitionState(store, Method()).cache, b""
    while start is not None:
        ids, start = next_threads(cache.changelog, start)
        while ids:
            ids = ids[len(cache.hold(ids)) :]
    return cache


def steady_votes(count, seed):
    """Votes by new voters on 50 threads of 300 comments."""
    rows = np.random.default_rng(seed).integers([50, 300, 10**9], size=(count, 3)).tolist()
    return [b'{"thread":"t%d","comment":"c%d","vote":1,"voter":"u%d"}' % tuple(row) for row in rows]


def measure(partition, chunks, every):
    """CPU seconds for each stage, and counts of checkpoints and of changes of a thread."""
    state, seconds, counts = partition.state, Counter(), Counter()

    def timed(stage, function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[stage] += time.process_time() - start
        return result

    def checkpoint():
        counts.update(checkpoints=1, changes=state.dirty_threads)
        changes = timed("take_changes", state.take_changes)
        timed("store", partition.store.write, changes.changelog, Bookmark(0, 0))
        timed("unsent", list, partition.unsent_rows())

    waiting, step = 0, min(every, STEP_RECORDS)
    for values in chunks:
        for start in range(0, len(values), step):
            batch, _ = timed("decode", decode, Texts.of_bytes(values[start : start + step]))
            timed("apply", state.apply, batch, None, timed("apply", state.find, batch))
            waiting += len(batch.kind)
            if waiting >= every or state.pending_bytes >= CHECKPOINT_BYTES_MAX:
                checkpoint()
                waiting = 0
    if waiting:
        checkpoint()
    return seconds, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("load", choices=["steady", *loads.FOR_ALL, *loads.FOR_BETARANK])
    parser.add_argument("votes", type=int)
    parser.add_argument("--every", type=int, default=250_000)
    options, partition = parser.parse_args(), Partition()
    # These load the kernels, and give the threads of `steady` their runs.
    measure(partition, [steady_votes(100_000, seed=0)], 25_000)
    partition.state.cache.drop()
    measure(partition, [steady_votes(1_000, seed=0)], 1_000)
    if options.load == "steady":
        chunks = [steady_votes(options.votes, seed=1)]
    else:
        chunks = (values.to_pylist() for _, values in loads.make(options.load, options.votes, 1).chunks())
    gc.freeze()
    gc.set_threshold(50_000)  # As in a worker.
    seconds, counts = measure(partition, chunks, options.every)
    partition.close()
    total, stages = seconds.total(), ", ".join(f"{stage} {each:.2f}" for stage, each in seconds.items())
    each = ", ".join(f"{count:,} {name} at {total / count * 1e6:,.1f} µs" for name, count in counts.items())
    print(f"{total:.2f} s ({stages}): {each}")


if __name__ == "__main__":
    main()
