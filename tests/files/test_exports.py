"""Files in the shapes that other systems export, through `betarank rank`."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import shlex
import subprocess
import sys
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from betarank.errors import BadInput
from betarank.files.layout import Layout, parse_votes
from betarank.files.read import read
from tests.cli.running import betarank, rows_of
from tests.files.reading import as_csv, as_json_lines, as_parquet, events

PACKINGS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
both_forms = pytest.mark.parametrize("form", [as_csv, as_json_lines])


@pytest.fixture
def rank(tmp_path):
    """Gives the rows as `parent>comment up down`, and standard error."""

    def run(content, *options, status=0):
        (path := tmp_path / "t.data").write_bytes(content.encode() if isinstance(content, str) else content)
        result = betarank("rank", path, *options, "--format=csv")
        assert result.exit_code == status, result.stderr
        rows = list(csv.reader(io.StringIO(result.stdout)))[1:]
        return [f"{row[1]}>{row[3]} {row[4]} {row[5]}" for row in rows], result.stderr

    return run


def suggested(message, option):
    return shlex.split(re.search(rf"{option}[ =]\S+", message)[0].rstrip(","))


@both_forms
def test_a_parent_a_status_and_a_pin_beside_counts_are_the_comments(form, rank):
    rows = [{"thread": "p", "comment": name, "up": up, "down": 0} for up, name in enumerate("abcd")]
    rows[0]["pinned"], rows[1]["parent"], rows[3]["status"] = True, "a", "hidden"
    assert rank(form(rows)) == ([">a 0 0", ">c 2 0", "a>b 1 0"], "")


@both_forms
def test_a_vote_marked_as_deleted_never_deletes_its_comment(form, rank):
    _, message = rank(form([{"comment": "a", "vote": 1, "status": "deleted"}]), status=2)
    assert "may mean the vote" in message


@both_forms
@pytest.mark.parametrize("top", ["t3_p", "root", "0"])
def test_a_parent_that_means_the_top_level_is_pointed_out(form, top, rank):
    rows = [
        {"link_id": "t3_p", "name": "t1_a", "parent_id": top, "ups": 1, "downs": 0},
        {"link_id": "t3_p", "name": "t1_b", "parent_id": "t1_a", "ups": 9, "downs": 0},
    ]
    columns = "--columns=thread=link_id,comment=name,parent=parent_id,up=ups,down=downs"
    option = suggested(rank(form(rows), columns)[1], "--top-level")
    assert rank(form(rows), columns, *option) == ([">t1_a 1 0", "t1_a>t1_b 9 0"], "")


def test_a_reply_to_a_comment_that_has_its_threads_id_stays_a_reply(rank):
    assert rank("thread,comment,parent,up,down\n1,1,,0,0\n1,2,1,0,0\n") == ([">1 0 0", "1>2 0 0"], "")


def test_a_null_parent_is_the_top_level_unless_it_only_fills_a_votes_column():
    rows = [{"comment": " a ", "vote": 1, "parent": None}]
    assert events(as_json_lines(rows))[1] == {
        "type": "comment",
        "thread": "t",
        "comment": " a ",
        "parent": None,
    }
    assert len(events(as_json_lines([rows[0] | {"type": None}]))) == 1


@both_forms
def test_a_net_score_is_not_taken_for_a_count(form, rank):
    _, message = rank(form([{"comment": "a", "up": -3, "down": 0}]), status=2)
    assert "this is a net score, not a count" in message


@pytest.mark.parametrize("ending", PACKINGS)
def test_compressed_files_are_read_whole_or_refused(ending, tmp_path):
    pack, path = PACKINGS[ending], tmp_path / f"post.csv.{ending}"
    path.write_bytes(data := pack(b"comment,vote\na,1\n") + pack(b"a,1\n" * 30_000))
    assert rows_of("rank", path) == [["post", "", "1", "a", "30001", "0"]]
    with pytest.raises(BadInput, match="damaged or cut short"):
        events(data[:-6])


def test_a_zstd_window_that_pyarrow_refuses_gets_the_command_that_reads_it():
    with pytest.raises(BadInput, match="zstd -dc --long=31"):
        events(b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x19\x00\x00abc")  # A frame's header, and one plain block.


class Trickle(io.RawIOBase):
    """A pipe that gives one byte at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize("pack", [bytes, *PACKINGS.values()], ids=["plain", *PACKINGS])
