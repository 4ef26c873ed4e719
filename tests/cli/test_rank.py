import contextlib
import csv
import gzip
import json
import os
import pty
import subprocess
import sys

import pytest

from betarank import rank
from betarank.order.methods import METHODS
from tests.cli.running import betarank, rows_of

POLIS = "comment=comment-id,voter=voter-id,version=timestamp"


@pytest.fixture
def counts(tmp_path):
    def write(tallies):
        with (tmp_path / "t.csv").open("w", encoding="utf-8") as file:
            csv.writer(file).writerows([("comment", "up", "down"), *((c, *t) for c, t in tallies.items())])
        return tmp_path / "t.csv"

    return write


def test_all_three_formats(counts):
    path = counts({"a": (4, 0), "日本": (24, 3)})
    assert betarank("rank", path).stdout == (
        "thread  position  comment  up  down\n"
        "t              1  日本     24     3\n"
        "t              2  a         4     0\n"
    )
    assert betarank("rank", path, "--format=csv").stdout == (
        "thread,parent,position,comment,up,down\nt,,1,日本,24,3\nt,,2,a,4,0\n"
    )
    assert json.loads(betarank("rank", path, "--format=json", "--limit=1").stdout) == [
        {"thread": "t", "parent": None, "position": 1, "comment": "日本", "up": 24, "down": 3}
    ]


