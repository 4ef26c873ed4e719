"""Opening a database: new, current, emptied, or not ours."""

import gzip
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from psycopg.conninfo import conninfo_to_dict

from betarank.errors import BadInput, Failure
from betarank.order.created import UNDATED
from betarank.order.methods import Method
from betarank.store import tables
from betarank.store.database import Database, Mark, Unavailable
from betarank.store.engines import make_engine, parse_url
from betarank.store.queries import Reader
from tests.ports import claim_port
from tests.store.rows import Row, mark, put, rows_of, sql


def test_the_migrations_end_in_the_tables_and_format_of_the_code(store, url):
    engine = make_engine(parse_url(url), 1, writes=False)
    options = {"version_table": tables.VERSION_TABLE, "include_name": lambda _, kind, __: kind != "index"}
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
    engine.dispose()
    assert ScriptDirectory(Path(tables.__file__).with_name("migrations")).get_heads() == [tables.FORMAT]


def restore_revision_0001(url):
    """The backup of release 0.1.0's database, in place of any tables."""
    kind = parse_url(url).get_backend_name()
    dump = gzip.decompress((Path(__file__).parents[1] / f"formats/1/{kind}.sql.gz").read_bytes()).decode()
    sql(url, f"drop view if exists {tables.VIEW}")
    sql(url, *(f"drop table if exists {name}" for name in [tables.VERSION_TABLE, *tables.metadata.tables]))
    if kind == "sqlite":
        with closing(sqlite3.connect(parse_url(url).database)) as connection:
            connection.executescript(dump)
    else:
        sql(url, dump)


def test_revision_0001_migrates_with_its_rows_and_marks(url, reader):
    def contents():
        queries = (
            "thread, comment, parent, up, down, partition, tier, sort_key, weight from betarank_comments",
            "thread, parent, partition, total from betarank_groups",
            f"* from {tables.VIEW}",
        )
        return [set(sql(url, f"select {query}")) for query in queries]

    restore_revision_0001(url)
    before, marks = contents(), sql(url, "select partition, identity, checkpoint from betarank_marks")
    assert all(before) and len(marks) == 2
    with reader.snapshot() as snapshot, pytest.raises(Failure, match=r"format 0001.*must run first"):
        snapshot.check_format()
    with closing(Database(url)) as store:
        store.open("stored")
        assert (contents(), sql(url, "select * from betarank_format")) == (before, [(tables.FORMAT,)])
        assert sql(url, "select distinct created, closed from betarank_comments, betarank_groups") == [
            (UNDATED, 0)
        ]
        for partition, identity, checkpoint in marks:
            assert store.mark(partition) == Mark(identity, checkpoint)
            assert store.mark(partition).latest == checkpoint
        put(store, [Row("a", thread="new")])
    assert ("new", None, 1, "a", 0, 0) in contents()[2] - before[2]


def test_a_sites_own_view_and_grants_outlast_the_migration(url):
    restore_revision_0001(url)
    sql(url, "create view best as select thread, comment from betarank_rankings where position = 1")
    before = set(sql(url, "select * from best"))
    if on_postgresql := url.startswith("postgresql"):
        sql(url, "grant select on betarank_rankings, betarank_comments to pg_monitor")
    with closing(Database(url)) as store:
        store.open("stored")
        put(store, [Row("a", thread="new", created=2), Row("older", thread="new", created=1)])
    assert before and set(sql(url, "select * from best")) == before | {("new", "older")}
    if on_postgresql:
        assert sql(url, "set role pg_monitor", "select 1 from betarank_rankings, betarank_comments limit 1")


def test_a_reader_of_revision_0001_goes_on_through_the_migration(url, reader):
    def read(snapshot):
        best = snapshot.best(thread, "", 100)
        ids = [row.comment for row in best]
        by_age = snapshot.first_by("old", thread, "", 100, None)
        assert [row.comment for row in by_age] == [c for _, c in sorted((-r.tier, r.comment) for r in best)]
        assert snapshot.positions(thread, ids) == {comment: at for at, comment in enumerate(ids, 1)}
        assert snapshot.source(thread).total == total == len(ids)
        return best, snapshot.lineage(thread, ids[0], 9), snapshot.reply_totals(thread, ids)

    restore_revision_0001(url)
    ((thread, total),) = sql(
        url, "select thread, total from betarank_groups where parent = '' order by total desc limit 1"
    )
    with reader.snapshot() as snapshot:
        snapshot.check()
        before = read(snapshot)
    with closing(Database(url)) as store:
        store.open("stored")
    with reader.snapshot() as snapshot:
        assert read(snapshot) == before
        snapshot.check()
        assert read(snapshot) == before


