"""Clusters unlike the usual one: old, with ZooKeeper, badly set up, short of a broker or ruled by a policy.

Each case starts real brokers of its own, and they run side by side. BETARANK_TEST_KAFKAS can name other
versions to try in place of the oldest, such as "3.0.2 3.4.1".
"""

import math
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from betarank.kafka.configs import BATCH_BYTES_MIN, DAY_MS, POLICIES, tombstone_retention_ms
from betarank.local.programs import java
from tests import servers
from tests.integration.operating import counted, stop_message, upvotes
from tests.integration.site import BETARANK, Site, eventually
from tests.integration.zookeeper import LAST_VERSION, jars, zookeeper, zookeeper_cluster

OLDEST, TOO_OLD = "2.8.0", "2.7.2"


@contextmanager
def new_site(node, folder, prefix="forum"):
    (folder := folder / prefix).mkdir()
    with Site(node.address, prefix, folder, partitions=2) as site:
        try:
            yield site
        except Exception as error:
            error.add_note("\n".join(worker.output() for worker in site.workers))
            raise


def run(site, *arguments, text=None):
    command = [BETARANK, *arguments, "--brokers", site.brokers, "--prefix", site.prefix]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def send(site, *flags):
    text = "thread,comment,voter,vote\nt,a,u,1\nt,a,v,1\n"
    return run(site, "send", "-", "--partitions=2", *flags, text=text)


def warnings(worker):
    return [line for line in worker.output().splitlines() if " WARNING " in line or " ERROR " in line]


def replicas(site, role):
    topic = site.admin.list_topics(timeout=30).topics.get(site.topic(role))
    return topic and {len(partition.replicas) for partition in topic.partitions.values()}


def config(site, role, key):
    topic = ConfigResource("topic", site.topic(role))
    return site.admin.describe_configs([topic])[topic].result()[key].value


def wait_for_brokers(site, count):
    eventually(lambda: len(site.admin.list_topics(timeout=30).brokers) == count)


def counts_through_a_restart(site):
    """Returns the first worker."""
    first = site.worker()
    assert (sent := send(site)).returncode == 0, sent.stderr
    for partition in range(2):  # One of the two is forwarded.
        site.send(upvotes(1), partition=partition)
    site.settles_on(counted(4))
    assert first.stop() == 0
    second = site.worker()
    assert run(site, "erase", "u", "--mode=retract").returncode == 0
    site.settles_on(counted(3))
    assert (verified := run(site, "verify", "--database", site.database)).returncode == 0, verified
    assert second.stop() == 0
    return first


def an_old_kafka_works(version, keeper, folder):
    with zookeeper_cluster(keeper, folder, version) as [node], new_site(node, folder) as site:
        assert warnings(counts_through_a_restart(site)) == []


def an_older_kafka_is_named_as_the_cause(keeper, folder):
    with zookeeper_cluster(keeper, folder, TOO_OLD) as [node], new_site(node, folder) as site:
        for message in (stop_message(site.worker(ready=False)), send(site).stderr):
            assert "needs Apache Kafka 2.8 or later" in message


def logs_that_kafka_cannot_create_are_named(keeper, folder):
    factors = {"offsets.topic.replication.factor": 3, "transaction.state.log.replication.factor": 3}
    with servers.kafka_cluster(1, factors) as [node], new_site(node, folder) as site:
        message = stop_message(site.worker(ready=False))
        assert all(name in message for name in factors) and "up is 1" in message


def a_transaction_log_that_cannot_be_written_is_named(keeper, folder):
    """Kafka's default asks for two replicas in sync, however many there are."""
    default = {"transaction.state.log.min.isr": 2}
    with zookeeper_cluster(keeper, folder, OLDEST, 1, default) as [node], new_site(node, folder) as site:
        message = stop_message(site.worker(ready=False))
        assert "transaction.state.log.min.isr" in message and "offsets" not in message


def kraft_gives_a_broker_that_is_down_its_replicas(keeper, folder):
    with servers.kafka_cluster(3) as nodes, new_site(nodes[0], folder) as site:
        nodes[2].stop()
        wait_for_brokers(site, 2)
        site.worker()
        site.send(upvotes(1))
        site.settles_on(counted(1))
        for role in POLICIES.keys() - {"bridge"}:
            assert (replicas(site, role), config(site, role, "min.insync.replicas")) == ({3}, "2")


