"""Faults that only a database server has."""

import os
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from betarank.errors import Failure
from betarank.local.child import LOOPBACK
from betarank.order.methods import Method
from betarank.store import postgresql
from betarank.store.database import Database, Mark, Unavailable
from tests import servers
from tests.store.rows import Row, put, rows_of, sql


@pytest.fixture(scope="module")
def server():
    """One of our own, to stop and to reconfigure."""
    with servers.Postgres() as started:
        yield started


@pytest.fixture
def url(server):
    with servers.fresh_database(server.url) as fresh:
        yield fresh


@pytest.fixture
def store(url):
    database = Database(url)
    database.open("site")
    put(database, [Row("a")])
    yield database
    database.close()


def test_a_wrong_password_is_a_failure_that_does_not_repeat_it(server, url):
    sql(url, "create role guest login password 'right'")
    rules = server.folder / "data" / "pg_hba.conf"
    rules.write_text("host all guest 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    server.restart()
    with pytest.raises(Failure, match="Check the user and password") as refusal:
        Database(url.replace("postgres@", "guest:hunter2@")).open("site")
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(Failure, match="Grant this user CREATE"):
        Database(url.replace("postgres@", "guest:right@")).open("site")


def test_a_database_that_cannot_hold_every_id_is_refused(server):
    sql(
        f"{server.url}/postgres",
        "create database latin template template0 encoding latin1 locale_provider libc",
    )
    with pytest.raises(Failure, match="LATIN1"):
        Database(f"{server.url}/latin").open("site")


def test_a_missing_database_stops_a_new_worker_but_not_a_running_one(server, store, url):
    name = url.rpartition("/")[2]
    sql(f"{server.url}/postgres", f"drop database {name} with (force)")
    with pytest.raises(Failure, match="Create the database"):
        Database(url).open("site")
    for _ in range(2):  # On the broken connection, then on none.
        with pytest.raises(Unavailable):
            store.open("site")
    sql(f"{server.url}/postgres", f"create database {name}")
    store.open("site")
    assert store.mark(0) is None


def test_writing_goes_on_after_a_restart(server, store):
    server.restart()
    with pytest.raises(Unavailable):
        store.mark(0)
    store.open("site")
    put(store, [Row("b")])
    assert store.mark(0).checkpoint == 2


def test_a_frozen_server_is_given_up_on(store, url, monkeypatch):
    ours = "application_name = 'betarank' and datname = current_database()"
    ((backend,),) = sql(url, f"select pid from pg_stat_activity where {ours}")
    os.kill(backend, signal.SIGSTOP)
    try:
        with monkeypatch.context() as hurry, pytest.raises(Unavailable, match="stopped answering"):
            hurry.setattr(postgresql, "_GRACE_SECONDS", 0.3 - postgresql.STATEMENT_SECONDS)
            store.mark(0)
    finally:
        os.kill(backend, signal.SIGCONT)
    assert store.mark(0).checkpoint == 1


def relay(listener, port, byte_limit, stalled):
    """Pass one connection on to the server, but no more than so many of the client's bytes."""
    client, _ = listener.accept()
    with client, socket.create_connection((LOOPBACK, port)) as server:
        while ready := select.select([server, client] if byte_limit > 0 else [server], [], [], 60)[0]:
            if not (data := ready[0].recv(4096)):
                return
            (client if ready[0] is server else server).sendall(data)
            byte_limit -= len(data) * (ready[0] is client)
            if byte_limit <= 0:
                stalled.set()


def test_a_writer_that_stalls_in_the_middle_of_its_rows_makes_way_for_the_next(
    server, store, url, monkeypatch
):
    monkeypatch.setattr(postgresql, "_IDLE_SECONDS", 2)
    stalled, rows = threading.Event(), rows_of([Row(f"c{n}") for n in range(5000)])
    with socket.create_server((LOOPBACK, 0)) as listener, ThreadPoolExecutor(2) as threads:
        listener.settimeout(60)
        threads.submit(relay, listener, server.port, 50_000, stalled)
        frozen = Database(url.replace(f":{server.port}/", f":{listener.getsockname()[1]}/"))
        lost = threads.submit(frozen.write, 0, store.mark(0), Mark("state", 99), Method(), rows)
        assert stalled.wait(60)
        put(store, [Row("b")])
        assert isinstance(lost.exception(), Unavailable)
    assert sql(url, "select checkpoint, count(*) from betarank_marks, betarank_comments group by 1") == [
        (2, 2)
    ]
