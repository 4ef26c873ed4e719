"""The command that starts each runner. betarank has its default settings; the peers are tuned."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.parse import urlsplit

import jgo

from betarank.local.programs import cached_folder, conda_package
from tests.integration.site import BETARANK

BETARANKS = ("betarank", "betarank-sqlite")
PEERS = ("streams", "streams-rocksdb", "quix")
EARLIER = "betarank@"
HERE = Path(__file__).parent
STREAMS = (
    "org.apache.kafka:kafka-streams:4.3.1+org.postgresql:postgresql:42.7.9+org.slf4j:slf4j-simple:1.7.36"
)
PEER_SCHEMA = """
create table comments (thread text collate "C", comment text collate "C", up int8, down int8, key float8,
                       primary key (thread, comment));
create index on comments (thread, key desc);
create view betarank_rankings as select thread, null::text as parent, comment, up, down from comments"""


def is_betarank(runner):
    return runner in BETARANKS or runner.startswith(EARLIER)


def command(lane, folder):
    """Build the lane's runner if it needs building, and return its command line for this state folder."""
    options = lane.options
    if is_betarank(lane.runner):
        servers = ["--brokers", options.brokers, "--database", lane.url, "--http", "127.0.0.1:0"]
        topics = ["--prefix", lane.prefix, "--partitions", options.partitions]
        run = [BETARANK, "run", *servers, *topics, "--data", folder]
        if lane.runner.startswith(EARLIER):
            return ["env", f"PYTHONPATH={earlier_sources(lane.runner)}", *run]
        return [*run, "--memory", options.memory] if options.memory else run
    if lane.runner == "ceiling":
        return [sys.executable, HERE / "ceiling.py", options.brokers, lane.prefix]
    if lane.runner == "quix":
        quix = [os.environ.get("QUIX_PYTHON", sys.executable), HERE / "quix_peer.py"]
        return [*quix, options.brokers, lane.prefix, lane.url, folder, options.commit_ms]
    url = urlsplit(lane.url)
    jdbc = f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}?user={url.username}"
    jdbc += f"&password={url.password}" if url.password else ""
    store = "rocksdb" if lane.runner == "streams-rocksdb" else "memory"
    arguments = [options.brokers, lane.prefix, jdbc, folder, store, options.threads, options.commit_ms]
    return [*_compiled_peer(lane.folder / "classes"), *arguments]


def earlier_sources(runner):
    """The worker/ of the commit that a runner names. It stays in the cache, and so do its kernels."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=HERE.parents[1])

    def export(folder):
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "worker"))) as archive:
            archive.extractall(folder)

    commit = git("rev-parse", "--verify", f"{runner.removeprefix(EARLIER)}^{{commit}}").decode().strip()
    return cached_folder(f"commit-{commit}", export) / "worker"


def _compiled_peer(classes):
    jdk = conda_package("openjdk", "25")  # It ran the peer about 30% faster than Java 17.
    jars = os.pathsep.join(map(str, jgo.build(STREAMS).all_jars))
    subprocess.run([jdk / "javac", "-cp", jars, "-d", classes, HERE / "Peer.java"], check=True)
    tuning = ["-XX:+UseParallelGC", "--enable-native-access=ALL-UNNAMED"]
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return [jdk / "java", *tuning, quiet, "-cp", f"{classes}{os.pathsep}{jars}", "Peer"]