def three_brokers_with_zookeeper_and_a_policy(keeper, folder):
    source = Path(__file__).with_name("BoundedTopics.java")
    javac = [java(), "--module", "jdk.compiler/com.sun.tools.javac.Main"]  # That of the brokers' Java.
    clients = jars(LAST_VERSION).with_name(f"kafka-clients-{LAST_VERSION}.jar")
    subprocess.run([*javac, "-cp", clients, "-d", folder, source], check=True)
    policy = {"create.topic.policy.class.name": source.stem}
    with zookeeper_cluster(keeper, folder, LAST_VERSION, 3, policy) as nodes:
        with new_site(nodes[0], folder, "first") as site:
            wait_for_brokers(site, 3)
            controller = nodes[site.admin.list_topics(timeout=30).controller_id]
        other, third = (node for node in nodes if node is not controller)
        for prefix, step in {"bounded": bounded, "uncompacted": uncompacted, "weak": weak}.items():
            with new_site(other, folder, prefix) as site:
                step(site)
        third.stop()
        with new_site(other, folder, "late") as site:
            short_of_a_broker(site)


def bounded(site):
    said = "\n".join(warnings(counts_through_a_restart(site)))
    assert f"max.compaction.lag.ms={7 * DAY_MS} in place of {DAY_MS}" in said and "under 7 days" in said
    assert "the cluster's unclean.leader.election.enable" in said
    assert "erased data stays longer" in site.workers[-1].output() and not warnings(site.workers[-1])
    keys = ("max.compaction.lag.ms", "max.message.bytes", "min.insync.replicas", "cleanup.policy")
    assert [config(site, "changelog", key) for key in keys] == [str(7 * DAY_MS), str(2**20), "2", "compact"]
    assert (config(site, "rejected", "segment.ms"), replicas(site, "changelog")) == (str(DAY_MS), {3})


def uncompacted(site):
    message = stop_message(site.worker(ready=False))
    assert "cannot create uncompacted." in message and "compaction is not on offer" in message


def weak(site):
    unclean = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
    topics = [NewTopic(site.topic("votes"), 2, 1), NewTopic(site.topic("forwarded"), 2, 3, config=unclean)]
    for created in site.admin.create_topics(topics).values():
        created.result()
    worker = site.worker()
    assert worker.stop() == 0
    votes, in_sync, elections = warnings(worker)
    assert "weak.votes has a replication factor of 1 where 3 is possible" in votes
    assert "weak.forwarded has min.insync.replicas=1" in in_sync
    assert "weak.forwarded has unclean.leader.election.enable=true" in elections


def short_of_a_broker(site):
    wait_for_brokers(site, 2)
    for message in (stop_message(site.worker(ready=False)), send(site).stderr):
        assert "3 or more brokers and only 2 up" in message and "--replicas 2" in message
    assert not replicas(site, "votes")
    assert send(site, "--replicas=2").returncode == 0
    eventually(lambda: replicas(site, "votes") == {2})


# The slowest come first.
CASES = {
    case.__name__: case
    for case in (
        three_brokers_with_zookeeper_and_a_policy,
        logs_that_kafka_cannot_create_are_named,
        a_transaction_log_that_cannot_be_written_is_named,
        kraft_gives_a_broker_that_is_down_its_replicas,
        an_older_kafka_is_named_as_the_cause,
    )
} | {
    f"kafka_{version}_works": partial(an_old_kafka_works, version)
    for version in os.environ.get("BETARANK_TEST_KAFKAS", OLDEST).split()
}
# Two of them only wait, and each of the others can keep a core busy.
CASES_AT_ONCE = 4


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    tests = [test for test in request.session.items if getattr(test, "module", None) is request.module]
    names = [test.callspec.params["name"] for test in tests if "name" in test.fixturenames]
    with zookeeper(tmp_path_factory.mktemp("zookeeper")) as keeper, ThreadPoolExecutor(CASES_AT_ONCE) as pool:
        yield {name: pool.submit(CASES[name], keeper, tmp_path_factory.mktemp("cluster")) for name in names}


def test_the_least_batch_limit_takes_the_largest_record(sqlite_site):
    site, noise = sqlite_site, random.Random(0).randbytes
    site.create_topic("votes", {"max.message.bytes": 2**21})
    site.create_topic("rejected", {"max.message.bytes": BATCH_BYTES_MIN})
    site.worker()
    value = bytes(4096) + noise(2**20)  # Its start makes it look worth compressing.
    site.send([value], {"message.max.bytes": 2**21}, key=noise(40_000), headers={"h": noise(16_370)})
    [record] = eventually(lambda: site.records("rejected"))
    assert len(record.value()) + len(record.key()) + len(dict(record.headers())["h"]) > 999_000


def test_a_changelog_that_keeps_no_nulls_is_named(sqlite_site):
    sqlite_site.create_topic("changelog", {"cleanup.policy": "compact", "delete.retention.ms": 0})
    assert f"set delete.retention.ms={DAY_MS}" in stop_message(sqlite_site.worker(ready=False))


def test_a_negative_time_means_that_nulls_are_kept_for_ever():
    """No Apache Kafka can show this."""
    assert tombstone_retention_ms({"delete.retention.ms": "-1"}) == math.inf


@pytest.mark.parametrize("name", CASES)
def test_on_its_own_cluster(name, outcomes, program):
    program("javac")
    outcomes[name].result()
