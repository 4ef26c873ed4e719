"""Feed one worker era after era of votes, to show that its memory stays flat as its history grows.

    python -m benchmarks.years --votes 200000000

Each era is the race's load `aged` on new threads, with some of its votes moved to the threads of all earlier
eras: late votes, and re-votes by those threads' voters. Prints one JSON line an era. Its rate includes the
sender's share of the machine, and memory is resident memory less mapped files. `disk_mb` is the growth of
the whole file system that holds the temporary folder, so it includes servers that the run has started.

At the end every comment in SQL is compared with an independent count. The exit status is 1 if one is wrong,
or if the worker passed its memory limit. That count keeps 13 bytes a vote in this process.
"""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.race import loads, setup
from benchmarks.race.lane import Lane
from benchmarks.race.track import Track
from betarank.settings import SETTINGS

# The share of re-votes among the votes that go to earlier eras, as among the late votes of `aged`.
OLD_REVOTE_SHARE = 0.1
# A thread's id is its era's number from 1 on, and then this many hexadecimal digits.
THREAD_DIGITS = 5
VOTE = np.dtype([("thread", "i4"), ("comment", "i4"), ("vote", "i1"), ("voter", "i4")])
# Bytes in a segment of the votes topic. Kafka frees only whole segments, of a gigabyte by default.
SEGMENT_BYTES = 2**26


class History:
    """Makes the eras, and keeps every vote under the era of its thread, in the order of sending."""

    def __init__(self, seed, old_share):
        self._old_share = old_share
        self._rng, self._votes, self._comments = np.random.default_rng(seed), 0, 0
        self.eras = []

    def next_era(self, count):
        rng, load = self._rng, loads.make("aged", count, self._rng)
        votes = np.empty(count, VOTE)
        votes["thread"] = load.thread + ((len(self.eras) + 1) << 4 * THREAD_DIGITS)
        votes["comment"], votes["vote"], votes["voter"] = load.comment + self._comments, load.vote, load.voter
        moved = np.flatnonzero(rng.random(count) < (self._old_share if self.eras else 0))
        targets = rng.integers(max(1, len(self.eras)), size=len(moved))
        for number, era in enumerate(self.eras):
            rows = moved[targets == number]
            old = era[0][rng.integers(len(era[0]), size=len(rows))]  # So in proportion to a comment's votes.
            again = rng.random(len(rows)) < OLD_REVOTE_SHARE
            old["vote"][again] = rng.integers(-1, 2, again.sum())
            old["voter"][~again] = votes["voter"][rows[~again]]
            votes[rows] = old
            era.append(old)
        self.eras.append([np.delete(votes, moved)])
        self._votes, self._comments = self._votes + count, self._comments + len(load.parents)
        return self._load(votes, loads.FIRST_VERSION + self._votes - count)

    def tallies(self, number):
        """Of the threads of one era, counted from 0."""
        return self._load(np.concatenate(self.eras[number])).tallies()

    def _load(self, votes, first_version=0):
        parents = np.broadcast_to(loads.TOP_LEVEL, self._comments)
        return loads.Load(*(votes[name] for name in VOTE.names), parents, first_version=first_version)


def feed(lane, load):
    """Send an era, wait until SQL shows its end, and return its figures."""
    lane.peak_bytes, start, cpu = 0, time.time(), lane.cpu_seconds()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(lane.track.send_load, load)
        lane.wait(sending.done)  # It watches the memory meanwhile.
    end = lane.wait(lane.shows(sending.result()))
    [(database_bytes,)] = lane.query("select pg_database_size(current_database())")
    return {
        "votes_per_s": round(len(load.vote) / (end - start)),
        "votes_per_cpu_s": round(len(load.vote) / (lane.cpu_seconds() - cpu)),
        "peak_mb": lane.peak_bytes >> 20,
        "memory_mb": lane.memory_bytes() >> 20,
        "folder_mb": lane.folder_bytes() >> 20,
        "database_mb": database_bytes >> 20,
    }


def delete_votes(site):
    ends = [TopicPartition(site.topic("votes"), n, OFFSET_END) for n in range(site.partitions)]
    for deleted in site.admin.delete_records(ends).values():
        deleted.result()


def check(lane, history):
    """Counts the comments, and those that SQL lacks, has wrong or should not have."""
    comments = wrong = checked = 0
    for number in range(len(history.eras)):
        expected, threads = history.tallies(number), rf"t3\_{number + 1:x}{'_' * THREAD_DIGITS}"
        rows = lane.query(
            f"select thread, comment, up, down from betarank_rankings where thread like '{threads}'"
        )
        found = {(thread, comment): (up, down) for thread, comment, up, down in rows}
        wrong += sum(found.get(key) != expected.get(key) for key in found.keys() | expected.keys())
        comments, checked = comments + len(expected), checked + len(found)
    [(total,)] = lane.query("select count(*) from betarank_rankings where thread not like 'mark-%'")
    return {"comments": comments, "wrong": wrong + total - checked}


def run(lane, options):
    history, peak_bytes = History(options.seed, options.old_share), 0
    used = shutil.disk_usage(lane.folder).used
    lane.site.alter_topic("votes", {"segment.bytes": SEGMENT_BYTES})
    lane.launch()
    lane.wait(lane.shows(lane.track.mark()))
    for sent in range(0, options.votes, options.era):
        count = min(options.era, options.votes - sent)
        line = {"votes": sent + count} | feed(lane, history.next_era(count))
        line["disk_mb"] = shutil.disk_usage(lane.folder).used - used >> 20
        print(json.dumps(line), flush=True)
        peak_bytes = max(peak_bytes, lane.peak_bytes)
        delete_votes(lane.site)
    return check(lane, history), peak_bytes


def main():
    parser = setup.parser("python -m benchmarks.years", __doc__)
    parser.add_argument("--votes", type=int, default=200_000_000)
    parser.add_argument("--era", type=int, default=10_000_000, help="votes in an era")
    parser.add_argument("--old-share", type=float, default=0.025, help="of an era's votes, for earlier eras")
    parser.add_argument("--partitions", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    options, memory = parser.parse_args(), SETTINGS["memory"]
    with setup.servers_for(options):
        setup.warm_up("betarank", options, "aged")
        with Track(options, None) as track, Lane("betarank", track) as lane:
            result, peak = run(lane, options)
    limit = memory.metadata["form"].parse(options.memory) if options.memory else memory.default
    print(json.dumps(result | {"peak_mb": peak >> 20, "limit_mb": limit >> 20}))
    raise SystemExit(int(result["wrong"] > 0 or peak > limit))


if __name__ == "__main__":
    main()
