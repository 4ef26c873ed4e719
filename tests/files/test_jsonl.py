import json

import pytest

from betarank.errors import BadInput
from tests.files.reading import events, numbered_events

VOTE = {"thread": "t", "comment": "a", "vote": 1}
LINE = json.dumps(VOTE) + "\n"


def test_every_kind_of_event_is_read_as_it_stands():
    written = [
        {"type": "erase", "voter": "u", "mode": "anonymise"},
        VOTE | {"voter": " u ", "version": -(2**63) + 1},
        {"type": "counts", "thread": "t", "comment": "a\u2028", "up": 8, "down": 2},
        {"type": "comment", "thread": "t", "comment": "a", "parent": None, "pinned": False},
        {"type": "thread", "thread": "t", "status": "deleted"},
    ]
    content = "\ufeff" + "".join(json.dumps(event, ensure_ascii=False) + "\r\n \n" for event in written)
    assert numbered_events(content) == list(zip([1, 3, 5, 7, 9], written, strict=True))


def test_an_array_is_read_in_pieces_whatever_its_strings_hold():
    rows = [VOTE | {"comment": str(n), "text": '"},{' * n, "more": [{}, {}]} for n in range(1500)]
    assert events(json.dumps(rows)) == [VOTE | {"comment": str(n)} for n in range(1500)]
    assert events(" [ ]\n") == []


def test_names_thread_decimals_and_times_are_read_as_in_a_table():
    content = (
        '{"ID": 7, "vote": 1.0, "by": "u", "version": "1970-01-01T00:00:01Z", "comment": "Nice!"}\n'
        '{"ID": "007", "up": 24.0, "down": "0"}'
    )
    assert events(content, "comment=id,voter=by") == [
        {"thread": "t", "comment": "7", "vote": 1, "voter": "u", "version": 1000},
        {"type": "counts", "thread": "t", "comment": "007", "up": 24, "down": 0},
    ]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (f"[\n{LINE}", "", "row 2: the JSON array is cut short"),
        (f"[{LINE}][{LINE}]", "", "has text after its end"),
        (f"[{LINE},]", "", "row 2: each item of the array must be one JSON object"),
        ('[{"comment": "a", "vote": NaN}]', "", "NaN is not JSON"),
        ('[{"comment": "\\ud800", "vote": 1}]', "", "is not UTF-8 text"),
        (f"[{LINE}, 7]", "", "row 2: each item of the array must be one JSON object"),
        (LINE + LINE.replace('"a"', "true"), "", "line 2: the comment True is no id"),
        (LINE + LINE.replace('"a"', "1e17"), "", "line 2: the comment 1e+17 is a floating-point number"),
        (LINE + LINE.replace('"a"', '{"id": 1}'), "", "is not a text or a number"),
        (LINE + json.dumps(VOTE | {"voter": ""}), "", "line 2: `voter` is empty"),
        (LINE + json.dumps(VOTE | {"Vote": -1}), "", "line 2: it has both 'Vote' and 'vote'"),
        (LINE + '{"commnet": "a", "voet": 1}', "", "line 2: `vote` must be"),
        ("# Votes\n" + LINE, "", "line 1: each line must be one JSON object"),
        (json.dumps(VOTE, indent=2), "", "line 1: this is one JSON object"),
        (LINE * 9000 + "\n" + LINE[:-3], "", "line 9002: each line must be one JSON object"),
        (LINE + LINE.replace("1", "true"), "", "line 2: `vote` must be 1, -1 or 0, not true"),
        (LINE + '{"comment": "a", "vote": 1}', "", "line 2: `thread` is missing"),
        (
            '{"comment": "a", "vote": 1}\n' + LINE.replace('"t"', '"x"'),
            "",
            "line 2: this event names a thread",
        ),
        (LINE, "voter=user", "--columns names 'user', but no event has it"),
    ],
    ids=range(19),
)
def test_what_is_wrong_is_refused_with_its_line_and_cause(content, columns, message):
    with pytest.raises(BadInput) as error:
        events(content, columns)
    assert message in str(error.value)
