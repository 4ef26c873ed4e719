"""What is timed. Each measure takes a lane and returns its figures."""

import itertools
import json
import threading
import time
from collections import Counter

import numpy as np

from benchmarks.race.loads import group_key

# Long enough to take in a worker's slowest periodic chore, and many ticks of the CPU clock.
IDLE_S = 30
PROBES_PER_S = 100
PROBE = (b"probe", b'{"thread":"probe","comment":"c","vote":1}')
LOAD_ROWS = "from betarank_rankings where substr(thread, 1, 3) = 't3_'"


def backlog(lane):
    expected = lane.load.tallies()
    totals = [(len(expected), *map(sum, zip(*expected.values(), strict=True)))]
    lane.send(lane.load.records())
    marked = lane.mark("end")
    start = lane.launch()
    lane.wait(marked)
    end = lane.wait(lambda: lane.query(f"select count(*), sum(up), sum(down) {LOAD_ROWS}") == totals)
    cpu = lane.cpu_seconds()
    rows = lane.query(f"select thread, parent, comment, up, down {LOAD_ROWS}")
    if {(group_key(t, p), c): (up, down) for t, p, c, up, down in rows} != expected:
        raise SystemExit(f"{lane.runner}: wrong tallies in SQL")
    end = max(end, _last_publication(lane, expected))
    return _rates(lane, end - start, cpu)


def ceiling(lane):
    lane.send(lane.load.records())
    lane.mark("end")
    start = lane.launch()
    end = lane.wait(lambda: "decoded" in lane.output())
    return _rates(lane, end - start, lane.cpu_seconds())


def _rates(lane, seconds, cpu):
    votes = len(lane.load.vote)
    return {
        "votes_per_s": round(votes / seconds),
        "votes_per_cpu_s": round(votes / cpu),
        "peak_mb": lane.peak_bytes >> 20,
    }


def _last_publication(lane, expected):
    """Wait until every group's last ranking has the right tallies; return when the last was written."""
    consumer, latest = lane.reader(lane.site.topic("rankings")), {}
    totals = Counter(group for group, _ in expected)

    def right(group):
        if not (value := latest.get(group, (None,))[0]):
            return False
        ranking = json.loads(value)
        shown = {(group, row["comment"]): (row["up"], row["down"]) for row in ranking["comments"]}
        whole = (ranking["total"], len(shown)) == (totals[group], min(100, totals[group]))
        return whole and shown.items() <= expected.items()

    def all_right():
        while records := consumer.consume(10_000, 0.5):
            latest.update((r.key().decode(), (r.value(), r.timestamp()[1])) for r in records if not r.error())
        return all(map(right, totals))

    lane.wait(all_right)
    return max(latest[group][1] for group in totals) / 1000


def recovery(lane):
    backlog(lane)
    lane.kill()
    time.sleep(lane.options.downtime)
    marked = lane.mark("back")
    start = lane.launch()
    return {"recovery_s": round(lane.wait(marked) - start, 1)}


def freshness(lane):
    marked = lane.mark("ready")
    lane.launch()
    lane.wait(marked)
    consumer, stop = lane.reader(lane.site.topic("rankings")), threading.Event()
    sent, seen = [], []

    def watch():
        while not stop.is_set():
            record = consumer.poll(0.1)
            if record is not None and not record.error() and record.key() == PROBE[0]:
                count = json.loads(record.value())["comments"][0]["up"]
                seen.extend([time.time()] * (count - len(seen)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    lane.callback(watcher.join)
    lane.callback(stop.set)
    records, rate = lane.load.records(), lane.options.rate
    start, cpu = time.time(), lane.cpu_seconds()
    for tick in range(len(lane.load.vote) * PROBES_PER_S // rate):
        lane.send(itertools.islice(records, rate // PROBES_PER_S))
        sent.append(time.time())
        lane.send([PROBE])
        time.sleep(max(0, start + (tick + 1) / PROBES_PER_S - time.time()))
    cores = (lane.cpu_seconds() - cpu) / (time.time() - start)
    lane.wait(lambda: len(seen) >= len(sent))
    delays = (np.array(seen) - sent)[len(sent) // 4 :] * 1000  # The first quarter is warm-up.
    p50, p99 = np.percentile(delays, [50, 99])
    return {"p50_ms": round(p50), "p99_ms": round(p99), "cores": round(cores, 2)}


def idle(lane):
    backlog(lane)
    cpu = lane.cpu_seconds()
    time.sleep(IDLE_S)
    lane.wait(lambda: True)  # A runner that has died would look thrifty.
    return {"partitions": lane.options.partitions, "cores": round((lane.cpu_seconds() - cpu) / IDLE_S, 4)}


def sizes(lane):
    """Bytes per vote in each topic that the runner wrote."""
    names = set(lane.site.admin.list_topics().topics) - {lane.site.topic("votes")}
    written = {
        name.replace(lane.prefix, "").lstrip(".-"): name for name in sorted(names) if lane.prefix in name
    }
    return {"bytes_per_vote": {short: _topic_size(lane, name) for short, name in written.items()}}


def _topic_size(lane, topic):
    """`stored`: as the broker holds it now, compressed. `compacted`: each key's last record, uncompressed."""
    received, latest = [], {}
    statistics = {"statistics.interval.ms": 200, "stats_cb": lambda s: received.append(json.loads(s))}
    consumer = lane.reader(topic, statistics | {"fetch.wait.max.ms": 500})
    unread = {assigned.partition for assigned in consumer.assignment()}
    while unread:
        for record in consumer.consume(10_000, 0.1):
            if record.error():
                unread.discard(record.partition())
            else:
                size = len(record.key() or b"") + len(record) if len(record) else 0
                latest[record.partition(), record.key()] = size
    reports = len(received)
    while len(received) < reports + 2:
        consumer.poll(0.1)
    totals = {"stored": received[-1]["rx_bytes"], "compacted": sum(latest.values())}
    return {name: round(total / len(lane.load.vote), 1) for name, total in totals.items()}


MEASURES = {measure.__name__: measure for measure in (backlog, recovery, freshness, idle)}
