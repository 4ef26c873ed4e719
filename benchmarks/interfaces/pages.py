"""The time of a first page: in a large group against a small one, and by the sort menu against the default.

Run: python -m benchmarks.interfaces.pages SEED. It starts a worker, and Kafka and PostgreSQL unless
their addresses are given. Prints one JSON line a case. Times are medians by the wall clock, of requests
that take turns, and `ratio` is `ours` over `peer`.

- "first page": `ours` is a 50,000-comment group and `peer` a 100-comment one, while both get votes.
- "sort menu": `ours` is that method and `peer` the default, in one group of 5,000 dated comments with
  long-tailed tallies. It is timed at rest, and while the group gets 1,000 votes a second.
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
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path

import psycopg

from betarank.order.methods import SORT_MENU
from tests import servers
from tests.integration.site import Site, eventually

SIZES = {"large": 50_000, "small": 100}
VOTES_A_SECOND = 10_000
MENU_SIZE, MENU_VOTES_A_SECOND = 5000, 1000
SECONDS_A_CASE = 4
PAGE = """SELECT comment, up, down FROM betarank_comments WHERE thread = '{}' AND parent = '' AND tier > 0
          ORDER BY tier DESC, sort_key DESC, weight DESC, created, comment LIMIT 20"""


def vote(brokers, prefix, seed, sizes, votes_a_second, stop):
    """In a process of its own, so that it does not share the timing client's GIL."""
    rng, site = random.Random(seed), Site(brokers, prefix, Path())
    producer, due = site.producer(), time.monotonic()
    while not stop.wait(max(0, due - time.monotonic())):
        for thread in rng.choices(list(sizes), k=votes_a_second // 100):
            comment = int(sizes[thread] ** rng.random()) - 1  # Zipf
            event = {"thread": thread, "comment": comment, "vote": 1 if rng.random() < 0.75 else -1}
            producer.produce(site.topic("votes"), json.dumps(event), thread)
        producer.poll(0)
        due += 0.01
    producer.flush()


@contextmanager
def voting(site, seed, sizes, votes_a_second):
    processes = multiprocessing.get_context("spawn")
    stop, stored = processes.Event(), "SELECT sum(up + down) FROM betarank_comments"
    before = site.query(stored)
    arguments = site.brokers, site.prefix, seed, sizes, votes_a_second, stop
    voters = processes.Process(target=vote, args=arguments, daemon=True)
    voters.start()
    try:
        eventually(lambda: site.query(stored) != before)
        yield
    finally:
        stop.set()
        voters.join()


def medians(fetch, choices):
    """The milliseconds that `fetch` takes for each choice."""
    times, end = {choice: [] for choice in choices}, time.monotonic() + SECONDS_A_CASE
    while time.monotonic() < end:
        for choice, taken in times.items():
            start = time.perf_counter()
            rows = fetch(choice)
            taken.append((time.perf_counter() - start) * 1000)
            assert len(rows) == 20
            time.sleep(0.002)
    return list(map(statistics.median, times.values()))


def report(case, ours, peer):
    figures = {"ours": round(ours, 3), "peer": round(peer, 3), "unit": "milliseconds"}
    return json.dumps({"case": case, **figures, "ratio": round(ours / peer, 3)})


def events(rng):
    for thread, size in SIZES.items():
        for n in range(size):
            up, down = int(rng.paretovariate(1)), rng.randrange(3)
            yield {"type": "counts", "thread": thread, "comment": n, "up": up, "down": down}
    created = 1_767_225_600_000
    for n in range(MENU_SIZE):
        created += rng.randrange(30_000)
        up, down = int(rng.paretovariate(1)), int(rng.paretovariate(1.5)) - 1
        yield {"type": "comment", "thread": "menu", "comment": n, "created": created}
        yield {"type": "counts", "thread": "menu", "comment": n, "up": up, "down": down}


def measure(site, name, seed):
    worker = site.worker()
    site.send(events(random.Random(seed)))
    counted = "SELECT count(*) FROM betarank_comments WHERE up > 0"
    eventually(lambda: site.query(counted) == [(sum(SIZES.values()) + MENU_SIZE,)])
    web = site.enter_context(closing(http.client.HTTPConnection(worker.http, timeout=60)))
    if name == "SQLite":
        sql = sqlite3.connect(site.database.removeprefix("sqlite:///"))
    else:
        sql = psycopg.connect(site.database, autocommit=True)
    site.callback(sql.close)

    def by_http(thread, option=""):
        web.request("GET", f"/threads/{thread}?limit=20{option}")
        return json.load(web.getresponse())["comments"]

    def by_sql(thread):
        return sql.execute(PAGE.format(thread)).fetchall()

    def sort_menu(when):
        options = ["", *(f"&method={method}" for method in SORT_MENU)]
        default, *others = medians(lambda option: by_http("menu", option), options)
        for method, ours in zip(SORT_MENU, others, strict=True):
            yield report(f"sort menu, {method}, {when}, {name}", ours, default)

    yield from sort_menu("at rest")
    with voting(site, seed, {"menu": MENU_SIZE}, MENU_VOTES_A_SECOND):
        yield from sort_menu("under votes")
    with voting(site, seed, SIZES, VOTES_A_SECOND):
        yield report(f"first page by HTTP, {name}", *medians(by_http, SIZES))
        yield report(f"first page by SQL, {name}", *medians(by_sql, SIZES))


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
                lines = list(measure(site, name, options.seed))
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
