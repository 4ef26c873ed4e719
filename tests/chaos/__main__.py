"""The full chaos run: `python -m tests.chaos --seed N`. docs/chaos.md describes it."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests import quotas, servers
from tests.chaos.faults import LASTING, Faults
from tests.chaos.trial import Trial
from tests.integration.site import Site
from tests.java_client import JavaClient

BROKERS, PARTITIONS, SESSION_SECONDS = 3, 4, 3
# How often each method of `Faults` strikes.
TIMES = {"kill": 30, "pause": 5, "leave": 3, "cold_start": 1}
TIMES |= {"delete_store": 3, "restore_stores": 3, "damage_store": 4}
TIMES |= {"add_partitions": 2, "resize": 2, "lose_changelog": 2}
TIMES |= {"kill_broker": 3, "pause_broker": 1, "return_after_compaction": 2}
TIMES |= {"fetch_quota": 1, "produce_quota": 1, "request_quota": 1}
TIMES |= {"restart_database": 3, "kill_pooler": 2, "read_only_database": 2, "flood": 2, "bomb": 2}
CLUSTER = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "log.cleaner.backoff.ms": 2000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}
# Our own clients keep quiet about a dead broker, and soon try another.
CLIENTS = {"log_level": 0, "socket.timeout.ms": 5000, "socket.connection.setup.timeout.ms": 3000}
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "10000", "min.cleanable.dirty.ratio": "0.01"}
# Kafka itself loses or revives records if a broker is away for longer than it keeps nulls and markers.
CHANGELOG = COMPACTED | {"delete.retention.ms": "90000"}


def strike(faults, times, rng):
    """Returns how often each fault fired. A harm lasts through the next fault."""
    plan = [fault for fault, count in times.items() if fault != "cold_start" for _ in range(count)]
    rng.shuffle(plan)
    late = len(plan) * 3 // 4
    plan[late:late] = ["cold_start"] * times["cold_start"]
    hurried = [rng.random() < 0.3 for _ in plan]
    fired, start = Counter(), time.monotonic()
    for fault, hurry in zip(plan, hurried, strict=True):
        remark = getattr(faults, fault)()
        fired[fault] += 1
        if fault not in LASTING:
            faults.mend()
        if hurry:  # The next fault strikes a group that is still rebalancing or recovering.
            time.sleep(rng.uniform(0, SESSION_SECONDS))
        outcome = "not awaited" if hurry else f"rankings after {faults.measure_stall():.1f} s"
        name = f"{fault} ({remark})" if remark else fault
        print(f"{time.strftime('%X')} {time.monotonic() - start:4.0f} s  {name}: {outcome}", flush=True)
    faults.mend()
    faults.measure_stall()
    return fired


def main(seed, times):
    folder, start = Path(tempfile.mkdtemp(prefix="betarank-chaos-")), time.monotonic()
    print(f"The workers' logs are in {folder}, which stays if the run fails.", flush=True)
    with quotas.logging_throttles(), ExitStack() as stack:
        brokers = stack.enter_context(servers.kafka_cluster(BROKERS, CLUSTER))
        postgres = stack.enter_context(servers.Postgres())
        pooler = stack.enter_context(servers.PgBouncer(postgres.url, server_login_retry=1))
        addresses = ",".join(broker.address for broker in brokers)
        java = stack.enter_context(JavaClient(addresses))
        site = Site(addresses, "chaos", folder, f"{postgres.url}/postgres", PARTITIONS)
        site.client |= CLIENTS
        site.create_topic("changelog", CHANGELOG)
        site.create_topic("rankings", COMPACTED)
        trial = stack.enter_context(Trial(site, SESSION_SECONDS, seed, database=f"{pooler.url}/postgres"))
        rng = random.Random(seed)
        faults = Faults(trial, brokers, postgres, pooler, java, rng, CHANGELOG)
        fired, stalls = strike(faults, times, rng), faults.stalls
        trial.wait_for_loads()
        truth = trial.check()
        for worker in list(trial.running):
            trial.stop(worker)
    assert fired == times, f"only {fired} fired"
    assert all(truth.races), "no erasure, or no ban, came through another partition and before a closing"
    shutil.rmtree(folder)
    tallies = sum(len(states) for reader in (trial.topic, trial.sql) for states in reader.seen.values())
    print(f"Seed {seed} passed in {time.monotonic() - start:.0f} s: {dict(fired)}")
    print(f"{truth.records:,} records, {len(truth.rejected):,} of them rejected")
    print(
        "{:,} erasures and {:,} bans through another partition, between votes and a closing".format(
            *truth.races
        )
    )
    print(
        f"{trial.topic.reads:,} rankings and {trial.sql.reads:,} SQL snapshots, with {tallies:,} new tallies"
    )
    print(f"Wait for rankings: median {statistics.median(stalls):.1f} s, most {max(stalls):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the events and the order of the faults")
    parser.add_argument(
        "--only", nargs="+", choices=TIMES, metavar="FAULT", help="strike once for each of these: %(choices)s"
    )
    arguments = parser.parse_args()
    main(arguments.seed, Counter(arguments.only or TIMES))
