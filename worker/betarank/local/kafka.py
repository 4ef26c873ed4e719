"""A real Apache Kafka node in KRaft mode, on loopback."""

import fcntl
import os
import secrets
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from betarank.errors import Failure
from betarank.local.child import LOOPBACK, Child, free_port
from betarank.local.programs import java, kafka_jars

# A node is ready in seconds; this allows for a busy machine and a log to recover.
START_SECONDS_MAX = 180
JAVA_OPTIONS = (
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # It says when the node is ready.
)


def new_cluster_id() -> str:
    return secrets.token_hex(11)[:21] + "A"  # Kafka takes 16 bytes in base64, which is 22 characters.


class Broker:
    """One node, with its topics and its log under `data`. As a context manager it starts and stops.

    Port 0 means any free port.
    """

    def __init__(self, port: int, data: Path) -> None:
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.data = data.resolve()
        self.log = self.data / "kafka.log"
        self.cluster_id = new_cluster_id()
        self.properties = _single_node(self.address, f"{LOOPBACK}:{free_port()}")
        self._held = ExitStack()
        self._child: Child | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start, or start again on the same data, and return when clients can connect."""
        try:
            self.launch()
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def launch(self) -> None:
        self._claim_folder()
        try:
            free_port(self.port)
        except OSError as error:
            raise Failure(
                f"Kafka cannot listen on {self.address}: {os.strerror(error.errno or 0)}."
            ) from None
        settings = self.data / "server.properties"
        settings.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        jvm = [str(java()), *JAVA_OPTIONS, "-cp", os.pathsep.join(map(str, kafka_jars()))]
        if not (self.data / "topics" / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", "-t", self.cluster_id, "-c", settings.name]
            self._child = Child([*jvm, "-XX:TieredStopAtLevel=1", *tool], self.log, cwd=self.data)
            if self._child.wait():
                raise self._failure("could not format its folder")
            self._child.end(signal.SIGKILL)
        self._child = Child([*jvm, "kafka.Kafka", settings.name], self.log, cwd=self.data)

    def wait_until_ready(self) -> None:
        assert self._child
        deadline = time.monotonic() + START_SECONDS_MAX
        while "Kafka Server started" not in self._child.output():
            if self._child.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.05)

    def watch(self) -> None:
        """Block while the node runs. It should never end by itself, so this raises if it does."""
        assert self._child
        raise self._failure(f"stopped with status {self._child.wait()}")

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> None:
        with self._held:
            if self._child:
                self._child.end(how)

    def _claim_folder(self) -> None:
        try:
            self.data.mkdir(parents=True, exist_ok=True)
            lock = self._held.enter_context((self.data / "broker.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"Another broker is using {self.data}. Stop it, or name another folder.") from None
        except OSError as error:
            raise Failure(f"Kafka cannot keep its data in {self.data}: {error.strerror}.") from None

    def _failure(self, what: str) -> Failure:
        assert self._child
        said = [line for line in self._child.output().splitlines() if not line.startswith("\t")]
        return Failure("\n".join([f"Kafka {what}. The end of {self.log}:", *said[-5:]]))


def _single_node(address: str, controller: str) -> dict[str, object]:
    """The server's settings for a node that is both the only broker and the only controller."""
    return {
        "process.roles": "broker,controller",
        "node.id": 0,
        "controller.quorum.voters": f"0@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "log.dirs": "topics",  # Relative, so that no character of the folder's name needs escaping.
        "auto.create.topics.enable": "false",  # It would give a topic one partition and no compaction.
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 32 << 20,
        "offsets.topic.num.partitions": 3,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 3,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }
