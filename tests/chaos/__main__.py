"""The full chaos run: `python -m tests.chaos --seed N`. docs/chaos.md describes it."""

import argparse
import random
import shutil
import signal
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests import servers
from tests.chaos.trial import Trial, assignment
from tests.integration.site import Site

WORKERS, BROKERS, PARTITIONS, SESSION_SECONDS = 3, 3, 4, 3
FAULTS = {"kill": 30, "pause": 5, "leave": 3, "cold_start": 1}
FAULTS |= {"kill_broker": 3, "pause_broker": 1, "restart_database": 3}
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


class Chaos:
    """Each fault is a method. A dead server stays down until the next fault has struck."""

    def __init__(self, trial, brokers, postgres, rng):
        self.trial, self.brokers, self.postgres, self.rng = trial, brokers, postgres, rng
        self.fired, self.stalls, self.compacted = Counter(), [], ""
        self._repairs = []

    def run(self):
        trial, start = self.trial, time.monotonic()
        plan = [fault for fault, count in FAULTS.items() if fault != "cold_start" for _ in range(count)]
        self.rng.shuffle(plan)
        plan.insert(len(plan) * 3 // 4, "cold_start")
        hurried = [self.rng.random() < 0.3 for _ in plan]
        self._fill()
        trial.wait_for_rankings()
        self._first_records = self._changelog()
        for fault, hurry in zip(plan, hurried, strict=True):
            getattr(self, fault)()
            self.fired[fault] += 1
            if fault not in ("kill_broker", "restart_database"):
                self._mend()
            if hurry:  # The next fault strikes a group that is still rebalancing or recovering.
                time.sleep(self.rng.uniform(0, SESSION_SECONDS))
            else:
                self.stalls.append(trial.wait_for_rankings())
            outcome = "not awaited" if hurry else f"rankings after {self.stalls[-1]:.1f} s"
            print(f"{time.strftime('%X')} {time.monotonic() - start:4.0f} s  {fault}: {outcome}", flush=True)
        self._mend()

    def kill(self):
        self.trial.kill(self._leader())
        self._fill()

    def leave(self):
        self.trial.stop(self._leader())
        self._fill()

    def pause(self):
        zombie = self._leader()
        zombie.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 0.5)
        self.trial.wait_for_rankings()  # So its partitions have new owners.
        zombie.send_signal(signal.SIGCONT)

    def kill_broker(self):
        broker = self._spare_broker()
        broker.kill()
        self._repairs.append(broker.launch)

    def pause_broker(self):
        """As when its host dies: connections stay open, and nothing answers."""
        process = self._spare_broker()._child
        process.send_signal(signal.SIGSTOP)
        self.stalls.append(self.trial.wait_for_rankings())
        print(f"with a broker paused: rankings after {self.stalls[-1]:.1f} s", flush=True)
        process.send_signal(signal.SIGCONT)

    def restart_database(self):
        self._mend()
        self.rng.choice([self.postgres.kill, self.postgres.stop])()
        self._repairs.append(self.postgres.start)

    def cold_start(self):
        def compacted():
            gone = self._first_records - self._changelog()
            return len({partition for partition, _ in gone}) == PARTITIONS

        self.trial.wait(compacted)
        for worker in list(self.trial.running):
            self.trial.kill(worker)
        left = self._changelog()
        offsets = sum(dict(sorted(left)).values())
        self.compacted = f"{len(left):,} records left in {offsets:,} offsets"
        self._fill()

    def _leader(self):
        """A worker that leads a partition."""
        leaders = self.trial.wait(lambda: [w for w in self.trial.running if assignment(w)[0]])
        return leaders[int(self.rng.random() * len(leaders))]

    def _spare_broker(self):
        self._mend()
        self.trial.wait(self._in_sync)  # Three copies survive one loss at a time.
        return self.rng.choice(self.brokers)

    def _mend(self):
        while self._repairs:
            self._repairs.pop()()

    def _fill(self):
        while len(self.trial.running) < WORKERS:
            self.trial.start()

    def _changelog(self):
        return {(record.partition(), record.offset()) for record in self.trial.site.records("changelog")}

    def _in_sync(self):
        topics = self.trial.site.admin.list_topics(timeout=30).topics.values()
        return all(
            len(partition.isrs) == BROKERS for topic in topics for partition in topic.partitions.values()
        )


def main(seed):
    folder, start = Path(tempfile.mkdtemp(prefix="betarank-chaos-")), time.monotonic()
    print(f"The workers' logs are in {folder}, which stays if the run fails.", flush=True)
    with servers.kafka_cluster(BROKERS, CLUSTER) as brokers, servers.Postgres() as postgres:
        addresses = ",".join(broker.address for broker in brokers)
        site = Site(addresses, "chaos", folder, f"{postgres.url}/postgres", PARTITIONS)
        site.client |= CLIENTS
        site.create_topic("changelog", COMPACTED | {"delete.retention.ms": "30000"})
        site.create_topic("rankings", COMPACTED)
        with Trial(site, SESSION_SECONDS, seed) as trial:
            chaos = Chaos(trial, brokers, postgres, random.Random(seed))
            chaos.run()
            truth = trial.check()
            for worker in list(trial.running):
                trial.stop(worker)
    assert chaos.fired == FAULTS, f"only {chaos.fired} fired"
    shutil.rmtree(folder)
    tallies = sum(len(states) for reader in (trial.topic, trial.sql) for states in reader.seen.values())
    print(f"Seed {seed} passed in {time.monotonic() - start:.0f} s: {dict(chaos.fired)}")
    print(f"{truth.records:,} records, {len(truth.rejected):,} of them rejected")
    print(
        f"{trial.topic.reads:,} rankings and {trial.sql.reads:,} SQL snapshots, with {tallies:,} new tallies"
    )
    print(f"Changelog at the cold start: {chaos.compacted}")
    print(
        f"Wait for rankings: median {statistics.median(chaos.stalls):.1f} s, most {max(chaos.stalls):.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the events and the order of the faults")
    main(parser.parse_args().seed)
