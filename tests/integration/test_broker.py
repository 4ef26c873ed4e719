import re
import signal
import socket
import subprocess

import psutil
import psycopg
import pytest

from betarank.errors import Failure
from betarank.local.child import LOOPBACK, Child
from betarank.local.kafka import Broker
from tests.integration.site import BETARANK, Site, eventually
from tests.servers import Postgres


def test_the_command_serves_on_loopback_and_its_records_outlive_it(tmp_path):
    data = tmp_path / "a folder, ünusual"
    with Child([BETARANK, "broker", "--port", "0", "--data", data], tmp_path / "log") as command:
        eventually(lambda: "is ready" in command.output() or command.poll() is not None)
        (port,) = re.findall(rf"ready at {LOOPBACK}:(\d+)", command.output())
        (jvm,) = [child for child in psutil.Process(command.pid).children() if child.name() == "java"]
        assert {listener.laddr.ip for listener in jvm.net_connections()} == {LOOPBACK}

        second = subprocess.run([BETARANK, "broker", "--port", "0", "--data", data], capture_output=True)
        assert second.returncode == 1
        assert b"Another broker is using" in second.stderr

        site = Site(f"{LOOPBACK}:{port}", "kept", tmp_path)
        site.send([b"first"])
        assert command.end(signal.SIGTERM) == 0
        assert not jvm.is_running()

    with Broker(int(port), data):
        assert [record.value() for record in site.records("votes")] == [b"first"]


def test_a_busy_port_is_named_and_leaves_the_folder_free(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        for _ in range(2):
            with pytest.raises(Failure, match=f"{port}: Address already in use"):
                Broker(port, tmp_path).start()


def test_the_tests_own_postgresql_does_not_sort_by_bytes_and_survives_a_crash():
    with Postgres() as server:
        with psycopg.connect(f"{server.url}/postgres") as connection:
            connection.execute("create table words as select unnest(array['B', 'a']) as word")
        server.kill()
        server.start()
        with psycopg.connect(f"{server.url}/postgres") as connection:
            assert connection.execute("select word from words order by word").fetchall() == [("a",), ("B",)]
