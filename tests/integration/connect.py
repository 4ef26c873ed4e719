"""A real Kafka Connect with Debezium's connector for PostgreSQL."""

import json
import os
import re

from betarank.local.child import LOOPBACK, Child
from betarank.local.kafka import JAVA_OPTIONS
from betarank.local.programs import KAFKA_VERSION, java, maven_folder
from tests.ports import claim_port

DEBEZIUM_VERSION = "3.3.1.Final"
# Debezium names older versions of the first two, which Connect's runtime cannot use.
_KAFKA_PARTS = ("kafka-clients", "connect-api", "connect-runtime", "connect-json", "connect-transforms")
_JSON = "org.apache.kafka.connect.json.JsonConverter"


def connect_jars():
    """Their class path. They are fetched from Maven on first use."""
    artifacts = [f"org.apache.kafka:{part}:{KAFKA_VERSION}" for part in _KAFKA_PARTS]
    artifacts += [
        f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}",
        "org.slf4j:slf4j-simple:1.7.36",
    ]
    return maven_folder(f"connect-{KAFKA_VERSION}-debezium-{DEBEZIUM_VERSION}", artifacts) / "*"


class Connect(Child):
    """A standalone worker, which starts at once. Another in the same folder goes on from its offsets.

    Each connector is what Connect's REST API takes: a dict with "name" and "config". `settings` are the
    worker's, and `plugins` further class paths.
    """

    def __init__(self, brokers, folder, connectors, settings=None, plugins=(), **options):
        folder.mkdir(exist_ok=True)
        worker = {
            "bootstrap.servers": brokers,
            "listeners": f"http://{LOOPBACK}:{claim_port()}",
            "plugin.discovery": "service_load",
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": "offsets",
        } | (settings or {})
        files = {"worker.properties": "".join(f"{name}={value}\n" for name, value in worker.items())}
        files |= {f"{connector['name']}.json": json.dumps(connector) for connector in connectors}
        for name, text in files.items():
            (folder / name).write_text(text)
        classpath = os.pathsep.join(map(str, [connect_jars(), *plugins]))
        jvm = [java(), *JAVA_OPTIONS, "-XX:TieredStopAtLevel=1", "-cp", classpath]
        jvm.append("-Dorg.slf4j.simpleLogger.log.io.debezium=info")
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        super().__init__([*jvm, main, *files], folder / "connect.log", cwd=folder, **options)

    def streamed_to(self):
        """The LSN that a restart would go on after, or None if it would take a snapshot."""
        file = self.log.with_name("offsets")
        stored = file.read_bytes() if file.exists() else b""  # Debezium's JSON, inside a Java object.
        lsn = re.search(rb'"lsn":(\d+)', stored)
        return int(lsn[1]) if lsn and b'"snapshot"' not in stored else None
