"""Bans, hidden threads, `force` and `created` in files."""

import gzip
import io
import json

import pytest

from betarank.errors import BadInput
from betarank.files.voters import read_voters
from tests.cli.running import betarank, rows_of
from tests.files.reading import events

TYPED = [
    {"type": "voter", "voter": "u", "status": "banned", "version": 3},
    {"type": "thread", "thread": "t", "status": "hidden", "version": 7, "force": True},
    {"type": "comment", "thread": "t", "comment": "c", "created": 1767225600000},
    {"thread": "t", "comment": "c", "vote": 1, "voter": "u", "version": 12, "force": True},
]


def both_forms(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [",".join(names), *(",".join(str(row.get(name, "")) for name in names) for row in rows)]
    return "\n".join(lines), "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("text", both_forms(TYPED))
def test_the_new_events_are_read_as_they_are_sent(text):
    assert events(text) == TYPED


@pytest.mark.parametrize("text", both_forms(TYPED[:1]))
def test_a_file_of_bans_needs_no_thread(text):
    assert events(text, default_thread=None) == TYPED[:1]


@pytest.mark.parametrize("counted", [{"vote": 1}, {"up": 1, "down": 0}])
@pytest.mark.parametrize("form", range(2))
def test_created_and_parent_on_a_row_with_no_type_are_its_comments(counted, form):
    rows = [{"thread": "t", "comment": n, **counted} for n in range(5000)]
    rows[4500] |= {"created": "1970-01-01 00:00:02", "parent": "p"}
    declared = [event for event in events(both_forms(rows)[form]) if event.get("type") == "comment"]
    assert declared == [{"type": "comment", "thread": "t", "comment": "4500", "parent": "p", "created": 2000}]


@pytest.mark.parametrize("form", range(2))
def test_a_time_in_another_unit_or_with_no_zone_is_named(form):
    def read(created, **layout):
        return events(both_forms([{"comment": "c", "vote": 1, "created": created}])[form], **layout)

    warnings = []
    read(1767225600, warn=warnings.append)
    assert len(warnings) == 1 and "If these are seconds" in warnings[0]
    with pytest.raises(BadInput, match="`created` must be milliseconds"):
        read(1767225600000000)
    with pytest.raises(BadInput, match=r"'1/2/2026' is not .* add --columns created="):
        read("1/2/2026")
    with pytest.raises(BadInput, match="has no time zone"):
        read("2026-01-01 12:00", zone=None)


def test_a_votes_own_time_named_created_is_still_suggested_as_its_version():
    text, warnings = "thread,comment,voter,vote,created\nt,c,u,1,5\n", []
    events(text, warn=warnings.append)
    assert "version=created" in warnings[0]
    assert events(text, "version=created") == [
        {"thread": "t", "comment": "c", "vote": 1, "voter": "u", "version": 5}
    ]


def test_rank_breaks_ties_by_age_and_has_the_sort_menu(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("comment,up,down,created\n1000,0,0,3\n999,0,0,2\n998,0,0,1\nargued,5,5,\n")

    def order(*flags):
        return [row[3] for row in rows_of("rank", path, *flags)]

    assert order() == order("--method=controversial") == ["argued", "998", "999", "1000"]
    assert order("--method=new") == order("--method=hot") == ["1000", "999", "998", "argued"]
    assert order("--method=old") == ["998", "999", "1000", "argued"]


def test_rank_leaves_out_hidden_threads_and_banned_voters(tmp_path):
    votes = [{"thread": thread, "comment": "c", "vote": 1, "voter": name} for thread in "st" for name in "uv"]
    (path := tmp_path / "events.jsonl").write_text(both_forms(votes + TYPED[:2])[1])
    assert rows_of("rank", path) == [["s", "", "1", "c", "1", "0"]]


def voters(data):
    return list(read_voters(io.BufferedReader(io.BytesIO(data)), "f", lambda _: None))


@pytest.mark.parametrize(
    "data",
    [
        b"u7\nan id\n8",
        b"\xef\xbb\xbfvoter\r\nu7 \r\n\r\nan id\r\n8\r\nu7\r\n",
        b'"User ID",\r"u7",\r"an id",\r8,\r',
        gzip.compress(b"id\nu7\nan id\n8\n"),
    ],
)
def test_a_file_of_voters_may_be_saved_in_any_usual_way(data):
    assert voters(data) == ["u7", "an id", "8"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,name\n7,x\n", "line 1: a line must hold one id"),
        (b"7\n8;9\n", "line 2: a line must hold one id"),
        ("u7\n".encode("utf-16"), "not UTF-8"),
        ("é\n".encode("latin-1"), "not UTF-8"),
        (b"Spammers in May\n\nvoter\nu7\n", "line 3: 'voter' looks like a header"),
        (b"voter\n\n", "holds no id"),
    ],
)
def test_a_file_of_voters_that_could_be_misread_is_refused(data, cause):
    with pytest.raises(BadInput, match=cause):
        voters(data)


def test_ban_sends_nothing_for_a_file_given_as_an_id_or_a_wrong_id(tmp_path):
    (path := tmp_path / "ids").write_text("u1\n" + "x" * 300)
    for arguments, cause in (
        ([path], "put --file before it"),
        (["--file", path], "line 2 is no id"),
        ([], "Give"),
    ):
        result = betarank("ban", *arguments, "--brokers=127.0.0.1:1")
        assert result.exit_code == 2 and cause in result.stderr
