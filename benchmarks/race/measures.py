"""What is timed. Each measure takes a lane and returns its figures."""

import itertools
import json
import statistics
import time
from array import array
from collections import Counter
from dataclasses import replace

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.race.delays import PROBES_PER_S, Probe, delays, percentiles
from benchmarks.race.lane import Lane
from benchmarks.race.loads import VOTERS, group_key, last_of_each
from benchmarks.race.runners import is_betarank
from benchmarks.race.track import Track

# Long enough to take in a worker's slowest periodic chore, and many ticks of the CPU clock.
IDLE_S = 30
# Seconds between looks at SQL while a start is timed: about 1% of one.
START_POLL_S = 0.02
# An empty worker's starts. Their median divides the other figures, so it should be steady.
EMPTY_STARTS = 3
# Threads with a steady flow of votes in `cold`: enough to keep every one of four partitions busy, as a rule.
BUSY_THREADS = 12
# Probes of each kind in `cold`. With fewer than the least, a p99 rests on too few of them.
COLD_PROBES, COLD_PROBES_MIN = 1000, 500
# Probes that `cold` ignores while the busy threads come into memory: three seconds' worth.
WARM_UP_PROBES = 300
# Seconds of votes in `steady`.
STEADY_S = 30
LOAD_ROWS = "from betarank_rankings where substr(thread, 1, 3) = 't3_'"


def backlog(lane):
    expected = lane.track.tallies
    ups, downs = (sum(tally[side] for tally in expected.values()) for side in (0, 1))
    ended = lane.shows(lane.track.fill())
    start = lane.launch()
    lane.wait(ended)
    totals = [(len(expected), ups, downs)]
    end = lane.wait(lambda: lane.query(f"select count(*), sum(up), sum(down) {LOAD_ROWS}") == totals)
    cpu = lane.cpu_seconds()
    check_sql(lane)
    end = max(end, _last_publication(lane, expected))
    return _rates(lane, end - start, cpu)


def check_sql(lane):
    rows = lane.query(f"select thread, parent, comment, up, down {LOAD_ROWS}")
    if {(group_key(t, p), c): (up, down) for t, p, c, up, down in rows} != lane.track.tallies:
        raise SystemExit(f"{lane.runner}: wrong tallies in SQL")


def ceiling(lane):
    lane.track.fill()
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
    latest, totals = {}, Counter(group for group, _ in expected)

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

    with lane.reader(lane.site.topic("rankings")) as consumer:
        lane.wait(all_right)
    return max(latest[group][1] for group in totals) / 1000


def recovery(lane):
    _crash(lane)
    lane.peak_bytes = 0
    seconds = _time_start(lane, keep_disk=False)
    return {"recovery_s": round(seconds, 1), "recovery_peak_mb": lane.peak_bytes >> 20}


def restart(lane):
    lane.stop()
    stopped = _time_start(lane)
    _crash(lane)
    killed = _time_start(lane)
    with Track(lane.options, None) as track, Lane(lane.runner, track) as other:
        starts = []
        for _ in range(1 + EMPTY_STARTS):
            starts.append(_time_start(other))
            other.stop()
    empty = statistics.median(starts[1:])  # The first created the topics and the tables.
    figures = {"restart_s": stopped, "restart_killed_s": killed, "empty_start_s": empty}
    figures |= {"restart_to_empty": stopped / empty, "restart_killed_to_empty": killed / empty}
    return {name: round(figure, 2) for name, figure in figures.items()}


def _crash(lane):
    lane.kill()
    time.sleep(lane.options.downtime)


def _time_start(lane, keep_disk=True):
    """Seconds from launch until SQL shows a new vote on every partition."""
    marked = lane.shows(lane.track.mark())
    start = lane.launch(keep_disk)
    return lane.wait(marked, START_POLL_S) - start


