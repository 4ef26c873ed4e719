"""Run betarank and its peers on the same votes, one after another, and check what each produced.

    python -m benchmarks.race betarank streams

Prints one JSON line a runner. Starts its own Kafka and PostgreSQL unless given addresses.
`quix` needs a Python with quixstreams and psycopg, named by QUIX_PYTHON.
`ceiling` is betarank's fetching and decoding alone.

Measures:
  backlog    from launch until the topic and SQL hold the final result of a full votes topic
  recovery   the same, then SIGKILL and an empty disk: from relaunch until a new vote shows
  freshness  from sending a vote until a read_committed consumer sees it, at a steady rate
  idle       the share of a core used while no votes arrive

Loads (the peers can run only the first three):
  site            threads that flare and fade
  hot             one thread of 50,000 comments
  anonymous       `site` without voters
  replies         `site` with nine comments in ten declared as replies
  tiny            a thread for every ten votes
  mispartitioned  `site` with every record on the wrong partition
"""

import argparse
import json
from contextlib import ExitStack

from benchmarks.race import loads, measures
from benchmarks.race.lane import Lane
from benchmarks.race.runners import BETARANKS, PEERS
from tests import servers

# Enough to reach every kernel, so that no timed run compiles one; the peer's javac is not timed either.
WARM_UP_VOTES = 50_000


def parse_options():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.race", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("runners", nargs="+", choices=(*BETARANKS, *PEERS, "ceiling"))
    add("--brokers", help="HOST:PORT")
    add("--postgres", help="a server's URL with no database name")
    add("--measure", choices=measures.MEASURES, default="backlog")
    add("--load", choices=loads.FOR_ALL + loads.FOR_BETARANK, default="site")
    add("--votes", type=int, default=10_000_000)
    add("--partitions", type=int, help="24 for idle, else 4")
    add("--rate", type=int, default=10_000, help="votes a second, for freshness")
    add("--threads", type=int, default=1, help="Kafka Streams threads")
    add("--commit-ms", type=int, help="the peers' interval: 100 for freshness, else 1000")
    add("--downtime", type=int, default=15, help="seconds, so that the group forgets the dead worker")
    add("--sizes", action="store_true", help="also report each written topic's bytes per vote")
    add("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.load in loads.FOR_BETARANK and set(options.runners) & set(PEERS):
        parser.error(f"the peers cannot run the load {options.load}")
    options.partitions = options.partitions or (24 if options.measure == "idle" else 4)
    options.commit_ms = options.commit_ms or (100 if options.measure == "freshness" else 1000)
    return options


def race(runner, options, load):
    if runner in BETARANKS:
        with Lane(runner, options, loads.make(options.load, WARM_UP_VOTES, options.seed)) as lane:
            measures.backlog(lane)
    with Lane(runner, options, load) as lane:
        measure = measures.ceiling if runner == "ceiling" else measures.MEASURES[options.measure]
        figures = measure(lane)
        return figures | (measures.sizes(lane) if options.sizes else {})


def main():
    options = parse_options()
    load = loads.make(options.load, options.votes, options.seed)
    with ExitStack() as running:
        options.brokers = options.brokers or running.enter_context(servers.kafka_cluster())[0].address
        options.postgres = options.postgres or running.enter_context(servers.Postgres()).url
        for runner in options.runners:
            line = {"runner": runner, "load": options.load, "votes": options.votes}
            print(json.dumps(line | race(runner, options, load)), flush=True)


if __name__ == "__main__":
    main()