def test_a_file_with_only_a_header_has_no_rows(counts):
    assert (
        rows_of("rank", counts({})) == json.loads(betarank("rank", counts({}), "--format=json").stdout) == []
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_librarys_order(counts, method):
    tallies = {f"c{n}": (n * 7 % 11, n * 5 % 4) for n in range(30)}
    rows = rows_of(
        "rank", counts(tallies), "--method", method, "--prior=3,2", "--seed=5", "--confidence=0.95"
    )
    assert [row[3] for row in rows] == rank(tallies, method=method, prior=(3, 2), seed=5, confidence=0.95)


def test_against_shows_what_would_move(counts):
    assert [
        row[2:]
        for row in rows_of("rank", counts({"a": (3, 0), "b": (99, 1), "c": (0, 0)}), "--against=average")
    ] == [
        ["1", "b", "99", "1", "2", "1", "a"],
        ["2", "a", "3", "0", "1", "-1", "b"],
        ["3", "c", "0", "0", "3", "0", "c"],
    ]


def test_against_begins_with_a_summary_of_all_groups_that_programs_do_not_get_in_their_rows(tmp_path):
    (path := tmp_path / "site.csv").write_text(
        "thread,comment,parent,up,down\n"
        "moves,a,,3,0\nmoves,b,,4,0\nmoves,c,,99,1\nmoves,d,,0,0\nmoves,r,a,3,0\nmoves,s,a,99,1\n"
        "stays,a,,9,0\nstays,b,,0,9\nstays,r,a,1,0\nlone,a,,1,0\n"
    )
    summary = (
        "pairwise in place of average:\n"
        "  A new first comment  1 of 2 threads with several comments (50.0%)\n"
        "  A new first reply    1 of 1 comment with several replies (100.0%)\n"
        "  A new position       5 of 8 comments with siblings (62.5%)\n"
        "  Those move by        1 place at the median, 2 at the 90th percentile, 2 at most\n"
    )
    command = "rank", path, "--against=average"
    assert betarank(*command, "--limit=1").stdout.startswith(summary + "\nthread ")
    assert betarank(*command, "--summary").stdout == summary
    as_json = betarank(*command, "--format=json")
    assert (len(json.loads(as_json.stdout)), as_json.stderr) == (10, summary)
    assert rows_of(*command, "--summary") == [["2", "1", "1", "1", "8", "5", "1", "2", "2"]]
    assert "--summary needs --against" in betarank("rank", path, "--summary").stderr


def test_a_summary_of_nothing_and_of_an_unseeded_draw(counts):
    assert "none can move" in betarank("rank", counts({}), "--against=net").stdout
    result = betarank("rank", counts(dict.fromkeys(range(99), (1, 1))), "--against=thompson", "--format=json")
    assert f" {sum(row['move'] != 0 for row in json.loads(result.stdout))} of 99 comments" in result.stderr


def test_formulas_stay_text_and_control_codes_are_spelt_out(counts):
    ids = ["=1+1", "+1", "-1", "@a", 'a,"b', "a;=1", "a\u202eb", "007"]
    path = counts({comment: (0, at) for at, comment in enumerate(ids)})
    shown = ["'=1+1", "'+1", "'-1", "'@a", 'a,"b', "a;'=1", "a\\u202eb", "007"]
    assert [row[3] for row in rows_of("rank", path)] == shown
    as_json = betarank("rank", path, "--format=json").stdout
    assert [row["comment"] for row in json.loads(as_json)] == ids
    assert "\u202e" not in as_json + betarank("rank", path).stdout


def test_every_kind_of_event_applies_and_the_output_reads_back(tmp_path):
    (tmp_path / "events.csv").write_text(
        "type,thread,comment,voter,vote,up,down,parent,status,pinned,mode\n"
        "counts,z,a,,,9,0,,,,\nvote,z,b,u,1,,,,,,\nvote,z,r,v,1,,,,,,\nvote,y,a,v,1,,,,,,\nvote,x,a,v,1,,,,,,\n"
        "comment,z,r,,,,,a,,,\ncomment,z,h,,,,,,hidden,,\ncomment,z,b,,,,,,,true,\nerase,,,u,,,,,,,retract\n"
        "thread,x,,,,,,,deleted,,\nthread,y,,,,,,,closed,,\nvote,y,a,w,1,,,,,,\n"
    )
    result = betarank("rank", tmp_path / "events.csv", "--format=csv")
    assert result.stdout.split()[1:] == ["y,,1,a,1,0", "z,,1,b,0,0", "z,,2,a,9,0", "z,a,1,r,1,0"]
    assert "1 in all, the first on line 13" in result.stderr
    (tmp_path / "again.csv").write_text(result.stdout)
    assert rows_of("rank", tmp_path / "again.csv")[3] == ["z", "a", "1", "r", "1", "0"]


def test_gzip_on_standard_input_with_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    code = "from betarank.cli import main, progress; progress._BAR_AFTER_SECONDS = 0; main()"
    run = subprocess.run(
        [sys.executable, "-c", code, "rank", "-", "--format=csv"],
        input=gzip.compress(b"comment,vote\n" + b"a,1\n" * 1234),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    )
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(4096):
            shown += part
    assert run.stdout.split()[1:] == [b"stdin,,1,a,1234,0"] and b"1,234 events" in shown


def tallies_in(path, *names):
    with path.open() as file:
        return {row[names[0]]: (int(row[names[1]]), int(row[names[2]])) for row in csv.DictReader(file)}


def assert_ranked(rows, tallies):
    assert [(row[3], (int(row[4]), int(row[5]))) for row in rows] == [(c, tallies[c]) for c in rank(tallies)]


def test_polis_logs_end_in_the_published_tallies(data):
    folders = list((data / "polis").iterdir())
    assert len(folders) == 7
    for folder in folders:
        names = "comment-id", "agrees", "disagrees"
        last_votes, all_votes = (
            tallies_in(folder / f, *names) for f in ("expected-last-vote.csv", "comments.csv")
        )
        with (folder / "votes.csv").open() as log:
            voted = {row["comment-id"] for row in csv.DictReader(log)}
        for columns, tallies in ((POLIS, last_votes), ("comment=comment-id,voter=", all_votes)):
            rows = rows_of("rank", folder / "votes.csv", "--columns", columns)
            assert_ranked(rows, {c: tally for c, tally in tallies.items() if c in voted or any(tally)})
        for name, tallies in (("expected-last-vote.csv", last_votes), ("comments.csv", all_votes)):
            columns = "comment=comment-id,up=agrees,down=disagrees"
            assert_ranked(rows_of("rank", folder / name, "--columns", columns), tallies)


def test_steam_ends_in_the_expected_order(data):
    columns = "comment=appid,up=positive_ratings,down=negative_ratings"
    rows = rows_of("rank", data / "counts/steam.csv", "--columns", columns)
    assert [row[3] for row in rows] == (data / "counts/steam-expected-order.txt").read_text().split()


def test_reddit_counts(data):
    paths = list((data / "counts/reddit").iterdir())
    assert len(paths) == 10
    for path in paths:
        rows = rows_of("rank", path, "--columns=comment=id,up=ups,down=downs")
        assert_ranked(rows, tallies_in(path, "id", "ups", "downs"))
        assert {row[0] for row in rows} == {path.stem}


def test_stack_exchanges_vote_types_are_not_taken_for_votes(data):
    result = betarank(
        "rank", data / "stackexchange/travel/Votes.csv.gz", "--columns=comment=PostId,vote=VoteTypeId"
    )
    assert result.exit_code == 2 and "`vote` must be 1, -1 or 0" in result.stderr