def freshness(lane):
    _time_start(lane)
    count = len(lane.load.vote) * PROBES_PER_S // lane.options.rate
    probes = [Probe("probe", "c", None, n + 1) for n in range(count)]
    waits, cores = delays(lane, lane.load.records(), probes)
    return percentiles(waits[count // 4 :]) | {"cores": round(cores, 2)}  # The first quarter is warm-up.


def steady(lane):
    """The load's last votes come again from other voters. Betarank is restarted first, to empty its cache."""
    load, count = lane.load, STEADY_S * lane.options.rate
    tail = {name: getattr(load, name)[-count:] for name in ("thread", "comment", "vote")}
    voter = None if load.voter is None else load.voter[-count:] + VOTERS
    flow = replace(load, **tail, voter=voter, first_version=load.first_version + len(load.vote)).records()
    if is_betarank(lane.runner):
        lane.stop()
        _time_start(lane)
    topics = {name: _ends(lane, name) for name in lane.track.written()}
    lane.query("checkpoint")  # The worst case: after it, PostgreSQL logs all 8 KB of each page that changes.
    [(wal,)] = lane.query("select pg_current_wal_lsn()")
    probes = [Probe("probe", "c", None, n + 1) for n in range(STEADY_S * PROBES_PER_S)]
    waits, cores = delays(lane, flow, probes)
    [(wal_bytes,)] = lane.query(f"select pg_current_wal_lsn() - '{wal}'")
    written = {_short(lane, name): _bytes_after(lane, name, ends) for name, ends in topics.items()}
    votes = count + len(probes)
    written["wal"] = int(wal_bytes)
    figures = percentiles(waits[len(probes) // 4 :]) | {"cores": round(cores, 2)}
    return figures | {"bytes_per_vote": {k: round(n / votes) for k, n in written.items()}}


def _ends(lane, topic):
    with lane.reader(topic) as consumer:
        return [
            TopicPartition(topic, each.partition, consumer.get_watermark_offsets(each)[1])
            for each in consumer.assignment()
        ]


def _bytes_after(lane, topic, places):
    """Of keys and values, before compression."""
    with lane.reader(topic) as consumer:
        starts, total = {place.partition: place.offset for place in places}, 0
        unread = set(starts)
        while unread:
            for record in consumer.consume(10_000, 0.1):
                if record.error():
                    unread.discard(record.partition())
                elif record.offset() >= starts[record.partition()]:
                    total += len(record.key() or b"") + len(record)
    return total


def _short(lane, topic):
    return topic.replace(lane.prefix, "").lstrip(".-")


def cold(lane):
    """First only the busy threads are probed, and then they and the cold ones by turns.

    The first part shows whether the cold votes hold up the busy ones, which would flatter the ratio.
    """
    rng, votes = np.random.default_rng(0), np.bincount(lane.load.thread)
    wanted = min(BUSY_THREADS + COLD_PROBES, np.count_nonzero(votes))
    if wanted < BUSY_THREADS + COLD_PROBES_MIN:
        raise SystemExit(f"cold needs a load of {BUSY_THREADS + COLD_PROBES_MIN} threads, not {wanted}")
    threads = [f"t3_{t:x}" for t in rng.choice(len(votes), wanted, replace=False, p=votes / votes.sum())]
    best = "select comment, up from betarank_rankings where thread = '{}' and parent is null"
    ranked = {thread: lane.query(f"{best.format(thread)} order by position limit 100") for thread in threads}
    busy, stored = threads[:BUSY_THREADS], threads[BUSY_THREADS:]
    turns, probed = itertools.cycle(busy), Counter()

    def probe(thread):
        probed[thread] += 1
        comment, up = ranked[thread][0]
        return Probe(thread, comment, f"probe-{probed[thread]}", up + probed[thread])

    def flow():
        """It spares each thread's best comment, whose upvotes count the probes."""
        others = {thread: ["new", *(comment for comment, _ in ranked[thread][1:])] for thread in busy}
        for n, thread in enumerate(itertools.cycle(busy)):
            comment, vote = (
                others[thread][rng.integers(len(others[thread]))],
                1 if rng.random() < 0.75 else -1,
            )
            event = {"thread": thread, "comment": comment, "vote": vote, "voter": f"flow-{n}"}
            yield thread.encode(), json.dumps(event)

    alone = [probe(next(turns)) for _ in range(WARM_UP_PROBES + len(stored))]
    mixed = [probe(each) for thread in stored for each in (next(turns), thread)]
    lane.stop()
    _time_start(lane)
    waits, _ = delays(lane, flow(), alone + mixed)
    figures = percentiles(waits[WARM_UP_PROBES : len(alone)], "busy_alone_")
    figures |= percentiles(waits[len(alone) :: 2], "busy_") | percentiles(waits[len(alone) + 1 :: 2], "cold_")
    for p in ("p50", "p99"):
        figures[f"cold_to_busy_{p}"] = round(figures[f"cold_{p}_ms"] / figures[f"busy_{p}_ms"], 2)
    return figures | {"probes": len(stored)}


def idle(lane):
    cpu = lane.cpu_seconds()
    time.sleep(IDLE_S)
    lane.wait(lambda: True)  # A runner that has died would look thrifty.
    return {"partitions": lane.options.partitions, "cores": round((lane.cpu_seconds() - cpu) / IDLE_S, 4)}


def sizes(lane):
    """Bytes per vote in each topic that the runner wrote, and in its folder."""
    written = {_short(lane, name): name for name in lane.track.written()}
    topics = {short: _topic_size(lane, name) for short, name in written.items()}
    return {"bytes_per_vote": topics | {"folder": round(lane.folder_bytes() / len(lane.load.vote), 1)}}


def _topic_size(lane, topic):
    """`stored`: as the broker holds it now, compressed. `compacted`: each key's last record, uncompressed."""
    # Keys are kept as hashes, as there can be one for each vote.
    received, keys, lengths = [], array("q"), array("q")
    reporting = {"statistics.interval.ms": 200, "stats_cb": lambda s: received.append(json.loads(s))}
    with lane.reader(topic, reporting | {"fetch.wait.max.ms": 500}) as consumer:
        unread = {assigned.partition for assigned in consumer.assignment()}
        while unread:
            for record in consumer.consume(10_000, 0.1):
                if record.error():
                    unread.discard(record.partition())
                else:
                    keys.append(hash((record.partition(), record.key())))
                    lengths.append(len(record.key() or b"") + len(record) if len(record) else 0)
        reports = len(received)
        while len(received) < reports + 2:
            consumer.poll(0.1)
    compacted = int(np.asarray(lengths)[last_of_each(np.asarray(keys))].sum())
    totals = {"stored": received[-1]["rx_bytes"], "compacted": compacted}
    return {name: round(total / len(lane.load.vote), 1) for name, total in totals.items()}


# In the order in which they run: the first ones need the runner as the backlog left it.
AFTER_BACKLOG = {measure.__name__: measure for measure in (idle, sizes, steady, restart, cold, recovery)}
