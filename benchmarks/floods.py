"""Flood a worker with junk, and measure what that costs a partition that gets none.

    python -m benchmarks.floods [--partitions N] [CASE ...]

Prints one JSON line a case. The worker is ended at the caps of benchmarks/limits.py.
"""

import argparse
import json
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.limits import SECONDS_MAX, Probe, check_caps, quietly
from betarank.columns.texts import Texts
from betarank.events.partitioner import partitions_of
from tests import servers
from tests.integration.floods import peak_bytes, send_batches
from tests.integration.operating import metrics
from tests.integration.site import Site


def broken_json():
    rng = random.Random(1)
    return [b'{"thread": "t", "comment": %d, "vote": "up"' % rng.randrange(100) for _ in range(200_000)]


# Each partition's batch, its codec, the rejects that it makes, and any headers of its records.
CASES = {
    "empty": lambda: ([b""] * 1_000_000, "zstd", 1_000_000),
    "broken": lambda: (broken_json(), "zstd", 200_000),
    "headers": lambda: ([b""] * 200, "zstd", 200, [("", None)] * 8000),
    "large": lambda: ([bytes(2**20)] * 31, "gzip", 31),
    "bomb": lambda: ([bytes(2**20)] * 840, "zstd", 1),
}


def flood(site, values, codec, rejects, headers=()):
    flooded = site.partitions - 1  # The last gets only the probe's votes.
    site.create_topic("votes", {"max.message.bytes": str(2**23)})
    worker, deadline = site.worker(), time.monotonic() + SECONDS_MAX
    thread = next(n for n in map(str, range(999)) if partitions_of(Texts.of([n]), flooded + 1) == flooded)
    with closing(Probe(site, thread, flooded)) as probe, ThreadPoolExecutor() as pool:
        send_batches(site, range(flooded), values, codec, headers)

        def watch():
            start, slowest = time.monotonic(), 0
            while metrics(worker)["betarank_rejects_total"] < flooded * rejects:
                asked = time.monotonic()
                assert worker.get("/livez")[0] == 200
                slowest = max(slowest, time.monotonic() - asked)
                check_caps(psutil.Process(worker.pid), deadline)
                time.sleep(0.1)
            return {"seconds": time.monotonic() - start, "livez_seconds": slowest}

        watched = pool.submit(watch)
        figures = {"other_partition_seconds": max(probe.waits_until(watched))} | watched.result()
    return figures | {"peak_mib": peak_bytes(worker) / 2**20, "loop_delay_under": loop_delay(worker)}


def loop_delay(worker):
    """The least bucket of the histogram that holds all of the event loop's delays."""
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    [delays] = [family.samples for family in families if family.name == "betarank_loop_delay_seconds"]
    buckets = [(sample.value, float(sample.labels["le"])) for sample in delays if "le" in sample.labels]
    return min(bound for count, bound in buckets if count == buckets[-1][0])


def main(names, flooded):
    with ExitStack() as running:
        brokers = os.environ.get("BETARANK_TEST_BROKERS")
        brokers = brokers or running.enter_context(servers.kafka_cluster())[0].address
        for name in names:
            with servers.fresh_prefix(brokers) as prefix, tempfile.TemporaryDirectory() as folder:
                site = Site(brokers, prefix, Path(folder), partitions=flooded + 1)
                try:
                    figures = flood(site, *CASES[name]())
                finally:
                    quietly(site.close)
            print(json.dumps({"case": name} | {k: round(v, 3) for k, v in figures.items()}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--partitions", type=int, default=12, help="those that get the junk")
    options = parser.parse_args()
    main(options.cases or CASES, options.partitions)
