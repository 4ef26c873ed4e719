"""What the chaos run does to workers, servers and the votes topic."""

import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from confluent_kafka import KafkaException

from tests import quotas, segments
from tests.chaos.trial import assignment
from tests.disk.stores import REFILLED, damage, store_files
from tests.integration.site import PATIENCE_S
from tests.integration.writers import leave_open_transaction

WORKERS = 3
LASTING = {"kill_broker", "restart_database", "kill_pooler", "read_only_database"}
LASTING |= {"fetch_quota", "produce_quota", "request_quota"}
# Bytes a second on each broker, or percent of one of its threads: less than the load takes. Kafka never
# serves a batch of over ten seconds' worth, so the fetch quota can't be much lower.
QUOTAS = {"fetch": 60_000, "produce": 30_000, "request": 3}
# The pauses that the brokers must have imposed, in all, before a quota counts as having struck.
THROTTLED_SECONDS_MIN = 5
FLOOD_RECORDS = 200_000
# A bomb's batch unpacks to more than 32 MiB.
BOMB_RECORDS, BOMB_RECORD_BYTES = 4000, 10_000


class Faults:
    """Each is a method, which returns once it has struck, perhaps with a remark.

    Those in `LASTING` leave their harm for `mend` to undo.
    """

    def __init__(self, trial, brokers, postgres, pooler, java, rng, changelog_config):
        self.trial, self.site, self.rng = trial, trial.site, rng
        self.brokers, self.postgres, self.pooler, self.java = brokers, postgres, pooler, java
        self.stalls, self._repairs, self._changelog_config = [], [], changelog_config
        self._folders = [self.site.folder / f"data{number}" for number in range(WORKERS)]
        self._fill()
        trial.wait(lambda: all(map(store_files, self._folders)))
        trial.wait_for_rankings()
        for worker in trial.running:
            with worker.paused():
                shutil.copytree(worker.data, worker.data.with_suffix(".earlier"))
        self._first_records = self._changelog()

    def measure_stall(self):
        """The seconds until every partition has published again. `stalls` keeps them."""
        self.stalls.append(self.trial.wait_for_rankings())
        return self.stalls[-1]

    def mend(self):
        while self._repairs:
            self._repairs.pop()()

    # Workers

    def kill(self):
        self.trial.kill(self._leader())
        self._fill()

    def leave(self):
        self.trial.stop(self._leader())
        self._fill()

    def pause(self):
        zombie = self._leader()
        zombie.send_signal(signal.SIGSTOP)
        time.sleep(self.trial.session_timeout + 0.5)
        self.trial.wait_for_rankings()  # So its partitions have new owners.
        zombie.send_signal(signal.SIGCONT)

    def cold_start(self):
        def compacted():
            gone = self._first_records - self._changelog()
            return dict(gone).keys() == dict(self._first_records).keys()

        self.trial.wait(compacted)
        left = self._changelog()
        self._replace_all_workers(_delete_stores)
        return f"{len(left):,} records left in {sum(dict(sorted(left)).values()):,} offsets"

    # Local stores

    def delete_store(self):
        """First under its worker, which goes on with the open files."""
        worker = self._leader()
        with worker.paused():
            _delete_stores(worker.data)
        self.trial.wait_for_rankings()
        self.trial.kill(worker)
        self._fill()

    def restore_stores(self):
        """All workers at once, so that no standby stands in. Today's folders are the next time's copies."""

        def swap(folder):
            today = folder.rename(folder.with_suffix(".today"))
            folder.with_suffix(".earlier").rename(folder)
            today.rename(folder.with_suffix(".earlier"))

        self._replace_all_workers(swap)

    def damage_store(self):
        """That of an active partition, until its owner notices."""

        def refills():
            return sum(worker.output().count(REFILLED) for worker in self.trial.running)

        def noticed():
            worker, partition = self._leader(), self.rng.randrange(self.site.partitions)
            is_active = f'betarank_partition_active{{partition="{partition}"}} 1' in worker.get("/metrics")[1]
            with worker.paused():
                if refills() > before:
                    return True
                for path in store_files(worker.data, partition) * is_active:
                    damage(path)
            return False

        self.trial.wait_for_rankings()
        before = refills()
        self.trial.wait(noticed)

    # The operator

    def add_partitions(self):
        self._heal_kafka()
        count = self.site.partitions_of("votes") + 1
        self.site.set_partitions("votes", count)
        self.kill()
        self.trial.load.use_partitions(count)
        return f"to {count}"

    def resize(self):
        self._heal_kafka()
        self._end_all_workers()
        self.site.partitions += self.rng.choice([1, 2])
        kills = self._command("resize", self.site.partitions)
        self.trial.load.use_partitions(self.site.partitions_of("votes"))
        self._fill()
        return f"to {self.site.partitions}, killed {kills} times"

    def lose_changelog(self):
        """A worker is killed during the backup, and so is a later backup, which must leave the file alone."""
        self._heal_kafka()
        site, backup = self.site, self.site.folder / "backup"
        with ThreadPoolExecutor(1) as pool:
            taken = pool.submit(site.command, "backup", backup, sabotage=["slow-copies"])
            time.sleep(self.rng.uniform(2, 4))
            self.kill()
            taken.result()
        assert "struck" in site.command(
            "backup", backup, status=-signal.SIGKILL, sabotage=["kill-after-copy-1"]
        )
        self.trial.wait_for_rankings()
        self._end_all_workers()
        with self.trial.going_back():
            site.delete_topic("changelog")
            site.partitions = self.rng.randrange(3, site.partitions + 2)
            site.create_topic("changelog", self._changelog_config)
            kills = self._command("restore", backup, "--partitions", site.partitions)
        self._first_records = self._changelog()
        self._fill()
        return f"to {site.partitions}, killed {kills} times"

    def _end_all_workers(self):
        for worker in list(self.trial.running):
            is_gentle = self.rng.random() < 0.5 and "assigned" in worker.output()
            (self.trial.stop if is_gentle else self.trial.kill)(worker)

    def _command(self, *words):
        """Killed once while it claims the partitions, and then at later commits. Returns how often."""
        claims, kills = 2 * self.site.partitions, 0
        for commit in (
            self.rng.randrange(claims),
            claims + self.rng.randrange(6),
            claims + self.rng.randrange(20),
        ):
            fault = f"kill-{self.rng.choice(['before', 'after'])}-commit-{commit}"
            if "struck" not in (output := self.site.command(*words, status=None, sabotage=[fault])):
                assert "Error" not in output and kills, output
                return kills
            kills += 1
        self.site.command(*words)
        return kills

    # Kafka

    def kill_broker(self):
        self._heal_kafka()
        broker = self.rng.choice(self.brokers)
        broker.kill()
        self._repairs.append(broker.launch)

    def pause_broker(self):
        """As when its host dies: connections stay open, and nothing answers."""
        self._heal_kafka()
        process = self.rng.choice(self.brokers)._child
        process.send_signal(signal.SIGSTOP)
        stall = self.measure_stall()
        process.send_signal(signal.SIGCONT)
        return f"rankings came after {stall:.1f} s without it"

    def return_after_compaction(self):
        """It comes back with the records of an aborted transaction, and gets a marker that was compacted."""

        def marker_has_horizon(broker):
            return segments.has_delete_horizon(broker, changelog, partition, marker)

        def strand_transaction():
            try:
                return [leave_open_transaction(site, partition)]
            except KafkaException:  # A worker that was just starting has fenced us in turn.
                return []

        self._heal_kafka()
        trial, site, changelog = self.trial, self.site, self.site.topic("changelog")
        partition = self.rng.randrange(site.partitions)
        node, other, _ = self._topics()[changelog].partitions[partition].replicas
        away, staying = self.brokers[node], self.brokers[other]
        trial.wait_for_rankings()
        [orphan] = trial.wait(strand_transaction)
        away.kill()
        marker = trial.wait(lambda: dict(segments.aborted(staying, changelog, partition)).get(orphan, 0))
        trial.wait(lambda: all(marker_has_horizon(broker) for broker in self.brokers if broker is not away))
        self._topics()  # The client forgets the broker that is away.
        site.alter_topic("changelog", segments.NO_COMPACTION)
        away.start()
        segments.lead(site.admin, node, changelog, partition)
        assert marker_has_horizon(away) and (orphan, marker) in segments.aborted(away, changelog, partition)
        self._replace_all_workers(_delete_stores)
        trial.wait_for_rankings()
        site.alter_topic("changelog", {"min.compaction.lag.ms": 0})

    def fetch_quota(self):
        return self._quota("fetch")

    def produce_quota(self):
        return self._quota("produce")

    def request_quota(self):
        return self._quota("request")

    # The database

    def restart_database(self):
        self.mend()
        self.rng.choice([self.postgres.kill, self.postgres.stop])()
        self._repairs.append(self.postgres.start)

    def kill_pooler(self):
        self.mend()
        self.pooler.kill()
        self._repairs.append(self.pooler.start)

    def read_only_database(self):
        """As a managed database does whose disk is full. Connections stay open."""

        def refusals():
            return (self.postgres.folder / "postgres.log").read_text().count("in a read-only transaction")

        self.mend()
        before = refusals()
        self._set_read_only("on")
        self.trial.wait(lambda: refusals() > before)
        self._repairs.append(lambda: self._set_read_only("off"))

    # The votes topic

    def flood(self):
        partition = self.rng.randrange(self.site.partitions)
        self.site.send([b""] * FLOOD_RECORDS, {"compression.type": "zstd"}, partition=partition)

    def bomb(self):
        """Its records are good votes, so that one that gets through shows in a tally."""
        partition, offsets = self.rng.randrange(self.site.partitions), []
        vote = json.dumps({"thread": "bombed", "comment": "a0", "vote": 1}).ljust(BOMB_RECORD_BYTES)
        config = {"batch.size": 2**26, "message.max.bytes": 2**26, "linger.ms": 60_000}
        producer = self.site.producer(config | {"compression.type": "zstd"})
        record = {"partition": partition, "on_delivery": lambda _, sent: offsets.append(sent.offset())}
        for _ in range(BOMB_RECORDS):
            producer.produce(self.site.topic("votes"), vote, **record)
        producer.list_topics(self.site.topic("votes"), PATIENCE_S)  # With the leader known, all go as one.
        assert not producer.flush(PATIENCE_S) and None not in offsets, "the bomb was not delivered"
        self.trial.bombs.append((partition, min(offsets), max(offsets)))

    def _quota(self, kind):
        def throttles():
            return sum(sum(quotas.throttles(broker, kind)) for broker in self.brokers)

        self._heal_kafka()
        before = throttles()
        quotas.set_quotas(self.java, **{kind: QUOTAS[kind]})
        self._repairs.append(lambda: quotas.set_quotas(self.java))
        self.trial.wait(lambda: throttles() > before + THROTTLED_SECONDS_MIN)
        stall = self.measure_stall()
        return f"rankings came after {stall:.1f} s, with {throttles() - before:.0f} s of throttling"

    def _set_read_only(self, setting):
        with psycopg.connect(self.site.database, autocommit=True) as connection:
            connection.execute(f"alter system set default_transaction_read_only = {setting}")
            connection.execute("select pg_reload_conf()")

    def _leader(self):
        """A worker that leads a partition."""
        leaders = self.trial.wait(lambda: [w for w in self.trial.running if assignment(w)[0]])
        return leaders[int(self.rng.random() * len(leaders))]

    def _fill(self):
        """Each new worker gets the data folder of one that has ended."""
        for folder in set(self._folders) - {worker.data for worker in self.trial.running}:
            self.trial.start(data=folder)

    def _replace_all_workers(self, harm_folder):
        for worker in list(self.trial.running):
            self.trial.kill(worker)
            harm_folder(worker.data)
        self._fill()

    def _heal_kafka(self):
        """Three copies survive one loss at a time."""

        def in_sync():
            partitions = [each for topic in self._topics().values() for each in topic.partitions.values()]
            return all(len(partition.isrs) == len(self.brokers) for partition in partitions)

        self.mend()
        self.trial.wait(in_sync)

    def _topics(self):
        return self.site.admin.list_topics(timeout=30).topics

    def _changelog(self):
        return {(record.partition(), record.offset()) for record in self.site.records("changelog")}


def _delete_stores(data):
    for path in store_files(data):
        path.unlink()
