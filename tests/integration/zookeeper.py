"""Real clusters of the Kafka versions that run with ZooKeeper."""

import os
import signal
from contextlib import ExitStack, contextmanager

from betarank.local.child import LOOPBACK, Child
from betarank.local.kafka import JAVA_OPTIONS
from betarank.local.programs import java, kafka_folder
from tests.integration.site import eventually
from tests.ports import claim_port

# The last version that runs with ZooKeeper.
LAST_VERSION = "3.9.1"


def jars(version):
    return kafka_folder(version) / "*"


def _start(classpath, arguments, log):
    """These servers live for seconds, so Java's optimising compiler would only cost time."""
    options = [*JAVA_OPTIONS, "-XX:TieredStopAtLevel=1", "-Dzookeeper.admin.enableServer=false"]
    options += ["-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info", "-Dzookeeper.forceSync=no"]
    return Child([java(), *options, "-cp", os.pathsep.join(map(str, classpath)), *arguments], log)


def _write_properties(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


@contextmanager
def zookeeper(folder):
    """Its address. Many clusters can share it, each under a path of its own."""
    port = claim_port()
    settings = {"dataDir": folder, "clientPortAddress": LOOPBACK, "clientPort": port, "tickTime": 1000}
    file = _write_properties(folder / "zoo.cfg", settings)
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    server = _start([jars(LAST_VERSION)], [main, file], folder / "zookeeper.log")
    try:
        yield f"{LOOPBACK}:{port}"
    finally:
        server.end(signal.SIGKILL)


class Node:
    """A broker, which starts at once."""

    def __init__(self, classpath, folder, properties):
        self.address = f"{LOOPBACK}:{claim_port()}"
        folder.mkdir()
        own = {"listeners": f"PLAINTEXT://{self.address}", "log.dirs": folder / "topics"}
        file = _write_properties(folder / "server.properties", own | properties)
        self._child = _start(classpath, ["kafka.Kafka", file], folder / "kafka.log")

    def wait_until_ready(self):
        def ready():
            if self._child.poll() is not None:
                raise RuntimeError(f"Kafka did not start:\n{self._child.output()}")
            return "] started" in self._child.output()

        eventually(ready)

    def stop(self):
        self._child.end(signal.SIGTERM)

    def kill(self):
        self._child.end(signal.SIGKILL)


@contextmanager
def zookeeper_cluster(keeper, folder, version, size=1, properties=None):
    """The running nodes of a new cluster, in the order of their ids. They load classes from `folder` too."""
    shared = {
        "zookeeper.connect": f"{keeper}/{folder.name}",
        "zookeeper.connection.timeout.ms": 60_000,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": size,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.min.isr": size // 2 + 1,
    } | (properties or {})
    with ExitStack() as running:
        nodes = []
        for number in range(size):
            nodes.append(
                Node([jars(version), folder], folder / f"node{number}", shared | {"broker.id": number})
            )
            running.callback(nodes[-1].kill)
        for node in nodes:
            node.wait_until_ready()
        yield nodes
