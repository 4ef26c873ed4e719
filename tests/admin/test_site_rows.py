"""The site's tallies are read from a query as people write them, or refused with the cause."""

import sqlite3
from itertools import chain

import pytest

from betarank.admin.against.site_rows import SiteRows
from betarank.admin.against.suspects import temporary_suspects
from betarank.errors import BadInput
from tests.cli.running import betarank


@pytest.fixture
def sqlite(tmp_path):
    sqlite3.connect(tmp_path / "site.db").close()
    return f"sqlite:///{tmp_path}/site.db"


def rows(batches):
    return sorted(chain.from_iterable(batches))


def test_numbers_of_any_type_nulls_and_other_columns(postgres):
    query = (
        """select 7 as "Thread", 8.0 as comment, null as parent, 2::float as up, null::int as down, 1 as x"""
    )
    assert rows(SiteRows(f"{postgres}/postgres", query).all()) == [("7", "8", 2, 0, "")]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (
            "1 as post_id, 2 as comment, 3 as ups, 4 as down",
            "no column named thread or up: it has 'post_id', ",
        ),
        ("1 as thread, 2 as comment, 3 as up, 4 as down, 5 as UP", "two columns named up"),
        ("null as thread, 2 as comment, 3 as up, 4 as down", "gives NULL as a `thread`"),
        ("1 as thread, 2.5 as comment, 3 as up, 4 as down", "gives 2.5 as a `comment`"),
        ("1 as thread, 2 as comment, 3 as up, -4 as down", "gives -4 as `down` of comment '2'"),
        ("1 as thread, 2 as comment, 'x' as up, 4 as down", "gives 'x' as `up`"),
        ("1 as thread, 2 as comment, 3 as up, 4 as down union select 1, 2, 0, 0", "'1' in 2 rows"),
    ],
)
def test_a_wrong_query_is_refused(sqlite, columns, cause):
    with pytest.raises(BadInput, match=cause), temporary_suspects() as suspects:
        suspects.find([], SiteRows(sqlite, f"select {columns}").all(), votes_only=True, partial=False)


UUID = "00000000-0000-0000-0000-00000000000"


@pytest.mark.parametrize(
    ("comment", "asked", "given"),
    [
        ("n", {"2", "x", "9" * 30}, ["2"]),
        ("n", {"x"}, []),
        ("'c' || n", {"c2", "c7"}, ["c2"]),
        ("'it''s ' || n", {"it's 2"}, ["it's 1", "it's 2"]),
        (f"('{UUID}' || n)::uuid", {f"{UUID}2"}, [f"{UUID}2"]),
        (f"('{UUID}' || n)::uuid", {f"{UUID}2", "x"}, [f"{UUID}1", f"{UUID}2"]),
    ],
)
def test_later_looks_ask_for_some_comments_or_else_for_all(postgres, comment, asked, given):
    query = f"select 1 as thread, {comment} as comment, 0 as up, 0 as down from generate_series(1, 2) n;\n"
    site = SiteRows(f"{postgres}/postgres", query)
    assert len(rows(site.all())) == 2
    assert [row[1] for row in rows(site.at_least(asked))] == given


def test_wrong_usage_shows_before_kafka_is_needed(sqlite):
    for flags, cause in [
        (["--against", sqlite], "--against needs --query"),
        (["--query", "select 1"], "--query needs --against"),
        (["--against", sqlite, "--query", "select 1 as id"], "it has 'id'"),
    ]:
        result = betarank("verify", *flags)
        assert result.exit_code == 2 and cause in result.stderr
