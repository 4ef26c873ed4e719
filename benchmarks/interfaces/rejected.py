"""`betarank rejected` on a flood, against a plain consumer's loop. Prints one JSON line a case.

Run: python -m benchmarks.interfaces.rejected RECORDS [--brokers HOST:PORT]. A real worker rejects the
records. The peer neither sorts them nor looks for repeats.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from benchmarks.interfaces.commands import BETARANK, PARTITIONS, race, report
from tests import servers
from tests.integration.floods import status_bytes
from tests.integration.operating import metrics
from tests.integration.site import Site, eventually

CONFLUENT = """
import collections, sys
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
brokers, topic, unread, form = *sys.argv[1:3], int(sys.argv[3]), sys.argv[4]
config = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
config |= {"isolation.level": "read_committed", "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
consumer, counts = Consumer({"bootstrap.servers": brokers, **config}), collections.Counter()
consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(unread)])
while unread:
    for record in consumer.consume(10_000, 0.02):
        if record.error():
            unread -= 1
        elif form == "jsonl":
            sys.stdout.buffer.write(record.value() + b"\\n")
        else:
            counts[dict(record.headers())["betarank.reason"]] += 1
consumer.close()
"""


def peak_megabytes(command):
    """Mapped files aside, as for `--memory`."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, status_bytes(child.pid, "RssAnon"))
            time.sleep(0.005)
    return peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=int)
    parser.add_argument("--brokers")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with ExitStack() as running:
        brokers = options.brokers or running.enter_context(servers.kafka_cluster())[0].address
        prefix = running.enter_context(servers.fresh_prefix(brokers))
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        with redirect_stdout(sys.stderr), Site(brokers, prefix, folder, partitions=PARTITIONS) as site:
            worker = site.worker()
            site.send(
                {"thread": f"t3_{n % 5000:x}", "comment": f"t1_{n:x}", "voter": f"t2_{7 * n:x}", "vote": "up"}
                for n in range(options.records)
            )
            eventually(lambda: metrics(worker)["betarank_rejects_total"] == options.records)
        for form in ("table", "jsonl"):
            ours = [BETARANK, "rejected", "--brokers", brokers, "--prefix", prefix, "--format", form]
            peer = [sys.executable, "-c", CONFLUENT, brokers, site.topic("rejected"), str(PARTITIONS), form]
            case = f"{options.records} rejected records as {form} against confluent-kafka"
            report(case, peak_megabytes(ours), peak_megabytes(peer), "MB")
            race(case, ours, peer, options.rounds, ["s", "CPU s"])


if __name__ == "__main__":
    main()
