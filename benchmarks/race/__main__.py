"""Run betarank and its peers on the same votes, one after another, and check what each produced.

    python -m benchmarks.race betarank streams --seed 1 2 3

Prints one JSON line a run, and then on standard error each figure's ratio to each peer's: the median and
the range over the seeds. The runners' order is reversed for every other seed. They read the same votes
topic, unless a measure adds votes to the load's threads. Memory is resident memory less mapped files.
Starts its own Kafka and PostgreSQL unless given addresses.

`betarank@COMMIT` is an earlier commit with its default settings, and counts as a peer.
`quix` needs a Python with quixstreams and psycopg, named by QUIX_PYTHON.
`ceiling` is betarank's fetching and decoding alone.

Measures:
  freshness  from sending a vote until a read_committed consumer sees it, at a steady rate
  backlog    from launch until the topic and SQL hold the final result of a full votes topic
Any of these can follow one backlog, whose figures come with theirs:
  idle       the share of a core used while no votes arrive
  sizes      bytes per vote in each written topic and in the runner's folder
  steady     freshness, CPU and the bytes written for each vote, at a steady rate on the stored threads
  restart    from launch on the same folder until a new vote shows on every partition: after SIGTERM,
             after SIGKILL, and for a worker with topics and tables but no history
  cold       after a restart, freshness on busy threads and for the first vote on a stored one;
             the system's page cache is left as it is
  recovery   SIGKILL and an empty disk: from relaunch until a new vote shows

Loads (the peers that are not betarank can run only the first four):
  site            threads that flare and fade
  hot             one thread of 50,000 comments
  anonymous       `site` without voters
  aged            a longer log has more history and no more busy threads, and old threads keep getting votes
  replies         `site` with nine comments in ten declared as replies
  tiny            a thread for every ten votes
  mispartitioned  `site` with every record on the wrong partition
"""

import json
import sys
from contextlib import ExitStack

from benchmarks.race import loads, measures, setup
from benchmarks.race.lane import Lane
from benchmarks.race.ratios import ratios
from benchmarks.race.runners import BETARANKS, EARLIER, PEERS, is_betarank
from benchmarks.race.track import Track


def parse_options():
    parser = setup.parser("python -m benchmarks.race", __doc__)
    add, known = parser.add_argument, (*BETARANKS, *PEERS, "ceiling")
    add("runners", nargs="+", help=", ".join([*known, f"{EARLIER}COMMIT"]))
    add(
        "--measure", nargs="+", choices=("freshness", "backlog", *measures.AFTER_BACKLOG), default=["backlog"]
    )
    add("--sizes", action="store_true", help="adds the measure of that name")
    add("--load", choices=loads.FOR_ALL + loads.FOR_BETARANK, default="site")
    add("--votes", type=int, default=10_000_000)
    add("--partitions", type=int, help="24 for idle, else 4")
    add("--rate", type=int, default=10_000, help="votes a second, for freshness, steady and cold")
    add("--threads", type=int, default=1, help="Kafka Streams threads")
    add("--commit-ms", type=int, help="the peers' interval: 100 for freshness and steady, else 1000")
    add("--downtime", type=int, default=15, help="seconds, so that the group forgets the dead worker")
    add("--seed", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    if unknown := [runner for runner in options.runners if runner not in known and not is_betarank(runner)]:
        parser.error(f"there is no runner {unknown[0]}")
    if options.load in loads.FOR_BETARANK and set(options.runners) & set(PEERS):
        parser.error(f"the peers cannot run the load {options.load}")
    if "freshness" in options.measure and len(options.measure) > 1:
        parser.error("freshness starts with no backlog, so only --sizes can go with it")
    options.measure += ["sizes"] * options.sizes
    options.partitions = options.partitions or (24 if "idle" in options.measure else 4)
    options.commit_ms = options.commit_ms or (100 if {"freshness", "steady"} & set(options.measure) else 1000)
    return options


def steps(runner, wanted):
    """The measures that a runner goes through. Only betarank is restarted on its disk."""
    if runner == "ceiling":
        return [measures.ceiling]
    wanted = set(wanted) - (set() if is_betarank(runner) else {"restart", "cold"})
    first = measures.freshness if "freshness" in wanted else measures.backlog
    return [first, *(measure for name, measure in measures.AFTER_BACKLOG.items() if name in wanted)]


def race(options, seed, runners):
    """Yields each run's line. A run that fails still prints the figures that it has."""
    load, track = loads.make(options.load, options.votes, seed), None
    with ExitStack() as held:
        for runner in runners:
            track = track or held.enter_context(Track(options, load))
            line = {"runner": runner, "load": options.load, "votes": options.votes, "seed": seed}
            todo = steps(runner, options.measure)
            with Lane(runner, track) as lane:
                try:
                    for measure in todo:
                        line |= measure(lane)
                finally:
                    print(json.dumps(line), flush=True)
            yield line
            if {measures.freshness, measures.steady, measures.cold} & set(
                todo
            ):  # The topic holds more than the load.
                held.close()
                track = None


def main():
    options, lines = parse_options(), []
    with setup.servers_for(options):
        for runner in filter(is_betarank, options.runners):
            setup.warm_up(runner, options, options.load)
        for turn, seed in enumerate(options.seed):
            lines += race(options, seed, options.runners[:: -1 if turn % 2 else 1])
    for row in ratios(lines):
        print(row, file=sys.stderr)


if __name__ == "__main__":
    main()
