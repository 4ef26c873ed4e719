"""What a deployment needs besides memory for open threads: PostgreSQL's disk and WAL, and closed threads.

Run: python -m benchmarks.sizing SEED. It starts a PostgreSQL server with default settings, and feeds one
partition the race's `site` load with no broker. Prints one JSON line, in bytes.
"""

import argparse
import json
import multiprocessing
from contextlib import closing
from itertools import islice

import psutil
from betarank.state.threads import Threads

from benchmarks.race import loads
from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.order.methods import Method
from betarank.store.database import Database, Mark
from tests import servers
from tests.store.rows import sql

# The steady part lasts five minutes, PostgreSQL's default time between checkpoints, with ten writes a second.
STEADY_WRITES, VOTES_A_WRITE = 3000, 87
# A backlog is written about once in a million votes.
BATCH_VOTES, BATCHES_A_WRITE = 100_000, 10
# Copies of a partition whose memory is averaged, as one would partly fit in memory freed before.
COPIES = 4


class Partition:
    def __init__(self, database):
        self.threads, self.changelog = Threads.new(Method()), {}
        self._database, self._mark = database, None

    def checkpoint(self, values):
        if values:
            self.threads.apply(decode(Texts.of_bytes(values))[0])
        self.changelog.update(self.threads.take_changes().changelog)

    def write(self):
        since, self._mark = self._mark, Mark("state", self.threads.head.checkpoint)
        self._database.write(0, since, self._mark, self.threads.method, self.threads.take_rows())


def resident_bytes_of(changelog):
    """What each further copy of a recovered partition adds to a process. The first loads the kernels."""
    copies = [Threads(dict(changelog), Method())]
    before = psutil.Process().memory_info().rss
    copies += [Threads(dict(changelog), Method()) for _ in range(COPIES)]
    return (psutil.Process().memory_info().rss - before) / COPIES


def measure(url, partition, load):
    def wal_so_far():
        """With the vacuum that the writes call for."""
        sql(url, "vacuum")
        return int(sql(url, "select pg_current_wal_lsn() - '0/0'")[0][0])

    values = (value for _, value in load.records())
    steady = STEADY_WRITES * VOTES_A_WRITE
    backlog, start = len(load.vote) * 9 // 10, wal_so_far()
    for batch, first in enumerate(range(0, backlog, BATCH_VOTES), 1):
        partition.checkpoint(list(islice(values, min(BATCH_VOTES, backlog - first))))
        if batch % BATCHES_A_WRITE == 0:
            partition.write()
    partition.write()
    middle = wal_so_far()
    sql(url, "checkpoint")
    for _ in range(STEADY_WRITES):
        partition.checkpoint(list(islice(values, VOTES_A_WRITE)))
        partition.write()
    end = wal_so_far()
    ((comments, table_bytes),) = sql(
        url, "select count(*), pg_total_relation_size('betarank_comments') from betarank_comments"
    )

    closings = sql(url, "select distinct thread from betarank_groups")
    partition.checkpoint(
        [json.dumps({"type": "thread", "thread": t, "status": "closed"}).encode() for (t,) in closings]
    )
    while partition.threads.untidy:
        partition.checkpoint([])
    changelog = {key: value for key, value in partition.changelog.items() if value}
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        memory = fresh.apply(resident_bytes_of, [changelog])
    return {
        "wal_per_vote_of_backlog": (middle - start) / backlog,
        "wal_per_steady_vote": (end - middle) / steady,
        "sql_per_comment": table_bytes / comments,
        "memory_per_closed_comment": memory / comments,
        "changelog_per_closed_comment": sum(map(len, changelog.values())) / comments,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    load = loads.make("site", 10_000_000, parser.parse_args().seed)
    with servers.Postgres() as server, closing(Database(f"{server.url}/postgres")) as database:
        database.open("sizing")
        figures = measure(database.url, Partition(database), load)
    print(json.dumps({name: round(value) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