def test_every_format_comes_through_a_slow_pipe(pack):
    rows = [{"thread": "t", "comment": "a", "vote": -1}]
    texts = as_csv(rows), as_json_lines(rows), "\ufeff" + json.dumps(rows)
    for data in (*map(str.encode, texts), as_parquet(pa.Table.from_pylist(rows))):
        [chunk] = read(io.BufferedReader(Trickle(pack(data))), "f", Layout())
        assert (chunk.batch.comment.strings(), chunk.batch.vote.tolist()) == (["a"], [-1])


@both_forms
def test_vote_types_are_listed_and_then_mapped(form, rank):
    types = [(11, 2), (11, 2), (11, 5), (12, 2), (12, 3)]
    content = form([{"Id": n, "PostId": post, "VoteTypeId": kind} for n, (post, kind) in enumerate(types)])
    columns = suggested(rank(content, status=2)[1], "Try --columns")[1:]
    assert columns == ["--columns", "comment=PostId,vote=VoteTypeId"]
    assert "The values here are 2, 3, 5." in rank(content, *columns, status=2)[1]
    assert "what the vote 5 means" in rank(content, *columns, "--votes=2=1,3=-1", status=2)[1]
    ranked, message = rank(content, *columns, "--votes=2=1,3=-1,*=skip")
    assert ranked == [">11 2 0", ">12 1 1"] and "1 row skipped" in message


def test_stack_exchanges_votes_give_the_tallies_of_a_plain_count(data):
    path = data / "stackexchange/travel/Votes.csv.gz"
    with gzip.open(path, "rt") as file:
        counted = Counter((row["PostId"], row["VoteTypeId"]) for row in csv.DictReader(file))
    rows = rows_of("rank", path, "--columns=comment=PostId,vote=VoteTypeId", "--votes=2=1,3=-1,*=skip")
    assert {row[3]: (int(row[4]), int(row[5])) for row in rows} == {
        post: (counted[post, "2"], counted[post, "3"]) for post, kind in counted if kind in ("2", "3")
    }


def test_vote_values_may_be_words_or_empty_and_apply_to_previous_votes():
    content = "comment,vote,previous\na,LIKE,\nb,2.0,like\nc,,flag\nd,flag,\n"
    found = events(content, votes=parse_votes("like=1,2=-1,flag=skip,*=0"))
    assert [(each["vote"], each.get("previous")) for each in found] == [(1, None), (-1, 1), (0, None)]
    with pytest.raises(BadInput, match="there is no vote column"):
        events("comment,up,down\na,1,0\n", votes=parse_votes("2=1"))
    for wrong in ("2", "2=2", "a=1,A=-1"):
        with pytest.raises(BadInput, match="--votes"):
            parse_votes(wrong)


@both_forms
def test_counts_may_have_no_downvotes_or_a_total(form, rank):
    likes = form([{"id": "a", "like_count": 2}, {"id": "b", "like_count": 7}])
    assert "Try --columns comment=id,up=like_count,down=," in rank(likes, status=2)[1]
    assert rank(likes, "--columns=comment=id,up=like_count,down=") == ([">b 7 0", ">a 2 0"], "")
    totals = [{"comment": "a", "up": 2, "total": 7}]
    assert "Try --columns total=total" in rank(form(totals), status=2)[1]
    assert rank(form(totals), "--columns=total=total") == ([">a 2 5"], "")
    for wrong in ({"total": 1}, {"down": 1}):
        assert "not a net score" in rank(form([totals[0] | wrong]), "--columns=total=total", status=2)[1]


@both_forms
def test_the_hint_for_a_forums_votes_keeps_replies_and_voters(form, rank):
    names = "id", "comment_id", "post_id", "parent_id", "person_id", "score"
    rows = (1, 5, 9, None, 3, 1), (2, 6, 9, 5, 3, 1), (3, 6, 9, 5, 3, -1)
    content = form([dict(zip(names, row, strict=True)) for row in rows])
    assert rank(content, *suggested(rank(content, status=2)[1], "Try --columns")[1:]) == (
        [">5 1 0", "5>6 0 1"],
        "",
    )


@pytest.mark.parametrize("indent", [2, None])
@pytest.mark.parametrize("count", [1, 50_000])
def test_one_json_object_is_named_with_the_way_to_its_rows(indent, count, rank):
    export = {"version": 1, "comments": [{"commentHex": "a", "score": 0}] * count}
    _, message = rank(json.dumps(export, indent=indent), status=2)
    assert "this is one JSON object" in message and "jq -c '.comments[]'" in message


@pytest.mark.parametrize("first", ["comment,vote", "id,vote"])
@pytest.mark.parametrize("second", ["comment,vote,voter\nb,1,u", "comment;voter;vote\nb;u;1"])
def test_two_exports_joined_are_refused_at_the_second_header(first, second, rank):
    assert "line 5: this is a second header" in rank(f"{first}\na,1\na,1\na,-1\n{second}\n", status=2)[1]


