"""Faults that only a database server has."""

import gc
import os
import signal
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from betarank.errors import Failure
from betarank.local.child import LOOPBACK
from betarank.order.methods import Method
from betarank.store import postgresql
from betarank.store.database import Database, Mark, Unavailable
from betarank.store.queries import Reader
from tests import servers
from tests.cli.running import betarank
from tests.cli.running import rows_of as printed
from tests.integration.operating import counted, upvotes
from tests.integration.site import Site, eventually
from tests.ports import claim_port
from tests.store.copying import Copying
from tests.store.relay import Relay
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
def pooled(server, url, program):
    """The same database through PgBouncer, with one server connection that all clients share."""
    with servers.PgBouncer(server.url, program("pgbouncer"), default_pool_size=1) as pooler:
        yield url.replace(server.url, pooler.url)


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


def test_a_reader_does_not_notice_a_restart_between_its_snapshots(server, store, url):
    with closing(Reader(url)) as reader:
        for _ in range(2):
            with reader.snapshot() as snapshot:
                assert snapshot.source("t").total == 1
            server.restart()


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


@pytest.mark.parametrize("way", ["url", "pooled"])
def test_a_writer_that_stalls_in_the_middle_of_its_rows_makes_way_for_the_next(
    store, url, way, request, monkeypatch
):
    monkeypatch.setattr(postgresql, "_WRITER_IDLE_SECONDS", 1)
    rows = rows_of([Row(f"c{n}") for n in range(5000)])
    with (
        Relay(request.getfixturevalue(way), stall_after_bytes=50_000) as relay,
        ThreadPoolExecutor() as threads,
    ):
        lost = threads.submit(
            Database(relay.url).write, 0, 1, store.mark(0), Mark("state", 99), Method(), rows
        )
        assert relay.stalled.wait(60)
        put(store, [Row("b")])
        assert isinstance(lost.exception(), Unavailable)
    assert sql(url, "select checkpoint, count(*) from betarank_marks, betarank_comments group by 1") == [
        (2, 2)
    ]


def session(url):
    """What a client finds on its server connection."""
    return sql(
        url,
        """select pg_backend_pid(), (select json_object_agg(name, setting) from pg_settings),
                  array(select name from pg_prepared_statements),
                  array(select objid from pg_locks where locktype = 'advisory')""",
    )


def test_every_command_works_through_pgbouncer_and_leaves_nothing_on_its_connection(
    brokers, prefix, tmp_path, pooled
):
    sql(pooled, "create table posts (id int)")
    before = session(pooled)
    with Site(brokers, prefix, tmp_path, pooled) as site:
        worker = site.worker()
        for count in range(1, 8):  # psycopg would prepare a statement at its sixth use.
            site.send(upvotes(1))
            eventually(lambda: site.in_sql() == counted(count))  # noqa: B023
            assert f'"up":{count}' in worker.get("/threads/t?depth=1")[1]
            site.query(f"insert into posts values ({count})")
        assert printed("show", "t", "--database", pooled) == [["t", "", "1", "a", "7", "0"]]
        assert (
            betarank("verify", "--brokers", brokers, "--prefix", prefix, "--database", pooled).exit_code == 0
        )
        assert session(pooled) == before
        assert worker.stop() == 0 and "SQL fails" not in worker.output()
    assert session(pooled) == before


@pytest.mark.parametrize(
    ("shape", "way_out"),
    [("{}?options=-csearch_path%3Dpublic", "search_path=NAME"), ("{}?no_such_option=1", "Check the options")],
)
def test_an_option_that_is_refused_is_a_failure(pooled, shape, way_out):
    with pytest.raises(Failure, match=way_out):
        Database(shape.format(pooled)).open("site")


@contextmanager
def opened(url, prefix):
    with closing(Database(url)) as database:
        database.open(prefix)
        yield database


def best(url):
    with closing(Reader(url)) as reader, reader.snapshot() as snapshot:
        return [row.comment for row in snapshot.best("t", "", 9)]


@pytest.mark.parametrize(
    ("way", "option"), [("url", "options=-csearch_path%3D{},public"), ("pooled", "search_path={},public")]
)
def test_a_second_prefix_gets_the_first_schema_on_its_path_and_never_touches_the_other(
    store, url, way, option, request
):
    sql(url, 'create schema "O:th%er"')
    second_url = request.getfixturevalue(way) + "?" + option.format('"O:th%25er"')
    with opened(second_url, "second") as second:
        put(second, [Row("b")])
        assert (best(url), best(second_url)) == (["a"], ["b"])
        sql(url, 'drop table "O:th%er".betarank_comments cascade')
        with pytest.raises(Unavailable):
            put(second, [Row("c")], cleared=["t"])
        second.open("second")
        put(second, [Row("d")])
    assert (best(url), best(second_url)) == (["a"], ["d"])


def test_tables_further_along_the_path_stay_in_use_by_their_own_prefix(store, url):
    sql(url, "create schema postgres")  # The default path starts with the user's name.
    with opened(url, "site") as again:
        put(again, [Row("b")])
    assert sql(url, "select comment from public.betarank_rankings order by 1") == [("a",), ("b",)]


@pytest.fixture
def standby(server, store):
    with servers.Postgres(standby_of=server) as started:
        yield started


