"""What comes before the clock starts, in a race and in the long run."""

import argparse
from contextlib import ExitStack, contextmanager

from benchmarks.race import loads, measures
from benchmarks.race.lane import Lane
from benchmarks.race.track import Track
from tests import servers

# Enough to reach every kernel, so that no timed run compiles one; the peer's javac is not timed either.
WARM_UP_VOTES = 50_000
# By default Kafka keeps deleted records on its disk for up to six minutes.
PROMPT_DELETION = {"log.retention.check.interval.ms": 10_000, "log.segment.delete.delay.ms": 1000}


def parser(program, description):
    parser = argparse.ArgumentParser(
        program, description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--brokers", help="HOST:PORT")
    parser.add_argument("--postgres", help="a server's URL with no database name")
    parser.add_argument("--memory", help="betarank's --memory, such as 512MiB")
    return parser


@contextmanager
def servers_for(options):
    """Start the servers that the options don't name, and put their addresses there."""
    with ExitStack() as running:
        if not options.brokers:
            options.brokers = running.enter_context(servers.kafka_cluster(1, PROMPT_DELETION))[0].address
        options.postgres = options.postgres or running.enter_context(servers.Postgres()).url
        yield


def warm_up(runner, options, load_name):
    """Count a small backlog, and then the same votes after a restart, when their threads are on disk."""
    load = loads.make(load_name, WARM_UP_VOTES, seed=0)
    with Track(options, load) as track, Lane(runner, track) as lane:
        measures.backlog(lane)
        lane.stop()
        lane.launch()
        lane.wait(lane.shows(track.send_load(load)))