@pytest.mark.parametrize("second", ["comment,vote", "vote,comment", "comment,vote,voter"])
def test_a_second_header_far_down_is_not_skipped_as_a_vote(second, rank):
    content = "comment,vote\n" + "1,1\n" * 200 + f"{second}\n"
    assert "line 202: this is a second header" in rank(content, "--votes=1=1,*=skip", status=2)[1]


def test_a_vote_that_has_a_columns_name_is_no_header(rank):
    assert rank("comment,vote,flag\na,up,\na,flag,spam\n", "--votes=up=1,*=skip")[0] == [">a 1 0"]


def test_rows_above_the_header_are_not_taken_for_a_title(rank):
    assert "line 1: this looks like a row" in rank("a,3,1\ncomment,up,down\nb,1,1\n", status=2)[1]


@both_forms
@pytest.mark.parametrize("last", ["summer", "totally", "Total Recall", "dim sum", "Total", "Sum of votes:"])
def test_only_a_row_named_like_a_total_is_taken_for_one(form, last, rank):
    content = form([{"comment": name, "up": 3, "down": 1} for name in ("spring", last)])
    if last in ("Total", "Sum of votes:"):
        assert "holds the totals" in rank(content, status=2)[1]
    else:
        assert len(rank(content)[0]) == 2


@both_forms
def test_two_tallies_for_a_comment_are_found_far_apart(form):
    rows = [{"comment": n % 30_000, "up": n // 30_002, "down": 0} for n in range(30_010)]
    first = 4 if form is as_csv else 3
    with pytest.raises(BadInput, match=f"line {first + 30_000}: .* other counts on line {first}\\."):
        events(form(rows))


def test_parquets_types_are_read_for_what_they_are():
    berlin, uuid = ZoneInfo("Europe/Berlin"), UUID(int=7)
    columns = {
        "thread": pa.array(["t"]).dictionary_encode(),
        "comment": pa.array([uuid.bytes], pa.uuid()),
        "voter": pa.array([2**64 - 1], pa.uint64()),
        "vote": [Decimal("1.000")],
        "parent": [12.0],
        "force": [True],
        "version": [datetime(1970, 1, 1, 1, 0, 2, 999, berlin)],
        "created": [date(1970, 1, 2)],
        "unused": [[{"a": 1}]],
    }
    about = {"thread": "t", "comment": str(uuid)}
    assert events(as_parquet(columns), zone=berlin) == [
        about | {"vote": 1, "voter": str(2**64 - 1), "version": 2000, "force": True},
        about | {"type": "comment", "parent": "12", "created": 23 * 3600_000},
    ]
    for wrong, cause in (
        ({"parent": [2.0**60]}, "may have lost digits"),
        ({"parent": pa.array([2.0**25], pa.float32())}, "may have lost digits"),
        ({"vote": [0.5]}, "is not a whole number"),
        ({"version": [datetime(2024, 1, 1)]}, "has no time zone"),
    ):
        with pytest.raises(BadInput, match=f"f, row 1: .*{cause}"):
            events(as_parquet(columns | wrong), zone=None)
    with pytest.raises(BadInput, match="Parquet file is damaged or cut short"):
        events(as_parquet(columns)[:-20])


@pytest.mark.parametrize("zone", ["", "Z", "+05:30", "-08"])
def test_times_read_all_at_once_are_those_of_the_standard_library(zone):
    times = ["1969-12-31T23:59:59.9995", "2024-02-29 12:00", "2024-10-27 02:30:00.123456789"]
    for some in (times, [*times, "9999-01-01T00:00:00"]):  # The last is too late for the quick way.
        found = events(as_csv([{"comment": "a", "voter": "u", "vote": 1, "version": t + zone} for t in some]))
        parsed = [datetime.fromisoformat(time + (zone or "Z")) for time in some]
        assert [each["version"] for each in found] == [round(t.timestamp() * 1e6) // 1000 for t in parsed]


def test_a_small_csv_file_loads_no_library_of_other_formats(tmp_path):
    (path := tmp_path / "t.csv").write_text("comment,parent,up,down\na,,1,0\n\nb,a,1,0\n")
    code = "import sys; from betarank.cli import main; main(standalone_mode=False); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, "rank", path], capture_output=True, text=True, check=True
    )
    assert not {"pandas", "pyarrow.parquet", "sqlalchemy"} & {*run.stdout.split()}
