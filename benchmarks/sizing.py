"""What a deployment needs for each vote and each comment: local disk, Kafka, memory, and PostgreSQL.

Run: python -m benchmarks.sizing SEED. It starts a PostgreSQL server with default settings, and feeds one
partition a load of the race with no broker. Prints one JSON line, in bytes. Kafka's are those of keys and
values, before compression. A figure for each vote includes the comments, which get about 20 votes each. A
figure for each comment is what stays of a closed thread, or what an open one takes apart from its voters.
"""

import argparse
import json
import multiprocessing
from contextlib import closing
from itertools import chain, islice

import psutil

from benchmarks.partition import Partition, all_in_memory, bytes_of
from benchmarks.race import loads
from betarank.disk.folder import temporary_store
from betarank.disk.local_store import Bookmark
from betarank.state.changelog import MemoryStore
from betarank.store.database import Database, Mark
from tests import servers
from tests.store.rows import sql

# The steady part lasts five minutes, PostgreSQL's default time between checkpoints, with ten writes a second.
STEADY_WRITES, VOTES_A_WRITE = 3000, 87
# A backlog is written about once in a million votes.
BATCH_VOTES, BATCHES_A_WRITE = 100_000, 10
# Copies of a cache whose memory is averaged, as one would partly fit in memory freed before.
COPIES = 4


class Deployment:
    def __init__(self, partition, database):
        self.partition, self.database, self._mark = partition, database, None

    def write_sql(self):
        state = self.partition.state
        for rows in self.partition.unsent_rows():
            since, self._mark = self._mark, Mark("state", state.unsent.complete, state.head.checkpoint)
            self.database.write(0, 1, since, self._mark, state.method, rows)

    def written(self):
        """So far, with the vacuum that the writes call for."""
        ((wal,),) = sql(self.database.url, "vacuum", "select pg_current_wal_lsn() - '0/0'")
        return dict(self.partition.written, wal=int(wal))

    def feed(self, values, checkpoints, votes_each, checkpoints_a_write):
        """The bytes that are written for each vote."""
        before = self.written()
        for number in range(1, checkpoints + 1):
            self.partition.checkpoint(list(islice(values, votes_each)))
            if number % checkpoints_a_write == 0 or number == checkpoints:
                self.write_sql()
        votes = checkpoints * votes_each
        return {name: (size - before.get(name, 0)) / votes for name, size in self.written().items()}


def cached_bytes_of(records):
    """What each further copy of all threads adds to a process. The first loads the kernels."""
    store = MemoryStore(records)
    copies = [all_in_memory(store)]
    before = psutil.Process().memory_info().rss
    copies += [all_in_memory(store) for _ in range(COPIES)]
    return (psutil.Process().memory_info().rss - before) / COPIES


def measure_votes(deployment, values, batches, steady_writes):
    partition, votes = deployment.partition, batches * BATCH_VOTES + steady_writes * VOTES_A_WRITE
    backlog = deployment.feed(values, batches, BATCH_VOTES, BATCHES_A_WRITE)
    sql(deployment.database.url, "checkpoint")
    steady = deployment.feed(values, steady_writes, VOTES_A_WRITE, 1)
    return {
        "votes": votes,
        "store_per_vote": partition.store.nbytes / votes,
        "compacted_changelog_per_vote": sum(map(bytes_of, partition.compacted())) / votes,
        **{f"{name}_per_vote_of_backlog": size for name, size in backlog.items()},
        **{f"{name}_per_steady_vote": size for name, size in steady.items()},
    }


def measure_comments(partition, url):
    """It closes every thread. A store's file never shrinks, so its figure is that of one filled anew."""
    tables = "pg_total_relation_size('betarank_comments') + pg_total_relation_size('betarank_groups')"
    ((comments, table_bytes),) = sql(url, f"select count(*), {tables} from betarank_comments")
    threads = sql(url, "select distinct thread from betarank_groups")
    partition.checkpoint(
        [json.dumps({"type": "thread", "thread": t, "status": "closed"}).encode() for (t,) in threads]
    )
    while partition.state.untidy:
        partition.checkpoint()
    assert not partition.state.head.voter_records
    records = list(chain.from_iterable(partition.compacted()))
    with closing(temporary_store()) as store, multiprocessing.get_context("spawn").Pool(1) as fresh:
        store.write(records, Bookmark(0, 0))
        return {
            "comments": comments,
            "store_per_comment": store.nbytes / comments,
            "compacted_changelog_per_comment": bytes_of(records) / comments,
            "memory_per_cached_comment": fresh.apply(cached_bytes_of, [records]) / comments,
            "sql_per_comment": table_bytes / comments,
        }


def measure(load, votes, seed, wal_compression="off"):
    batches = votes * 9 // 10 // BATCH_VOTES
    steady_writes = min(STEADY_WRITES, votes // 10 // VOTES_A_WRITE)
    values = (value for _, value in loads.make(load, votes, seed).records())
    with (
        servers.Postgres(wal_compression=wal_compression) as server,
        closing(Database(f"{server.url}/postgres")) as database,
        closing(Partition()) as partition,
    ):
        database.open("sizing")
        figures = measure_votes(Deployment(partition, database), values, batches, steady_writes)
        return figures | measure_comments(partition, database.url)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    parser.add_argument("--load", choices=["aged", "site", "anonymous", "tiny"], default="aged")
    parser.add_argument("--votes", type=int, default=5_000_000, help="about nine tenths are the backlog")
    parser.add_argument("--wal-compression", choices=["off", "pglz", "lz4", "zstd"], default="off")
    arguments = parser.parse_args()
    if arguments.votes < 2 * BATCH_VOTES:
        parser.error(f"--votes must be at least {2 * BATCH_VOTES}")
    figures = measure(arguments.load, arguments.votes, arguments.seed, arguments.wal_compression)
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
