"""`betarank serve` against a worker: its start, a first page and its memory. Prints one JSON line a case.

Run: python -m benchmarks.interfaces.serve [--brokers HOST:PORT] [--postgres URL]. `ours` is `serve`, and
`peer` an idle worker with the same 50,000 comments. Both have their kernels compiled.
"""

import argparse
import http.client
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path

import psutil

from benchmarks.interfaces.commands import report
from tests import servers
from tests.integration.floods import status_bytes
from tests.integration.site import Site, eventually
from tests.integration.test_serve import Server

COMMENTS, REQUESTS = 50_000, 500


def measure(start):
    began, process = time.perf_counter(), start()
    process.wait_until_ready()
    figures = {
        ("until ready", "s"): time.perf_counter() - began,
        ("until ready", "CPU s"): sum(psutil.Process(process.pid).cpu_times()[:2]),
    }
    times = []
    with closing(http.client.HTTPConnection(process.http, timeout=60)) as web:
        for _ in range(REQUESTS):
            began = time.perf_counter()
            web.request("GET", "/threads/t?limit=20")
            assert web.getresponse().read().count(b'"comment"') == 20
            times.append(1000 * (time.perf_counter() - began))
    figures["the first request", "milliseconds"] = times[0]
    figures["a first page, median", "milliseconds"] = statistics.median(times)
    figures["memory, mapped files aside", "MB"] = status_bytes(process.pid, "RssAnon") / 2**20
    process.stop()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers")
    parser.add_argument("--postgres", help="a server's URL with no database name")
    options = parser.parse_args()
    with redirect_stdout(sys.stderr), ExitStack() as running:
        brokers = options.brokers or running.enter_context(servers.kafka_cluster())[0].address
        postgres = options.postgres or running.enter_context(servers.Postgres()).url
        database = running.enter_context(servers.fresh_database(postgres))
        prefix = running.enter_context(servers.fresh_prefix(brokers))
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        site = running.enter_context(Site(brokers, prefix, folder, database))
        first = site.worker()
        site.send(
            {"type": "counts", "thread": "t", "comment": n, "up": n % 97, "down": 1} for n in range(COMMENTS)
        )
        eventually(lambda: site.query("SELECT count(*) FROM betarank_comments") == [(COMMENTS,)])
        first.stop()
        ours, peer = measure(lambda: Server(site)), measure(lambda: site.worker(data=first.data, ready=False))
    for case, unit in ours:
        report(case, ours[case, unit], peer[case, unit], unit)


if __name__ == "__main__":
    main()
