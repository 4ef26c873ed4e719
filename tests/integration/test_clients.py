"""The example clients against a real worker, on a rankings topic that has seen crashes."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import aiokafka
import platformdirs
import pytest
from confluent_kafka import Producer

from tests.integration.site import PATIENCE_S, Site, eventually
from tests.servers import FAST_COMPACTION, kafka_cluster

EXAMPLES = Path(__file__).parents[2] / "examples"
# Another test may be fetching Kafka's jars into ~/.m2, where Maven could read a file that is half written.
MAVEN_FOLDER = platformdirs.user_cache_path("betarank") / "maven-for-tests"
COMMANDS = {
    "aiokafka": [sys.executable, "python/with_aiokafka.py"],
    "confluent-kafka": [sys.executable, "python/with_confluent_kafka.py"],
    "java": ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={MAVEN_FOLDER}", "--file", "java"],
    "node": ["npm", "start", "--silent", "--prefix", "node"],
}


def crash_while_publishing(site, name, threads):
    """Leave what a killed worker leaves: records in a transaction that its successor aborts."""
    config = site.client | {"transactional.id": name}
    producer = Producer(config)
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    for thread in threads:
        ranking = {"comments": [{"comment": "aborted", "up": 9, "down": 9}]}
        producer.produce(site.topic("rankings"), json.dumps(ranking), thread)
    producer.flush(PATIENCE_S)
    Producer(config).init_transactions(PATIENCE_S)


async def plain_aiokafka_fails(site):
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    reader = aiokafka.AIOKafkaConsumer(site.topic("rankings"), bootstrap_servers=site.brokers, **options)
    async with reader:
        try:
            await reader.getmany(timeout_ms=500)
        except aiokafka.errors.KafkaError as error:
            return "Control batch did not contain any records" in str(error)
    return False


@pytest.fixture(scope="module")
def scarred_site(tmp_path_factory):
    """Its rankings topic has a marker that compaction has emptied, then an aborted ranking of each thread."""
    with (
        kafka_cluster(properties=FAST_COMPACTION) as (node,),
        Site(node.address, "clients", tmp_path_factory.mktemp("clients"), partitions=1) as site,
    ):
        site.worker("--top", 300)
        site.alter_topic("rankings", {"delete.retention.ms": 100, "segment.ms": 100})
        crash_while_publishing(site, "long ago", ["old"])

        def marker_is_emptied():
            site.send([{"thread": "old", "comment": "c", "vote": 1}])
            return asyncio.run(plain_aiokafka_fails(site))

        eventually(marker_is_emptied)
        site.alter_topic("rankings", {"segment.ms": 3_600_000})
        # Its ranking spans several snappy blocks, which not every codec reads.
        site.send({"thread": "long", "comment": f"{n:0>256}", "vote": 1} for n in range(300))
        eventually(lambda: len(site.in_topic().get(("long", None), ())) == 300)
        crash_while_publishing(site, "just now", [f"hello-{client}" for client in COMMANDS])
        yield site


@pytest.mark.parametrize("client", COMMANDS)
def test_a_client_sees_its_own_votes_ranked_and_nothing_aborted(client, scarred_site, program, tmp_path):
    name, *arguments = COMMANDS[client]
    site = {"BETARANK_BROKERS": scarred_site.brokers, "BETARANK_PREFIX": scarred_site.prefix}
    printed = subprocess.run(
        [name if name == sys.executable else program(name), *arguments],
        cwd=shutil.copytree(EXAMPLES, tmp_path / "examples", symlinks=True),
        env=os.environ | site,
        stdout=subprocess.PIPE,
        text=True,
        timeout=2 * PATIENCE_S,
    )
    assert printed.returncode == 0, printed.stdout
    assert "second +1 -0, first +1 -1\n" in printed.stdout
    assert "aborted" not in printed.stdout
