"""A real schema registry, Apicurio, and its Avro converter for Connect. Maven builds it on first use."""

import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

from betarank.local.child import LOOPBACK, Child
from betarank.local.kafka import JAVA_OPTIONS
from betarank.local.programs import cached_folder, java
from tests.ports import claim_port
from tests.servers import _Server, _wait_for_line

VERSION = "2.3.1.Final"


class Registry(_Server):
    """A context manager. `url` serves Confluent's API, and the schemas outlast a stop."""

    def __init__(self, maven):
        self._maven, self.port = maven, claim_port()
        self.url = f"http://{LOOPBACK}:{self.port}/apis/ccompat/v6"

    def avro_converter(self):
        """A connector's settings for keys and values in Avro, framed as Confluent's converter frames them."""
        settings = {
            "url": f"http://{LOOPBACK}:{self.port}/apis/registry/v2",
            "auto-register": "true",
            "headers.enabled": "false",
            "as-confluent": "true",
            "use-id": "contentId",
        }
        config = {"schema.name.adjustment.mode": "avro"}
        for part in ("key", "value"):
            config[f"{part}.converter"] = "io.apicurio.registry.utils.converter.AvroConverter"
            config |= {
                f"{part}.converter.apicurio.registry.{name}": value for name, value in settings.items()
            }
        return config

    def _set_up(self):
        built = cached_folder(f"apicurio-{VERSION}", self._build) / "target"
        self._jar, self.converter_jars = built / "registry-0-runner.jar", built / "dependency" / "*"

    def start(self):
        settings = {
            "quarkus.http.host": LOOPBACK,
            "quarkus.http.port": self.port,
            "quarkus.datasource.jdbc.url": "jdbc:h2:file:./schemas;WRITE_DELAY=0",
        }
        jvm = [java(), *JAVA_OPTIONS, *(f"-D{name}={value}" for name, value in settings.items())]
        self._child = Child([*jvm, "-jar", self._jar], self.folder / "registry.log", cwd=self.folder)
        _wait_for_line(self._child, "Listening on")

    def kill(self):
        self._child.end(signal.SIGKILL)

    def _build(self, folder):
        def maven(*words):
            command = [self._maven, "--batch-mode", "--quiet", "--global-settings", "settings.xml", *words]
            subprocess.run([*command, f"-Dapicurio.version={VERSION}"], cwd=folder, check=True)

        shutil.copytree(Path(__file__).with_name("registry_build"), folder, dirs_exist_ok=True)
        maven(
            "dependency:copy",
            f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}",
            "-DoutputDirectory=.",
        )
        with zipfile.ZipFile(folder / f"apicurio-registry-app-{VERSION}.jar") as library:
            settings = library.read("application.properties").decode()
        # Its defaults name ports of optional services. With its own instead, it calls no other program.
        settings = re.sub(r"localhost\\:\d+", LOOPBACK + r"\\:${quarkus.http.port}", settings)
        settings += "\nquarkus.index-dependency.registry.group-id=io.apicurio"
        settings += "\nquarkus.index-dependency.registry.artifact-id=apicurio-registry-app\n"
        (folder / "src/main/resources").mkdir()
        (folder / "src/main/resources/application.properties").write_text(settings)
        maven("package")
        maven("--file", "converter.xml", "dependency:copy-dependencies")
