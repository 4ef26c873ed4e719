"""The first page of a 50,000-comment group against that of a 100-comment one, while both get votes.

Run: python -m benchmarks.interfaces.pages SEED. It starts a worker, and Kafka and PostgreSQL unless
their addresses are given. Prints one JSON line a case. Times are medians by the wall clock: `ours` is
the large group's, `peer` the small one's, and `ratio` the first over the second.
"""

import argparse
import http.client
import json
import multiprocessing
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path

import psycopg

from tests import servers
from tests.integration.site import Site, eventually

SIZES = {"large": 50_000, "small": 100}
VOTES_A_SECOND = 10_000
SECONDS_A_CASE = 4
PAGE = """SELECT comment, up, down FROM betarank_comments WHERE thread = '{}' AND parent = '' AND tier > 0
          ORDER BY tier DESC, sort_key DESC, weight DESC, comment LIMIT 20"""


def vote(brokers, prefix, seed, stop):
    """In a process of its own, so that it does not share the timing client's GIL."""
    rng, site = random.Random(seed), Site(brokers, prefix, Path())
    producer, due = site.producer(), time.monotonic()
    while not stop.wait(max(0, due - time.monotonic())):
        for thread in rng.choices(list(SIZES), k=VOTES_A_SECOND // 100):
            comment = int(SIZES[thread] ** rng.random()) - 1  # Zipf
            event = {"thread": thread, "comment": comment, "vote": 1 if rng.random() < 0.75 else -1}
            producer.produce(site.topic("votes"), json.dumps(event), thread)
        producer.poll(0)
        due += 0.01
    producer.flush()


def report(case, fetch):
    times, end = {thread: [] for thread in SIZES}, time.monotonic() + SECONDS_A_CASE
    while time.monotonic() < end:
        for thread, taken in times.items():
            start = time.perf_counter()
            rows = fetch(thread)
            taken.append((time.perf_counter() - start) * 1000)
            assert len(rows) == 20
            time.sleep(0.002)
    ours, peer = map(statistics.median, times.values())
    figures = {"ours": round(ours, 3), "peer": round(peer, 3), "unit": "milliseconds"}
    return json.dumps({"case": case, **figures, "ratio": round(ours / peer, 3)})


def measure(site, name, seed):
    rng, worker = random.Random(seed), site.worker()
    site.send(
        {
            "type": "counts",
            "thread": thread,
            "comment": n,
            "up": int(rng.paretovariate(1)),
            "down": rng.randrange(3),
        }
        for thread, size in SIZES.items()
        for n in range(size)
    )
    eventually(lambda: site.query("SELECT count(*) FROM betarank_comments") == [(sum(SIZES.values()),)])
    processes = multiprocessing.get_context("spawn")
    stop = processes.Event()
    voters = processes.Process(target=vote, args=(site.brokers, site.prefix, seed, stop), daemon=True)
    voters.start()
    site.callback(voters.join)
    site.callback(stop.set)
    web = site.enter_context(closing(http.client.HTTPConnection(worker.http, timeout=60)))
    if name == "SQLite":
        sql = sqlite3.connect(site.database.removeprefix("sqlite:///"))
    else:
        sql = psycopg.connect(site.database, autocommit=True)
    site.callback(sql.close)

    def by_http(thread):
        web.request("GET", f"/threads/{thread}?limit=20")
        return json.load(web.getresponse())["comments"]

    def by_sql(thread):
        return sql.execute(PAGE.format(thread)).fetchall()

    quiet = by_sql("small")
    eventually(lambda: by_sql("small") != quiet)
    return [report(f"first page by HTTP, {name}", by_http), report(f"first page by SQL, {name}", by_sql)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    parser.add_argument("--brokers")
    parser.add_argument("--postgres", help="a server's URL with no database name")
    options = parser.parse_args()
    with ExitStack() as running:
        brokers = options.brokers or running.enter_context(servers.kafka_cluster())[0].address
        postgres = options.postgres or running.enter_context(servers.Postgres()).url
        database = running.enter_context(servers.fresh_database(postgres))
        for name, url in (("PostgreSQL", database), ("SQLite", None)):
            with (
                redirect_stdout(sys.stderr),  # A site prints its worker's log.
                servers.fresh_prefix(brokers) as prefix,
                tempfile.TemporaryDirectory() as folder,
                Site(brokers, prefix, Path(folder), url) as site,
            ):
                lines = measure(site, name, options.seed)
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
