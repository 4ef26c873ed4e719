"""First pages of 100 comments from PostgreSQL: `betarank serve` against the handler in `plain_server.py`.

Run: python -m benchmarks.interfaces.serve [SEED ...]. It starts PostgreSQL unless its address is given, and
prints one JSON line for each case. The two servers take turns, and the first turn alternates. `ours` and
`peer` are median requests a second, `ratio` is the median of their ratios over the seeds, and `range` has the
least and the greatest. `cpu_ratio` compares requests for each CPU second of a server and its SQL sessions.

- "skewed": threads are read by Zipf's law, while so many votes a second, by the same law, are written.
- "no reuse": threads are read evenly, and each URL is new, so `serve` reads every page as if it had changed.
- "one client": as "no reuse", but with one request at a time, so that requests can share nothing.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import psutil

from benchmarks.interfaces.plain_server import DRIVERS
from betarank.local.child import LOOPBACK, Child
from betarank.store.database import Database
from tests import servers
from tests.integration.site import eventually
from tests.ports import claim_port
from tests.store.rows import Row, put, sql

THREADS, COMMENTS, PARTITIONS = 2000, 150, 4
CLIENTS = 32
WRITES_A_SECOND = 10  # For each partition.
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, THREADS + 1)))


def comment(rng, thread, number):
    up, down = int(rng.paretovariate(1)), int(rng.paretovariate(1.5)) - 1
    key, created = (up + 1) / (up + down + 2), 1_767_225_600_000 + 60_000 * number
    return Row(
        f"c{thread * COMMENTS + number}", key, f"t{thread}", "", up, down, weight=up + down, created=created
    )


def write(database, partition, comments):
    totals = {(row.thread, ""): COMMENTS for row in comments}
    put(database, comments, partition, PARTITIONS, totals=totals)


def fill(url):
    """Comments arrive over time, so one thread's rows are spread over the table."""
    rng = random.Random(0)
    with closing(Database(url)) as database:
        database.open("site")
        for first, partition in itertools.product(range(0, COMMENTS, 10), range(PARTITIONS)):
            threads, numbers = range(partition, THREADS, PARTITIONS), range(first, first + 10)
            write(database, partition, [comment(rng, thread, n) for thread in threads for n in numbers])
    sql(url, "vacuum analyze")