def test_a_backup_of_revision_0001_that_is_restored_under_a_worker_is_a_passing_fault(url, reader):
    with closing(Database(url)) as store:
        store.open("stored")
        put(store, [Row("a")])
        restore_revision_0001(url)
        with pytest.raises(Unavailable, match="format 0001"):
            store.mark(0)
        with pytest.raises(Unavailable, match="format 0001"), reader.snapshot() as snapshot:
            snapshot.best("t", "", 1)
        with pytest.raises(Unavailable, match="format 0001"):
            store.write(0, 1, mark(1), mark(2), Method(), rows_of([Row("b")]))
        store.open("stored")
        assert store.mark(0).writes == 0


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_workers_may_open_an_empty_database_together(url):
    workers = [Database(url) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda worker: (worker.open("site"), worker.close()), workers))
    assert sql(url, "select * from betarank_owner") == [("site",)]


def test_a_current_database_opens_without_alembic_and_keeps_its_rows(store, url):
    put(store, [Row("a")])
    script = (
        "import sys, betarank.store.database as d; d.Database(sys.argv[1]).open('site'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, url], text=True).split()
    assert "alembic" not in loaded
    assert sql(url, "select comment from betarank_rankings") == [("a",)]


def test_another_prefix_is_refused(store, reader):
    with pytest.raises(Failure, match="'site', not 'other'"):
        store.open("other")
    with reader.snapshot() as snapshot, pytest.raises(Failure, match="'site', not 'other'"):
        snapshot.check("other")


def test_a_newer_format_is_refused(store, url):
    sql(url, "update betarank_format set version_num = '9999'")
    with pytest.raises(Failure, match=r"format 9999.*Upgrade"):
        store.open("site")


@pytest.mark.parametrize("damage", ["drop table betarank_groups", "delete from betarank_format"])
def test_a_damaged_database_starts_again_with_no_marks(store, url, damage):
    put(store, [Row("a")])
    sql(url, damage)
    store.open("site")
    assert (store.mark(0), sql(url, "select * from betarank_rankings")) == (None, [])


def test_a_deleted_sqlite_file_is_noticed_and_made_again(tmp_path):
    url = f"sqlite:///{tmp_path}/a.sqlite"
    store = Database(url)
    store.open("site")
    put(store, [Row("a")])
    (tmp_path / "a.sqlite").unlink()
    with pytest.raises(Unavailable):
        store.mark(0)
    store.open("site")
    put(store, [Row("b")])
    assert sql(url, "select comment from betarank_rankings") == [("b",)]
    store.close()


def test_sqlite_serves_one_worker_at_a_time(tmp_path):
    first, second = (Database(f"sqlite:///{tmp_path}/new/folder/a.sqlite") for _ in range(2))
    first.claim()
    with pytest.raises(Failure, match=r"another worker.*PostgreSQL"):
        second.claim()
    first.close()
    second.claim()
    second.close()


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "a.sqlite").write_text("thread,comment\n" * 100)
    with pytest.raises(Failure, match=r"a\.sqlite.*not a database"):
        Database(f"sqlite:///{tmp_path}/a.sqlite").open("site")


def test_reading_creates_no_file(tmp_path):
    with pytest.raises(Unavailable), Reader(f"sqlite:///{tmp_path}/a.sqlite").snapshot():
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "secret.db",
        "mysql://u:secret@h/d",
        "sqlite://",
        "sqlite:///:memory:",
        "postgresql://u:secret@h:port/d",
        "postgresql://u:secret@h1:1,h2:port/d",
        "postgresql://u:secret@h1:1,/d",
        "postgresql://u:se@cret,x@h/d",
    ],
)
def test_a_bad_url_is_bad_input_and_is_not_repeated(text):
    with pytest.raises(BadInput) as refusal:
        Database(text)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://h1:5432,h2:5433/db",
        "postgresql://h1,h2/db?sslmode=require",
        "postgres://u:a,b@h1,[::1]:2,h3:3/d,b",
        "postgresql://u,v:a,b@h:1/db",
    ],
)
def test_a_url_means_what_it_does_to_libpq(text):
    url = parse_url(text)
    _, given = url.get_dialect()().create_connect_args(url)
    expected = {"port": ","} | conninfo_to_dict(text)
    assert {name: str(given[name]) for name in expected} == expected


@pytest.mark.parametrize(
    "shape", ["postgres://u:secret@127.0.0.1:{}/d", "postgresql://127.0.0.1:{}/d?password=secret"]
)
def test_an_absent_server_is_unavailable_and_the_password_stays_out(shape):
    with pytest.raises(Unavailable, match="refused") as fault:
        Database(shape.format(claim_port())).open("site")
    assert "secret" not in str(fault.value)
