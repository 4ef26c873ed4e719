import gzip
from zoneinfo import ZoneInfo

import pytest

from betarank.errors import BadInput
from betarank.files.lines import LINE_CHARACTERS_MAX
from tests.files.reading import events, numbered_events

CLEAN = "thread,comment,voter,vote,version\nt,007,NA,1,1700000000123\nt,é,u,-1,1700000001000\n"
VOTES = [
    {"thread": "t", "comment": "007", "voter": "NA", "vote": 1, "version": 1700000000123},
    {"thread": "t", "comment": "é", "voter": "u", "vote": -1, "version": 1700000001000},
]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def with_times(first, second):
    return CLEAN.replace("1700000000123", first).replace("1700000001000", second)


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": 'Votes, by comment; "May\n,,,,\n\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n,,\n"),
    "header's case and spaces": CLEAN.replace("thread,comment", " Thread , COMMENT"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "extra columns": each_line(lambda line: f'note,{line},"a,\n""b""",5" disk'),
    "an extra column that is not UTF-8": CLEAN.encode().replace(b"\n", b",caf\xe9\n"),
    "an extra column named total": CLEAN.replace("\n", ",total\n"),
    "notes that name fields": "Columns: thread, comment, vote\n\n" + CLEAN,
    "notes in pairs": "Thread,All\nType,Export\nRows,2\n" + CLEAN,
    "trailing delimiters in rows": CLEAN.replace("0\n", "0,,\n"),
    "a trailing delimiter in the header": CLEAN.replace("version", "version,"),
    "decimals": CLEAN.replace("1,", "1.0,").replace("0\n", "0.000\n"),
    "decimal commas": CLEAN.replace(",", ";").replace("1;", "1,00;"),
    "exponents with every digit": with_times("1.700000000123E+12", "1.7000000010000000e+12"),
    "grouped digits": with_times('"1,700,000,000,123"', "1 700 000 001 000"),
    "signs": CLEAN.replace(",1,", ",+1,").replace("-", "\N{MINUS SIGN}"),
    "ISO times": with_times("2023-11-14T22:13:20.123Z", "2023-11-14 23:13:21+01"),
    "times with no zone": with_times("2023-11-14T22:13:20.123", "2023-11-14 22:13:21"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no thread column": each_line(lambda line: line.partition(",")[2]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(content):
    assert events(content) == VOTES


COUNTS = "comment,up,down\na,1,2\n"
TIMED = "comment,voter,vote,version\n"
WRONG = [
    ("", "f: it is empty"),
    (COUNTS + 'b,"1,234",0\n', "line 3: the up '1,234' may hold a thousands separator"),
    (COUNTS + "b,1.234,0\n", "line 3: the up '1.234' may hold a thousands separator"),
    (COUNTS + "b,24.000,0\n", "line 3: the up '24.000' may hold a thousands separator"),
    (COUNTS + "b,1,234,5\n", "line 3: the header has 3 columns, but this row has 4"),
    (COUNTS + "b,1", "line 3: the header has 3 columns, but this row has 2"),
    (COUNTS + "b,2.5,0\n", "line 3: the up '2.5' is not a whole number"),
    (COUNTS + "b,0x10,0\n", "line 3: the up '0x10' is not a whole number"),
    (COUNTS + "b,1,NA\n", "line 3: the down 'NA' is not a whole number"),
    (COUNTS + "b,1,\n", "line 3: `up` and `down` must be"),
    (COUNTS + "b,0,-1\n", "line 3: the down -1 is below 0"),
    (COUNTS + f"b,{2**63},0\n", "line 3: the up '9223372036854775808' is too large"),
    (COUNTS + ",1,0\n", "line 3: `comment` is missing"),
    (COUNTS + "b\x1b,1,0\n", "line 3: `comment` holds a control character"),
    (COUNTS + "b,0,0\na,1,3\n", "line 4: this comment has other counts on line 2"),
    (COUNTS + "b,3,0\nGrand Total,4,2\n", "line 4: this row holds the totals"),
    (COUNTS.encode() + b"\xe9,1,0\n", "line 3: the comment is not UTF-8"),
    (COUNTS.encode("utf-16"), "line 1: this is not UTF-8"),
    (gzip.compress(COUNTS.encode())[:-9], "gzip file is damaged or cut short"),
    (COUNTS + "x" * (2 * LINE_CHARACTERS_MAX + 1), "line 3: the line is longer than"),
    ('Title\n\ncomment,vote,text\na,1,"x\ny"\n\nb,2,z\n', "line 7: `vote` must be 1, -1 or 0"),
    ('comment,vote,text\na,1,"x\nb,1,y\n', "line 2: a quote opens a cell here"),
    ('comment,vote,text\na,1,"x\nb,1,"y"\n', "line 2: a quote opens a cell here"),
    ('comment,vote,text\na,1,x\nb,1,"y', "line 3: a quote opens a cell here"),
    (TIMED + "a,u,1,1.5E+12\n", "line 2: the version '1.5E+12' has an exponent"),
    (TIMED + "a,u,1,01/02/2024\n", "line 2: the version '01/02/2024' is not a whole number or an ISO time"),
    (TIMED + "a,u,1,5\nb,u,1,2024-01-02T00:00Z\n", "line 3: the version '2024-01-02T00:00Z' is a time"),
    (TIMED + "a,u,1,2024-01-02T00:00Z\nb,u,1,2024-01-02 00:00\n", "is a time with no zone, but an earlier"),
    (TIMED + "a,,1,5\n", "line 2: a vote with a `version` needs a `voter`"),
    ("comment,user,vote,version\n", "line 1: a vote's version needs a voter"),
    ("\ncomment,vote,Vote\n", "line 2: columns 2 and 3 are both named 'vote'"),
    ("comment,vote,up,down\n", "line 1: it has columns for both votes and counts"),
    ("type,comment,vote\nstory,a,1\n", "line 2: the type 'story' is not one of vote, counts"),
    ("a,1,2\nb,3,4\n", "line 1: the header has no column comment and no vote: it has 'a', '1', '2'"),
    ("id,ups,downs\n", "Try --columns comment=id,up=ups,down=downs"),
    ("timestamp,comment-id,voter-id,vote\n", "--columns comment=comment-id,voter=voter-id,version=timestamp"),
]


@pytest.mark.parametrize(("content", "message"), WRONG, ids=[message for _, message in WRONG])
def test_what_is_wrong_or_ambiguous_is_refused_with_its_line_and_cause(content, message):
    with pytest.raises(BadInput) as error:
        events(content)
    assert message in str(error.value)


def test_every_kind_of_event_can_be_a_row():
    assert events(
        "type,thread,comment,voter,vote,previous,up,down,parent,status,pinned,mode,version\n"
        ",t,a,,0,1,,,,,,,\n"
        "counts,t,a,,,,8,2,,,,,\n"
        "counts,t,a,,,,9,2,,,,,\n"
        "Comment,t,a,,,,,,p,Hidden,TRUE,,3\n"
        "comment,t,a,,,,,,,visible,,,\n"
        "thread,t,,,,,,,,closed,,,\n"
        "erase,,,u,,,,,,,,retract,\n"
    ) == [
        {"thread": "t", "comment": "a", "vote": 0, "previous": 1},
        {"type": "counts", "thread": "t", "comment": "a", "up": 8, "down": 2},
        {"type": "counts", "thread": "t", "comment": "a", "up": 9, "down": 2},
        {"type": "comment", "thread": "t", "comment": "a", "parent": "p"}
        | {"status": "hidden", "pinned": True, "version": 3},
        {"type": "comment", "thread": "t", "comment": "a", "status": "visible"},
        {"type": "thread", "thread": "t", "status": "closed"},
        {"type": "erase", "voter": "u", "mode": "retract"},
    ]


def test_a_parent_beside_counts_makes_a_reply():
    assert numbered_events("comment,parent,up,down\na,,1,0\nb,a,2,0\n")[1:] == [
        (3, {"type": "counts", "thread": "t", "comment": "b", "up": 2, "down": 0}),
        (3, {"type": "comment", "thread": "t", "comment": "b", "parent": "a"}),
    ]


def test_columns_are_renamed_swapped_and_ignored():
    found = events("Thread,ID,up,down,type\nx,a,1,2,story\n", "comment=id,up=down,down=up,type=,thread=")
    assert found == [{"type": "counts", "thread": "t", "comment": "a", "up": 2, "down": 1}]
    with pytest.raises(BadInput, match="--columns names 'user', but the header has 'comment', 'vote'"):
        events("comment,vote\n", "voter=user")


def test_a_given_thread_never_silently_overrides_or_yields_to_the_files():
    assert events(COUNTS, thread="mine")[0]["thread"] == "mine"
    with pytest.raises(BadInput, match="--thread can't apply"):
        events(CLEAN, thread="mine")


def test_a_time_with_no_zone_is_read_in_the_given_one():
    content = with_times("2023-11-14T23:13:20.123", "2023-11-14 23:13:21")
    assert events(content, zone=ZoneInfo("Europe/Berlin")) == VOTES
    with pytest.raises(BadInput, match=r"line 2: .* has no time zone"):
        events(content, zone=None)


@pytest.mark.parametrize(("columns", "count"), [("", 1), ("voter=", 0), ("voter=User ID", 0)])
def test_an_unused_column_that_looks_like_the_voter_gets_a_warning(columns, count):
    warnings = []
    events("comment,vote,User ID\na,1,u\n", columns, warn=warnings.append)
    assert sum("voter=User ID" in warning for warning in warnings) == len(warnings) == count