def test_a_list_of_hosts_finds_the_primary_and_follows_a_fail_over(server, standby, url):
    hosts = ",".join(f"{LOOPBACK}:{port}" for port in (claim_port(), standby.port, server.port))
    listed = url.replace(f"{LOOPBACK}:{server.port}", hosts)
    with opened(listed, "site") as database:
        put(database, [Row("b")])
        server.stop()
        try:
            eventually(lambda: best(listed) == ["a", "b"])
            standby.promote()
            with pytest.raises(Unavailable):
                database.mark(0)
            put(database, [Row("c")])
            assert best(listed) == ["a", "b", "c"]
        finally:
            server.start()


@pytest.mark.parametrize("through_pooler", [False, True])
def test_an_address_that_led_to_a_standby_heals(server, standby, url, through_pooler, program, monkeypatch):
    """The standby stays up with our connections open, and falls behind for good."""
    monkeypatch.setattr(postgresql, "_STANDBY_SECONDS", 0.2)
    sql(url, "delete from betarank_marks")
    with Relay(url) as relay, servers.PgBouncer(relay.url, program("pgbouncer")) as pooler:
        address = url.replace(server.url, pooler.url) if through_pooler else relay.url
        with Copying(address) as copying, closing(Reader(address)) as reader:

            def up():
                with reader.snapshot() as snapshot:
                    return snapshot.best("t", "", 1)[0].up

            copying.commit(upvotes(1) + upvotes(1, comment="b"))
            copying.catch_up()
            sql(url.replace(server.url, standby.url), "select pg_wal_replay_pause()")
            relay.lead_to(standby.port, cut=True)
            copying.commit(upvotes(1))
            eventually(lambda: any("read-only" in fault for fault in copying.faults))
            assert up() < 2
            relay.lead_to(server.port)
            copying.catch_up()
            eventually(lambda: up() == 2)
            assert copying.written[-1] == 1


@pytest.mark.parametrize("lost", ["connection", "statement", "commit", "answer"])
def test_one_vote_after_a_lost_connection_writes_one_row(url, lost):
    def versions():
        return dict(sql(url, "select comment, xmin::text from betarank_comments"))

    with Relay(url) as relay, Copying(relay.url) as copying:
        copying.commit([vote for n in range(300) for vote in upvotes(1, comment=f"c{n}")])
        copying.catch_up()
        before = versions()
        if lost == "connection":
            relay.lead_to(relay.port, cut=True)
        else:
            relay.cut_at(b"\0\0\2c7" if lost == "statement" else b"COMMIT\0", deliver=lost == "answer")
        copying.commit(upvotes(1, comment="c7"))
        copying.catch_up()
    assert [comment for comment, version in versions().items() if version != before[comment]] == ["c7"]
    assert len(copying.faults) == 1
    assert copying.written == ([300, 1] if lost == "answer" else [300, 1, 1])
    assert sql(url, "select up from betarank_comments where comment = 'c7'") == [(2,)]


@contextmanager
def read_only(url):
    name = url.rpartition("/")[2]
    with psycopg.connect(url, autocommit=True) as operator:
        operator.execute(f"alter database {name} set default_transaction_read_only = on")
        operator.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity "
            "where application_name = 'betarank' and datname = current_database()"
        )
        yield
        operator.execute(f"alter database {name} reset default_transaction_read_only")


@contextmanager
def locked_table(url):
    with psycopg.connect(url) as operator:
        operator.execute("lock table betarank_comments in share mode")
        yield


@contextmanager
def locked_row(url):
    with psycopg.connect(url) as operator:
        operator.execute("select from betarank_comments for update")
        yield


@pytest.mark.parametrize("refusal", [read_only, locked_table, locked_row])
def test_refused_writes_build_their_rows_once_and_log_once(url, refusal, caplog):
    caplog.set_level("INFO", "betarank")
    with Copying(f"{url}?options=-clock_timeout%3D20") as copying:
        copying.commit(upvotes(1))
        copying.catch_up()
        with refusal(url):
            for tries in range(1, 6):
                copying.commit(upvotes(1) + upvotes(1, comment=f"c{tries}"))
                eventually(lambda: len(copying.faults) >= tries)  # noqa: B023
            assert copying.taken == [1, 2]
            assert refusal is locked_row or copying.written == [1, 2]
        copying.catch_up()
    assert copying.taken == [1, 2, 5]
    assert sql(url, "select count(*), sum(up) from betarank_rankings") == [(6, 11)]
    assert caplog.text.count("SQL fails") == caplog.text.count("SQL has caught up") == 1
    assert caplog.text.count("read-only" if refusal is read_only else "lock timeout") == 1


def test_retries_leave_nothing_for_the_garbage_collector(url):
    """A worker seldom collects, and an error's frames hold the rows that it was writing."""
    votes = [vote for n in range(10_000) for vote in upvotes(1, comment=f"c{n}")]

    def bytes_after(faults):
        eventually(lambda: len(copying.faults) >= faults)
        samples = []
        for _ in range(30):  # The least is from between two tries.
            samples.append(tracemalloc.get_traced_memory()[0])
            time.sleep(0.01)
        return min(samples)

    with Copying(f"{url}?options=-clock_timeout%3D1") as copying, ExitStack() as undo:
        copying.commit(votes[:1])
        copying.catch_up()
        undo.enter_context(locked_row(url))
        undo.callback(gc.enable)
        undo.callback(tracemalloc.stop)
        gc.disable()
        tracemalloc.start()
        copying.commit(votes)
        early = bytes_after(2)
        assert bytes_after(len(copying.faults) + 10) - early < 1_000_000
