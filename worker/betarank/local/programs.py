"""Find or fetch the programs that a local Kafka needs: Apache's jars and a Java."""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs

from betarank.errors import Failure

log = logging.getLogger(__name__)

# 4.3.1 sometimes left a committed transaction without its markers after a SIGKILL.
KAFKA_VERSION = "4.2.2"
# The oldest Java that a Kafka 4 broker runs on.
JAVA_VERSION_MIN = 17

_SLF4J = "org.slf4j:slf4j-simple:1.7.36"


def kafka_jars() -> list[Path]:
    """Kafka's jars, each checked against its line of jars.sha256."""
    folder = kafka_folder(KAFKA_VERSION)
    jars = []
    for line in Path(__file__).with_name("jars.sha256").read_text().splitlines():
        digest, name = line.split()
        jar = folder / name
        if not jar.is_file() or hashlib.sha256(jar.read_bytes()).hexdigest() != digest:
            shutil.rmtree(folder)
            raise Failure(
                f"{name} is missing or does not have its pinned SHA-256. Run again to fetch it anew; "
                "if this recurs, delete the jar from ~/.m2 and ~/.cache/jgo too."
            )
        jars.append(jar)
    return jars


def kafka_folder(version: str) -> Path:
    """The folder with the jars of a version of Kafka, fetched from Maven on first use."""
    return maven_folder(f"kafka-{version}", [f"org.apache.kafka:kafka_2.13:{version}", _SLF4J])


def maven_folder(name: str, artifacts: list[str]) -> Path:
    """A folder of the cache with the jars of these artifacts, and of all that they need."""

    def fetch(folder: Path) -> None:
        import jgo

        with open(folder.with_name("maven.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # jgo can fail if two processes fetch the same file.
            for jar in jgo.build("+".join(artifacts)).all_jars:
                shutil.copy(jar, folder)

    return cached_folder(name, fetch)


def java() -> Path:
    """The machine's Java if it is new enough, else conda-forge's."""
    home = os.environ.get("JAVA_HOME")
    for found in (home and shutil.which(Path(home, "bin", "java")), shutil.which("java")):
        if found and _java_version(found) >= JAVA_VERSION_MIN:
            return Path(found)
    return conda_package("openjdk", "25") / "java"


def conda_package(name: str, version: str, cache: Path | None = None) -> Path:
    """The folder with the programs of one of conda-forge's packages, installed on first use."""

    async def install(folder: Path) -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [f"{name} {version}.*"], virtual_packages=machine)
        await rattler.install(packages, folder, show_progress=False)

    return cached_folder(f"{name}-{version}", lambda folder: asyncio.run(install(folder)), cache) / "bin"


def _java_version(program: str | Path) -> int:
    said = subprocess.run([program, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(\d+)', said)
    return int(version[1]) if version else 0


def cached_folder(name: str, fetch: Callable[[Path], None], cache: Path | None = None) -> Path:
    """A folder of the cache, by default the user's, that `fetch` has filled now or in an earlier run."""
    folder = (cache or platformdirs.user_cache_path("betarank", ensure_exists=True)) / name
    complete = folder / ".complete"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            log.info("Fetching %s into %s, once", name, folder)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fetch(folder)
            except Exception as error:  # The two downloaders have no common error type.
                raise Failure(f"Could not fetch {name}; is the network up? {error}") from error
            complete.touch()
    return folder