def vote(url, seed, votes_a_second, started, stop):
    """Write as a worker does: each partition ten times a second."""
    rng, database, due = random.Random(seed), Database(url), None
    database.open("site")
    for partition in itertools.cycle(range(PARTITIONS)):
        drawn = rng.choices(range(THREADS), cum_weights=ZIPF, k=votes_a_second // WRITES_A_SECOND)
        voted = {(thread, rng.randrange(COMMENTS)) for thread in drawn if thread % PARTITIONS == partition}
        write(database, partition, [comment(rng, *each) for each in voted])
        started.set()
        due = (due or time.monotonic()) + 1 / WRITES_A_SECOND / PARTITIONS
        if stop.wait(max(0, due - time.monotonic())):
            return


@contextmanager
def voting(votes_a_second, url, seed):
    processes = multiprocessing.get_context("spawn")
    started, stop = processes.Event(), processes.Event()
    voters = processes.Process(target=vote, args=(url, seed, votes_a_second, started, stop), daemon=True)
    voters.start()
    try:
        assert started.wait(120)
        yield
        assert voters.is_alive()
    finally:
        stop.set()
        voters.join()


def skewed(rng):
    while True:
        yield from (f"/threads/t{n}" for n in rng.choices(range(THREADS), cum_weights=ZIPF, k=1000))


def never_repeated(rng):
    """The stored order ignores `seed`, but an answer is reused only for the same parameters."""
    while True:
        yield f"/threads/t{rng.randrange(THREADS)}?seed={rng.getrandbits(60)}"


async def ask(port, targets, until):
    """One client on one connection. It reads HTTP by hand, to leave the CPU to the servers."""
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    answers = 0
    with closing(writer):
        while time.monotonic() < until:
            writer.write(f"GET {next(targets)} HTTP/1.1\r\nHost: site\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].partition(b"\r")[0]))
            assert body.count(b'"comment"') == 100, head + body
            answers += 1
    return answers


class Server:
    def __init__(self, running, name, url, command):
        """`command` makes the process's arguments from a database URL and a port."""
        self.name, self.url, self.port = name, url, claim_port()
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        arguments = command(f"{url}?application_name={name}", self.port)
        self.process = Child([sys.executable, "-m", *arguments], folder / "log")
        running.callback(self.process.kill)
        eventually(lambda: bool(self.first_page()))

    def first_page(self):
        assert self.process.poll() is None, self.process.output()
        try:
            with urllib.request.urlopen(f"http://{LOOPBACK}:{self.port}/threads/t7") as answer:
                return [(each["comment"], each["up"], each["down"]) for each in json.load(answer)["comments"]]
        except OSError:
            return None

    def cpu_seconds(self):
        """A PostgreSQL on another machine is left out."""
        sessions = sql(self.url, f"select pid from pg_stat_activity where application_name = '{self.name}'")
        processes = [psutil.Process(pid) for (pid,) in sessions if psutil.pid_exists(pid)]
        ours = [psutil.Process(self.process.pid), *(each for each in processes if "postgres" in each.name())]
        return sum(sum(each.cpu_times()[:2]) for each in ours)

    def rates(self, targets, clients, seconds):
        """Requests for each second by the clock, and for each CPU second, after a warm-up half as long."""

        async def load(seconds):
            until = time.monotonic() + seconds
            return sum(await asyncio.gather(*(ask(self.port, targets, until) for _ in range(clients))))

        asyncio.run(load(seconds / 2))
        cpu, start = self.cpu_seconds(), time.monotonic()
        answers = asyncio.run(load(seconds))
        return answers / (time.monotonic() - start), answers / (self.cpu_seconds() - cpu)


CASES = {
    "skewed, 100 votes": (skewed, CLIENTS, partial(voting, 100)),
    "skewed, 1000 votes": (skewed, CLIENTS, partial(voting, 1000)),
    "no reuse": (never_repeated, CLIENTS, lambda *_: nullcontext()),
    "one client": (never_repeated, 1, lambda *_: nullcontext()),
}


def measure(case, ours, peer, seeds, seconds):
    make_targets, clients, meanwhile = CASES[case]
    rates, cpu_rates = {ours: [], peer: []}, {ours: [], peer: []}
    for turn, seed in enumerate(seeds):
        with meanwhile(ours.url, seed):
            for server in (peer, ours) if turn % 2 else (ours, peer):
                rate, cpu_rate = server.rates(make_targets(random.Random(f"{case} {seed}")), clients, seconds)
                rates[server].append(rate)
                cpu_rates[server].append(cpu_rate)
        assert ours.first_page() == peer.first_page()
    ratios, cpu_ratios = ([a / b for a, b in zip(*each.values(), strict=True)] for each in (rates, cpu_rates))
    return {
        "case": case,
        "ours": round(statistics.median(rates[ours])),
        "peer": round(statistics.median(rates[peer])),
        "unit": "requests a second",
        "ratio": round(statistics.median(ratios), 2),
        "range": [round(min(ratios), 2), round(max(ratios), 2)],
        "cpu_ratio": round(statistics.median(cpu_ratios), 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[1, 2, 3])
    parser.add_argument("--postgres", help="a server's URL with no database name")
    parser.add_argument(
        "--driver", choices=DRIVERS, default="psycopg", help="the peer's; install asyncpg to use it"
    )
    parser.add_argument("--seconds", type=float, default=6, help="for each server, seed and case")
    parser.add_argument("--case", choices=CASES, action="append", help="by default all")
    options = parser.parse_args()
    with ExitStack() as running:
        postgres = options.postgres or running.enter_context(servers.Postgres()).url
        url = running.enter_context(servers.fresh_database(postgres))
        fill(url)

        def serve(database, port):
            return ["betarank", "serve", "--database", database, "--http", f"{LOOPBACK}:{port}"]

        def plain(database, port):
            return ["benchmarks.interfaces.plain_server", options.driver, database, str(port)]

        ours, peer = Server(running, "ours", url, serve), Server(running, "peer", url, plain)
        for case in options.case or CASES:
            print(json.dumps(measure(case, ours, peer, options.seeds, options.seconds)), flush=True)


if __name__ == "__main__":
    main()
