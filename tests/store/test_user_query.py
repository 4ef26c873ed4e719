"""A user's query on a real SQLite file, on PostgreSQL, and on PostgreSQL through PgBouncer."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import psycopg
import pytest
from sqlalchemy import make_url

from betarank.errors import BadInput, Failure
from betarank.store.user_query import BATCH_ROWS, Query
from tests import servers


def execute(url, sql):
    if url.startswith("sqlite"):
        connection = sqlite3.connect(make_url(url).database, isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def rows_of(url, sql):
    with Query(url, sql).run() as result:
        return [row for rows in result.batches for row in rows]


@pytest.fixture
def site(url):
    execute(url, "CREATE TABLE votes AS SELECT 'a' AS comment, 1 AS vote")
    return url


def test_each_run_sees_the_rows_of_its_own_time(site):
    query = Query(site, "SELECT * FROM votes WHERE vote < 0;")
    with query.run() as result:
        assert (result.names, list(result.batches)) == (["comment", "vote"], [])
    execute(site, "INSERT INTO votes VALUES ('b', -1)")
    with query.run() as result:
        assert list(result.batches) == [[("b", -1)]]


def test_an_endless_query_gives_its_first_batches_and_can_be_left(site):
    endless = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    with Query(site, endless).run() as result:
        assert next(result.batches) + next(result.batches) == [(i,) for i in range(2 * BATCH_ROWS)]


def test_percent_signs_and_colons_stay_text(site):
    assert rows_of(site, "SELECT '%s %(a)s %% :a ? $1', 7 % 4 -- 100%") == [("%s %(a)s %% :a ? $1", 3)]


def test_a_query_that_writes_is_refused_and_changes_nothing(site, tmp_path):
    writes = [
        "DELETE FROM votes",
        "update votes SET vote = 0 RETURNING *",
        "DROP TABLE votes",
        "CREATE TEMPORARY TABLE copied AS SELECT * FROM votes",
        "SELECT 1; COMMIT; DELETE FROM votes",
        "COMMIT",
        f"VACUUM INTO '{tmp_path}/copy'",
    ]
    if site.startswith("postgres"):
        execute(site, "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM votes RETURNING 1' LANGUAGE sql")
        writes += ["SELECT wipe()", "WITH gone AS (DELETE FROM votes RETURNING *) SELECT * FROM gone"]
        writes += ["SELECT * INTO copied FROM votes", "SELECT * FROM votes FOR UPDATE"]
    for sql in writes:
        with pytest.raises(BadInput, match="must be one SELECT that only reads"):
            rows_of(site, sql)
    assert (execute(site, "SELECT * FROM votes"), (tmp_path / "copy").exists()) == ([("a", 1)], False)


def test_a_wrong_name_is_the_users_fault_and_is_named(site):
    with pytest.raises(BadInput, match=r"refused the query: .*column.*voet"):
        rows_of(site, "SELECT voet FROM votes")


def test_a_missing_sqlite_file_is_not_created_and_another_kind_of_file_is_named(tmp_path):
    with pytest.raises(BadInput, match=f"there is no SQLite file {tmp_path}/site.db"):
        rows_of(f"sqlite:///{tmp_path}/site.db", "SELECT 1")
    assert not list(tmp_path.iterdir())
    (tmp_path / "site.db").write_text("comment,vote\n" * 100)
    with pytest.raises(Failure, match="not a database"):
        rows_of(f"sqlite:///{tmp_path}/site.db", "SELECT * FROM votes")


def test_a_refused_login_names_the_cause_and_no_password(postgres):
    url = make_url(postgres).set(password="hunter2", database="absent", query={"sslpassword": "hunter3"})
    with pytest.raises(Failure, match='"absent" does not exist') as raised:
        rows_of(url.render_as_string(hide_password=False), "SELECT 1")
    assert "hunter" not in str(raised.value)


def test_postgresql_gives_numbers_and_truths_as_such_and_all_else_as_text(database):
    name, uuid = make_url(database).database, "0b9f6c1e-3c5d-4f0a-8a57-1d2e3f405162"
    execute(database, f"ALTER DATABASE \"{name}\" SET DateStyle = 'German'")
    execute(database, f"ALTER DATABASE \"{name}\" SET TimeZone = 'Asia/Kolkata'")
    sql = f"""SELECT true, 2::int2, 1.000, 0.5::float8, NULL, '{uuid}'::uuid, '{{"a": 1}}'::json, ARRAY[1],
        '2024-05-31 17:00Z'::timestamptz, '2024-05-31 17:00'::timestamp, 'infinity'::date"""
    times = "2024-05-31 22:30:00+05:30", "2024-05-31 17:00:00", "infinity"
    assert rows_of(database, sql) == [(True, 2, Decimal(1), 0.5, None, uuid, '{"a": 1}', "{1}", *times)]


def test_the_query_runs_with_the_sites_own_planner_and_time_limit(database):
    execute(database, f"ALTER DATABASE \"{make_url(database).database}\" SET statement_timeout = '7min'")
    sql = "SELECT current_setting('enable_hashjoin'), current_setting('statement_timeout')"
    assert rows_of(database, sql) == [("on", "7min")]


def test_a_connection_that_is_lost_between_batches_is_a_failure(database):
    with Query(database, f"SELECT pg_backend_pid() FROM generate_series(0, {BATCH_ROWS})").run() as result:
        execute(database, f"SELECT pg_terminate_backend({next(result.batches)[0][0]}, 5000)")
        with pytest.raises(Failure, match="cannot read postgresql://"):
            next(result.batches)


def test_through_pgbouncer_nothing_is_left_on_the_shared_connection(postgres, database, program):
    with servers.PgBouncer(postgres, program("pgbouncer"), default_pool_size=1) as pooler:
        url = f"{pooler.url}/{make_url(database).database}"
        state = "SELECT name, setting FROM pg_settings UNION ALL SELECT name, statement FROM pg_cursors"
        before = execute(url, state)
        sql = f"SELECT set_config('work_mem', '9MB', false) FROM generate_series(0, {BATCH_ROWS})"
        assert len(rows_of(url, sql)) == BATCH_ROWS + 1
        assert execute(url, state) == before
