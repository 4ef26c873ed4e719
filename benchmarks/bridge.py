"""Time `betarank bridge` on a backlog of Debezium's records, against a plain confluent-kafka loop.

    python -m benchmarks.bridge --changes 3000000 --seed 41 42 43

The records have the fields and the batches that Connect writes by default. The clock runs from a runner's
start until its group's offsets reach the topics' ends, and a worker then checks every tally. With
`--votes-first` no comment is there until all votes have been read. The loop uses `json`, keeps its
state in dicts and has no transactions. Prints one JSON line a run, and the ratios.
"""

import io
import json
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, redirect_stdout
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.race import loads, setup
from benchmarks.race.ratios import ratios
from betarank.local.child import Child
from tests import servers
from tests.integration.bridging import Bridge
from tests.integration.site import Site, eventually

SOURCE = (
    '{"version":"3.3.1.Final","connector":"postgresql","name":"site","ts_ms":%(ms)d,"snapshot":"false",'
    '"db":"site","sequence":"[\\"%(n)d\\",\\"%(n)d\\"]","ts_us":%(us)d,"ts_ns":%(us)d000,"schema":"public",'
    '"table":"comment_votes","txId":%(n)d,"lsn":%(n)d,"xmin":null}'
)
RECORD = (
    f'{{"before":null,"after":%(row)s,"source":{SOURCE},"transaction":null,"op":"c","ts_ms":%(ms)d,'
    '"ts_us":%(us)d,"ts_ns":%(us)d000}'
)
VOTE = '{"person_id":%d,"comment_id":%d,"score":%d,"published":"2027-01-02T10:49:11.793115Z"}'
COMMENT = (
    '{"id":%d,"post_id":%d,"parent_id":null,"created_at":"2027-01-02T10:49:09.210049Z","deleted":false,'
    '"removed":false,"distinguished":false}'
)
HEADERS = {
    "__debezium.context.connectorLogicalName": "site",
    "__debezium.context.taskId": "0",
    "__debezium.context.connectorName": "postgresql",
}


