"""Time a backup, a resize and a restore against counting the same votes, and check that every tally survives.

    python -m benchmarks.moves --votes 40000000 --seed 41 42 43

It counts the race's load `aged`, backs it up, resizes it from 4 partitions to 6, deletes the changelog,
restores the backup to 8 and adds partitions. Then it sends the first votes again, which must change nothing.
With `--begin-on e832a12`, that commit does the counting, and the upgrade is timed too.

Prints one JSON line a seed, with each step's seconds and its peak of resident memory less mapped files.
"""

import json
import time
from contextlib import suppress
from itertools import islice

import psutil

from benchmarks.race import bulk, loads, measures, runners, setup
from benchmarks.race.lane import Lane
from benchmarks.race.track import Track
from betarank.local.child import Child
from tests.integration.site import BETARANK

# Chunks of votes that are sent a second time: half a million votes.
REPEATED_CHUNKS = 2


def command(lane, *words):
    flags = ["--brokers", lane.options.brokers, "--prefix", lane.prefix]
    flags += ["--memory", lane.options.memory] if lane.options.memory else []
    start, peak = time.time(), 0
    child = Child([str(word) for word in (BETARANK, *words, *flags)], lane.folder / f"{words[0]}.log")
    process = psutil.Process(child.pid)
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if child.returncode:
        raise SystemExit(child.output())
    return {"s": round(time.time() - start, 1), "peak_mb": peak >> 20}


def start_worker(lane, partitions):
    """The seconds until it counts votes, and until it has also written all of SQL again."""

    def rebuilt():  # While it lasts, a mark's checkpoint stands still below its `newest`.
        return lane.query("select count(*) from betarank_marks where checkpoint = newest") == [(partitions,)]

    lane.options.partitions, lane.peak_bytes = partitions, 0
    ended, start = lane.shows(lane.track.mark()), lane.launch()
    counting, whole = lane.wait(ended) - start, lane.wait(rebuilt) - start
    return {"s": round(counting, 1), "sql_s": round(whole, 1), "peak_mb": lane.peak_bytes >> 20}


def repeat_votes(lane):
    """Through added partitions. Their voters must still be known."""
    lane.options.partitions += 3
    lane.site.set_partitions("votes", lane.options.partitions)
    bulk.send(lane.options.brokers, lane.site.topic("votes"), islice(lane.load.chunks(), REPEATED_CHUNKS))
    lane.wait(lane.shows(lane.track.mark()))


def run(lane):
    backup, figures = lane.folder / "backup", measures.backlog(lane)
    steps = {
        "count": {"s": round(len(lane.load.vote) / figures["votes_per_s"], 1), "peak_mb": figures["peak_mb"]}
    }
    steps["backup"] = command(lane, "backup", backup) | {"file_mb": backup.stat().st_size >> 20}
    lane.stop()
    if lane.runner != "betarank":
        lane.runner = "betarank"
        steps["upgrade"] = start_worker(lane, 4)
        lane.stop()
    steps["resize"] = command(lane, "resize", 6)
    steps["after_resize"] = start_worker(lane, 6)
    measures.check_sql(lane)
    lane.stop()
    lane.site.delete_topic("changelog")
    steps["restore"] = command(lane, "restore", backup, "--partitions", 8)
    steps["after_restore"] = start_worker(lane, 8)
    repeat_votes(lane)
    steps["verify"] = command(lane, "verify", "--database", lane.url)
    measures.check_sql(lane)
    return steps


def main():
    parser = setup.parser("python -m benchmarks.moves", __doc__)
    parser.add_argument("--votes", type=int, default=40_000_000)
    parser.add_argument("--load", default="aged", choices=["aged", "site", "hot", "tiny", "replies"])
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--begin-on", metavar="COMMIT")
    options = parser.parse_args()
    runner, options.partitions = runners.EARLIER + options.begin_on if options.begin_on else "betarank", 4
    with setup.servers_for(options):
        for each in {runner, "betarank"}:
            setup.warm_up(each, options, "aged")
        for seed in options.seed:
            options.partitions = 4
            with (
                Track(options, loads.make(options.load, options.votes, seed)) as track,
                Lane(runner, track) as lane,
            ):
                print(json.dumps({"seed": seed} | run(lane)), flush=True)


if __name__ == "__main__":
    main()
