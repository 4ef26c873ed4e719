"""Time bans and hidden threads on a running worker, against counting its history, and check every tally.

    python -m benchmarks.moderation --votes 10000000 --seed 41 42 43

After a backlog of the race's load, it bans voters with `betarank ban --file` and lets them back. Then it
hides the largest thread and shows it again. Prints one JSON line a seed: the seconds until SQL has each.
"""

import json
import time
from dataclasses import replace

import numpy as np

from benchmarks.moves import command
from benchmarks.race import loads, measures, setup
from benchmarks.race.lane import Lane
from benchmarks.race.track import Track

# Seconds between two looks at one thread in SQL, and at all of it.
THREAD_POLL_S, TABLE_POLL_S = 0.02, 0.5


def shows_votes(lane, tallies, thread=None):
    """A function that tells whether SQL has as many votes as these tallies, in one thread or in all."""
    total = sum(sum(tally) for (group, _), tally in tallies.items() if thread in (None, group))
    rows = f"from betarank_comments where thread = '{thread}'" if thread else measures.LOAD_ROWS
    return lambda: lane.query(f"select coalesce(sum(up + down), 0) {rows}") == [(total,)]


def ban_and_unban(lane, count):
    """The voters are those of the load's last votes, so its last thread is a busy one that they voted on."""
    load, figures = lane.load, {}
    voters, busy = np.unique(load.voter[-count:]), f"t3_{load.thread[-1]:x}"
    (file := lane.folder / "voters").write_text("".join(f"t2_{voter:x}\n" for voter in voters.tolist()))
    without = replace(load, vote=load.vote * ~np.isin(load.voter, voters)).tallies()
    for word, tallies in (("ban", without), ("unban", lane.track.tallies)):
        in_busy, in_all, start = shows_votes(lane, tallies, busy), shows_votes(lane, tallies), time.time()
        figures[word] = {
            "command_s": command(lane, word, "--file", file)["s"],
            "busy_thread_s": round(lane.wait(in_busy, THREAD_POLL_S) - start, 1),
            "all_s": round(lane.wait(in_all, TABLE_POLL_S) - start, 1),
        }
    return figures


def hide_and_show(lane):
    thread, figures = f"t3_{np.bincount(lane.load.thread).argmax():x}", {}
    for status, tallies in (("hidden", {}), ("visible", lane.track.tallies)):
        shown, start = shows_votes(lane, tallies, thread), time.time()
        lane.site.send([{"type": "thread", "thread": thread, "status": status}])
        figures[f"{status}_s"] = round(lane.wait(shown, THREAD_POLL_S) - start, 2)
    return figures | {"comments": sum(group == thread for group, _ in lane.track.tallies)}


def run(lane, voters):
    figures = {"count_s": round(len(lane.load.vote) / measures.backlog(lane)["votes_per_s"], 1)}
    figures |= ban_and_unban(lane, voters) | {"largest_thread": hide_and_show(lane)}
    measures.check_sql(lane)
    return figures | {"peak_mb": lane.peak_bytes >> 20}


def main():
    parser = setup.parser("python -m benchmarks.moderation", __doc__)
    parser.add_argument("--votes", type=int, default=10_000_000)
    parser.add_argument("--voters", type=int, default=100, help="about how many to ban")
    parser.add_argument("--load", default="aged", choices=["aged", "site", "hot", "tiny"])
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    options.partitions = 4
    with setup.servers_for(options):
        setup.warm_up("betarank", options, "aged")
        for seed in options.seed:
            load = loads.make(options.load, options.votes, seed)
            with Track(options, load) as track, Lane("betarank", track) as lane:
                print(json.dumps({"seed": seed} | run(lane, options.voters)), flush=True)


if __name__ == "__main__":
    main()
