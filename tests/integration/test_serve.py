"""`betarank serve`, on real databases and beside real workers."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import psycopg
import pytest

from betarank.local.child import LOOPBACK, Child
from betarank.order.methods import Method
from betarank.store.database import Database
from tests import servers
from tests.integration.operating import metrics, says, side_by_side, stop_message, upvotes
from tests.integration.site import Worker, eventually
from tests.integration.test_stored_formats import FORMATS, read
from tests.ports import claim_port
from tests.store.rows import Row, put, sql


class Server(Worker):
    """A `betarank serve` process, which ends with the site."""

    def __init__(self, site, *flags, python=()):
        self.http = f"{LOOPBACK}:{claim_port()}"
        command = [sys.executable, "-P", *python, "-m", "betarank", "serve", "--http", self.http]
        log = site.folder / f"serve-{self.http}.log"
        Child.__init__(self, [*command, "--database", site.database, *flags], log)
        site.callback(lambda: print(self.output()))
        site.callback(self.crash)

    def json(self, path, expect=200):
        status, text = self.get(path)
        assert status == expect, text
        return json.loads(text)

    def tallies(self, path="/threads/t"):
        return [(row["comment"], row["up"], row["down"]) for row in self.json(path)["comments"]]

    def waits_because(self, cause):
        eventually(lambda: says(self.json("/readyz", 503)["reasons"][0], cause))
        says(self.json("/threads/t", 503)["message"], cause)
        assert self.json("/livez")["ok"] and metrics(self)["betarank_sql_unreadable_seconds"] > 0


def etag(server, path):
    with closing(HTTPConnection(server.http, timeout=30)) as connection:
        connection.request("HEAD", path)
        return connection.getresponse().headers["ETag"].removeprefix("W/")


def fill(url, *rows, **options):
    with closing(Database(url)) as database:
        database.open("forum")
        put(database, rows, **options)


def beside_a_worker_on_sqlite_and_after_it(site):
    file = site.folder / "not-yet" / "rankings.sqlite"
    site.database = f"sqlite:///{file}"
    server = Server(site, python=["-Ximporttime"])
    server.waits_because("does not exist")
    assert not file.parent.exists()

    worker = site.worker("--method=wilson", "--prior=3,2")
    site.send(upvotes(2) + upvotes(1, comment="b"))
    eventually(lambda: server.tallies() == [("a", 2, 0), ("b", 1, 0)])
    for path in ("/threads/t?explain=true&depth=1", "/ranking?thread=t&method=pairwise", "/threads", "/"):
        assert server.get(path) == worker.get(path)
    assert etag(server, "/threads/t?limit=1") == etag(worker, "/threads/t?limit=1")
    assert worker.stop() == 0
    assert server.json("/threads/t")["method"] == "wilson" and server.json("/readyz")["ok"]
    assert metrics(server)["betarank_request_seconds_count"] >= 6

    file.unlink()
    server.waits_because("does not exist")
    worker = site.worker("--method=wilson", "--prior=3,2")
    eventually(lambda: server.tallies() == [("a", 2, 0), ("b", 1, 0)])

    worker.crash()  # Its log stays, which any connection that may write would move into the file.
    before = [Path(f"{file}{suffix}").read_bytes() for suffix in ("", "-wal")]
    assert server.stop() == 0
    assert [Path(f"{file}{suffix}").read_bytes() for suffix in ("", "-wal")] == before
    imported = {line.rpartition("|")[2].strip() for line in server.output().splitlines()}
    assert "aiohttp" in imported and not imported & {"faust", "aiokafka", "alembic"}


def on_a_hot_standby_with_a_role_that_only_selects(site):
    primary = site.enter_context(servers.Postgres())
    main = f"{primary.url}/postgres"
    sql(main, "create role reader login", "alter default privileges grant select on tables to reader")
    sql(main, "alter system set max_standby_streaming_delay = 0")
    standby = site.enter_context(servers.Postgres(standby_of=primary))
    replica = f"{standby.url}/postgres"
    site.database = replica.replace("//postgres@", "//reader@")
    standby.stop()
    server = Server(site)
    server.waits_because("Connection refused")
    standby.start()
    server.waits_because("holds no rankings")
    fill(main, Row("a", up=1))
    eventually(lambda: server.tallies() == [("a", 1, 0)])

    # A page has locked the marks and waits for the groups, when recovery wants to lock the marks.
    waiting = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query like '%checkpoint%'"
    with ThreadPoolExecutor(1) as client, psycopg.connect(main) as writer:
        writer.execute("lock betarank_groups; select pg_switch_wal()")
        eventually(lambda: bool(sql(replica, "select 1 from pg_locks where mode = 'AccessExclusiveLock'")))
        answer = client.submit(server.json, "/threads/t", 503)
        eventually(lambda: bool(sql(replica, waiting)))
        writer.execute("lock betarank_marks; select pg_switch_wal()")
        assert any(cause in answer.result()["message"] for cause in ("conflict with recovery", "deadlock"))
    fill(main, Row("a", up=2))
    eventually(lambda: server.tallies() == [("a", 2, 0)])

    sql(main, "revoke select on betarank_comments from reader")
    server.waits_because("permission denied")
    says(stop_message(Server(site)), "permission denied", "Grant this user SELECT")
    sql(main, "grant select on betarank_comments to reader")
    server.wait_until_ready()
    primary.stop()
    assert server.tallies() == [("a", 2, 0)]
    assert server.stop() == 0


def what_no_wait_can_mend_stops_it(site):
    fill(site.database, Row("a", up=1), method=Method("net"))
    server = Server(site, "--prefix=forum")
    says(stop_message(Server(site, "--prefix=betarank")), "the prefix 'forum', not 'betarank'")
    stranger = site.database.replace("://", "://no-such-", 1)
    says(stop_message(Server(site, "--database", stranger)), "Check the user and password")
    server.wait_until_ready()
    site.query("update betarank_format set version_num = '9999'")
    says(stop_message(server), "stored format 9999", "Upgrade betarank")


def the_first_stored_format_is_served_as_it_is(site):
    site.query(read(FORMATS / "1" / "postgresql.sql.gz"))
    server = Server(site)
    server.wait_until_ready()
    groups = site.in_sql()
    assert len(groups) > 1
    for (thread, parent), rows in groups.items():
        assert server.tallies("/ranking?" + urlencode({"thread": thread, "parent": parent or ""})) == rows
    assert site.query("select * from betarank_format") == [("0001",)]


CASES = [
    beside_a_worker_on_sqlite_and_after_it,
    on_a_hot_standby_with_a_role_that_only_selects,
    what_no_wait_can_mend_stops_it,
    the_first_stored_format_is_served_as_it_is,
]

outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize("case", CASES)
def test_serve(case, outcomes):
    outcomes[case].result()
