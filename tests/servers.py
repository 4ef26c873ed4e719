"""Real servers for tests and benchmarks, on loopback and in temporary folders."""

import os
import pwd
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from confluent_kafka.admin import AdminClient

from betarank.local.child import LOOPBACK, Child
from betarank.local.programs import conda_package
from tests.brokers import ClusterNode, Quorum
from tests.ports import claim_port

# Kafka's own default, which the worker has to withstand.
AUTO_CREATE = {"auto.create.topics.enable": "true"}
# Compacts a topic within a second or two of a later write, and soon drops tombstones and markers.
FAST_COMPACTION = {
    "log.roll.ms": 500,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.min.cleanable.ratio": 0.001,
    "log.cleaner.delete.retention.ms": 1000,
}
# The first version whose initdb takes an ICU locale.
POSTGRES_VERSION_MIN = 15


@contextmanager
def kafka_cluster(size=1, properties=None):
    """The running nodes of a new cluster."""
    quorum = Quorum(tuple(claim_port() for _ in range(size)))
    properties = AUTO_CREATE | (properties or {})
    with tempfile.TemporaryDirectory(prefix="betarank-kafka-") as folder, ExitStack() as running:
        nodes = [
            ClusterNode(claim_port(), Path(folder, str(n)), properties, quorum=quorum, node=n)
            for n in range(size)
        ]
        for node in nodes:
            running.callback(node.kill)
            node.launch()
        for node in nodes:
            node.wait_until_ready()
        yield nodes


class _Server:
    """A context manager that sets a server up in a temporary folder, starts it, and kills it on leaving."""

    def __enter__(self):
        with ExitStack() as held:
            self.folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="betarank-server-")))
            self._set_up()
            self.start()
            held.callback(self.kill)
            self._held = held.pop_all()
        return self

    def __exit__(self, *error):
        self._held.close()


class Postgres(_Server):
    """A new PostgreSQL server, as a context manager. `url` names no database.

    Its collation is ICU's en-US, where "a" < "B", so an order that leans on the database's shows up.
    Given another running server, it is a streaming standby of that one. `settings` replace PostgreSQL's
    defaults, as in `wal_level="logical"`.
    """

    def __init__(self, standby_of=None, **settings):
        self.port, self._primary, self._settings = claim_port(), standby_of, settings
        self.url = f"postgresql://postgres@{LOOPBACK}:{self.port}"

    def _set_up(self):
        # PostgreSQL refuses to run as root, and no other user can enter root's cache folder.
        is_root = os.geteuid() == 0
        cache = self.folder if is_root else None
        self._programs = _installed_postgres() or conda_package("postgresql", "17", cache)
        self._process_options = _without_root(self.folder)
        subprocess.run(self._creation(), check=True, stdout=subprocess.DEVNULL, **self._process_options)

    def start(self):
        options = ["-D", "data", "-h", LOOPBACK, "-p", str(self.port), "-k", "", "-N", "200"]
        options += [f"--{name}={value}" for name, value in self._settings.items()]
        command = [self._programs / "postgres", *options]
        self._child = Child(command, self.folder / "postgres.log", **self._process_options)
        _wait_for_line(self._child, "ready to accept")

    def stop(self):
        self._child.end(signal.SIGINT)

    def kill(self):
        """End with no shutdown checkpoint, so that the next start recovers as from a crash."""
        self._child.end(signal.SIGQUIT)

    def restart(self):
        self.stop()
        self.start()

    def promote(self):
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as standby:
            standby.execute("select pg_promote()")

    def _creation(self):
        """The command that makes the data folder."""
        if self._primary:
            source = ["-d", self._primary.url, "--checkpoint=fast", "--write-recovery-conf"]
            return [self._programs / "pg_basebackup", "-D", "data", "--no-sync", *source]
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        return [
            self._programs / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "--no-sync",
            *locale,
        ]


class PgBouncer(_Server):
    """PgBouncer in transaction mode before a PostgreSQL server, as a context manager.

    `url` names no database. Its other settings are PgBouncer's defaults, but for those given.
    """

    def __init__(self, postgres_url, program="pgbouncer", **settings):
        self._server, self._program, self._settings = urlsplit(postgres_url), program, settings
        self.port = claim_port()
        self.url = f"postgresql://{self._server.username}@{LOOPBACK}:{self.port}"

    def _set_up(self):
        settings = {
            "pool_mode": "transaction",
            "listen_addr": LOOPBACK,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": "users.txt",
        } | self._settings
        lines = ["[databases]", f"* = host={self._server.hostname} port={self._server.port or 5432}"]
        lines += ["[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items())]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users.txt").write_text(f'"{self._server.username}" "{self._server.password or ""}"\n')

    def start(self):
        command = [self._program, "pgbouncer.ini"]
        self._child = Child(command, self.folder / "pgbouncer.log", **_without_root(self.folder))
        _wait_for_line(self._child, "process up")

    def kill(self):
        self._child.end(signal.SIGKILL)


def _without_root(folder):
    """Options that run a server in this folder. Under root it runs as nobody, who is given the folder."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _wait_for_line(child, words):
    while words not in child.output():
        if child.poll() is not None:
            raise RuntimeError(f"The server did not start:\n{child.output()}")
        time.sleep(0.02)


def _installed_postgres():
    """The folder of the machine's own server, if it is new enough and every user can run it."""
    for found in filter(None, [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]):
        initdb = Path(found).resolve()
        said = subprocess.run([initdb, "--version"], capture_output=True, text=True, check=True).stdout
        is_public = all(folder.stat().st_mode & stat.S_IXOTH for folder in initdb.parents)
        if is_public and int(re.search(r"\d+", said)[0]) >= POSTGRES_VERSION_MIN:
            return initdb.parent
    return None


@contextmanager
def fresh_database(postgres):
    """The URL of a new database on that server, dropped afterwards."""
    name = f"betarank_{uuid.uuid4().hex[:12]}"

    def execute(statement):
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
            server.execute(statement)

    execute(f"create database {name}")
    try:
        yield f"{postgres}/{name}"
    finally:
        execute(f"drop database if exists {name} with (force)")


@contextmanager
def fresh_prefix(brokers):
    """A new prefix. Every topic with it in its name is deleted afterwards."""
    prefix = f"test{uuid.uuid4().hex[:12]}"
    try:
        yield prefix
    finally:
        admin = AdminClient({"bootstrap.servers": brokers, "log_level": 2})
        if topics := [name for name in admin.list_topics(timeout=30).topics if prefix in name]:
            for deleted in admin.delete_topics(topics).values():
                deleted.result()
