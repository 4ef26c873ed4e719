"""`rank` and `evaluate` on the rows of a query."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from tests.cli.running import betarank, rows_of
from tests.files.reading import as_csv


def test_a_query_is_ranked_and_evaluated_like_a_file(tmp_path):
    draw = random.Random(1)
    rows = [{"post": n % 3, "id": draw.randrange(20), "liked": draw.randrange(3)} for n in range(25_000)]
    (path := tmp_path / "votes.csv").write_text(as_csv(rows))
    with closing(sqlite3.connect(tmp_path / "site.db")) as site, site:
        site.execute("CREATE TABLE votes(post, id, liked)")
        site.executemany("INSERT INTO votes VALUES (:post, :id, :liked)", rows)
    query = f"sqlite:///{tmp_path}/site.db", "--query=SELECT * FROM votes"
    options = "--columns=thread=post,comment=id,vote=liked", "--votes=1=1,0=-1,*=skip"
    for command in ("rank", "evaluate"):
        assert rows_of(command, *query, *options) == rows_of(command, path, *options) != []


def test_postgresqls_types_are_read_for_what_they_are(database):
    top, reply = "00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000b"
    sql = f"""SELECT 7.000 AS thread, * FROM (VALUES
        ('{top}'::uuid, NULL::uuid, 'u', true, '2024-01-01 12:00+02'::timestamptz, '2020-01-01'::timestamp),
        ('{top}', NULL, 'u', false, '2024-01-01 11:00Z', '2020-01-01'),
        ('{top}', NULL, 'u', true, '2024-01-01 10:30Z', '2020-01-01'),
        ('{reply}', '{top}', ' u', true, '2024-01-01 10:00Z', NULL)
    ) AS votes(comment, parent, voter, vote, version, created)"""
    result = betarank("rank", database, "--query", sql, "--votes=true=1,false=-1", "--format=json")
    assert [list(row.values()) for row in json.loads(result.stdout)] == [
        ["7", None, 1, top, 0, 1],
        ["7", top, 1, reply, 1, 0],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "is a database: say which rows to read, with --query"),
        (["--query=SELECT 1 AS comment_id, 1 AS vote WHERE false"], "Try --columns comment=comment_id"),
        (["--query=SELECT 1 AS comment, generate_series(1, 2) AS vote"], "the query, row 2: `vote` must be"),
        (
            ["--query=SELECT 1 AS comment, 1 / (10001 - generate_series(1, 10001)) AS vote"],
            "division by zero",
        ),
        (["--query=DELETE FROM votes"], "must be one SELECT that only reads"),
    ],
)
def test_a_wrong_query_gives_its_cause_and_no_password(database, options, message):
    result = betarank("rank", f"{database}?sslpassword=hunter2", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr and "hunter2" not in result.stderr