def publish(site, table, rows):
    """Returns how many. Each row is a key and its columns, as JSON."""
    producer, start = Producer(site.client | {"batch.size": 16_384}), time.time_ns() // 1000
    for n, (key, row) in enumerate(rows, 1):
        value = RECORD % {"row": row, "n": 45_000_000 + n, "us": start + n, "ms": (start + n) // 1000}
        producer.produce(site.topic(f"site.{table}"), value, key, headers=HEADERS)
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return n


def plain_loop(brokers, prefix):
    client = {"bootstrap.servers": brokers, "log_level": 2}
    consumer = Consumer(client | {"group.id": f"{prefix}-loop", "enable.auto.commit": False})
    producer = Producer(client | {"enable.idempotence": True, "queue.buffering.max.messages": 10**6})
    consumer.assign(
        [TopicPartition(f"{prefix}.site.{table}", 0, 0) for table in ("comments", "comment_votes")]
    )
    threads, waiting, committed_at = {}, defaultdict(list), 0

    def send(thread, event):
        producer.produce(f"{prefix}.loop", json.dumps(event | {"thread": thread}), str(thread))

    while True:
        records = consumer.consume(5000, 0.05)
        for record in records:
            change = json.loads(record.value())
            row, version = change["after"], change["ts_us"]
            if "score" not in row:
                threads[row["id"]] = row["post_id"]
                status = "hidden" if row["deleted"] or row["removed"] else "visible"
                event = {
                    "type": "comment",
                    "comment": row["id"],
                    "parent": row["parent_id"],
                    "status": status,
                }
                for each in (
                    event | {"created": row["created_at"], "version": version},
                    *waiting.pop(row["id"], ()),
                ):
                    send(row["post_id"], each)
                continue
            event = {
                "comment": row["comment_id"],
                "voter": row["person_id"],
                "vote": row["score"],
                "version": version,
            }
            if row["comment_id"] in threads:
                send(threads[row["comment_id"]], event)
            else:
                waiting[row["comment_id"]].append(event)
        producer.poll(0)
        if time.monotonic() > committed_at + (1 if records else 0):
            producer.flush()
            consumer.commit()
            committed_at = time.monotonic()


def wait_for(site, group, child, counts, figures):
    """Until the group has read so many records of each table."""
    places = [TopicPartition(site.topic(f"site.{table}"), 0) for table in counts]
    process = psutil.Process(child.pid)
    with closing(Consumer(site.client | {"group.id": f"{site.prefix}-{group}"})) as watcher:
        while [place.offset for place in watcher.committed(places, 30)] != list(counts.values()):
            assert child.poll() is None, child.output()
            memory = process.memory_info()
            figures["peak_mb"] = max(figures.get("peak_mb", 0), (memory.rss - memory.shared) >> 20)
            time.sleep(0.05)
    figures["cpu_s"] = round(sum(process.cpu_times()[:2]), 1)


def check(site, load):
    site.worker()
    expected = {(int(comment[3:], 16), *tally) for (_, comment), tally in load.tallies().items()}
    totals, query = [(sum(u + d for _, u, d in expected),)], "from betarank_comments"
    eventually(lambda: site.query(f"select sum(up + down) {query}") == totals, 600)
    eventually(lambda: set(site.query(f"select cast(comment as integer), up, down {query}")) == expected)


def run(runner, options, load):
    votes = zip(load.voter.tolist(), load.comment.tolist(), load.vote.tolist(), strict=True)
    votes = ((f'{{"person_id":{row[0]},"comment_id":{row[1]}}}', VOTE % row) for row in votes)
    threads = dict(zip(load.comment.tolist(), load.thread.tolist(), strict=True))
    comments = ((f'{{"id":{row[0]}}}', COMMENT % row) for row in threads.items())
    with (
        redirect_stdout(io.StringIO()),  # A site prints its logs.
        tempfile.TemporaryDirectory() as folder,
        servers.fresh_prefix(options.brokers) as prefix,
        Site(options.brokers, prefix, Path(folder), partitions=1) as site,
    ):
        for topic, partitions in (("site.comments", 1), ("site.comment_votes", 1), ("votes", 4), ("loop", 4)):
            site.partitions = partitions
            site.create_topic(topic)
        counts, figures = {"comment_votes": publish(site, "comment_votes", votes)}, {}
        if not options.votes_first:
            counts["comments"] = publish(site, "comments", comments)
        start = time.monotonic()
        if runner == "betarank":
            child, group = Bridge(site, *["--memory", options.memory] * bool(options.memory)), "bridge"
        else:
            command = [sys.executable, "-m", "benchmarks.bridge", "loop", options.brokers, prefix]
            child, group = Child(command, Path(folder, "loop.log")), "loop"
            site.callback(child.kill)
        wait_for(site, group, child, counts, figures)
        if options.votes_first:
            counts["comments"] = publish(site, "comments", comments)
            wait_for(site, group, child, counts, figures)
        figures["changes_per_s"] = round(sum(counts.values()) / (time.monotonic() - start))
        child.kill()
        if runner == "betarank":
            check(site, load)
        return figures


def main():
    parser = setup.parser("python -m benchmarks.bridge", __doc__)
    parser.add_argument("--changes", type=int, default=3_000_000, help="how many votes")
    parser.add_argument("--votes-first", action="store_true")
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    options, lines = parser.parse_args(), []
    with setup.servers_for(options):
        run("betarank", options, loads.make("site", setup.WARM_UP_VOTES, 0))
        for turn, seed in enumerate(options.seed):
            load = loads.make("site", options.changes, seed)
            for runner in ("betarank", "loop")[:: -1 if turn % 2 else 1]:
                lines.append({"runner": runner, "seed": seed} | run(runner, options, load))
                print(json.dumps(lines[-1]), flush=True)
    print(*ratios(lines), sep="\n")


if __name__ == "__main__":
    plain_loop(*sys.argv[2:]) if sys.argv[1:2] == ["loop"] else main()
