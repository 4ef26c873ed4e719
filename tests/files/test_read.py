import csv
import gzip
import io
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betarank.errors import BadInput
from betarank.files import lines
from tests.files.reading import events, numbered_events

ids = st.text("ab0,;|\"'=é \ufeff\u2028😀", min_size=1, max_size=5).filter(
    lambda text: text == text.strip(" ")
)
rows = st.lists(st.tuples(ids, ids, st.integers(-1, 1), st.text('a,;\t" \n', max_size=6)), max_size=25)


@settings(max_examples=120)
@given(
    rows, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.integers(1, 200)
)
def test_what_csv_writes_is_read_back_with_its_lines_however_the_blocks_fall(rows, delimiter, quoting, block):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting)
    writer.writerow(["comment", "voter", "vote", "text"])
    out.write("\n" * 100)  # Past the lines that are searched for the header.
    expected = []
    for comment, voter, vote, text in rows:
        event = {"thread": "t", "comment": comment, "voter": voter, "vote": vote}
        expected.append((out.getvalue().count("\n") + 1, event))
        writer.writerow([comment, voter, vote, text])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_CHARACTERS", block)
        assert numbered_events(out.getvalue()) == expected


def outcome(content):
    try:
        return events(content)
    except BadInput as error:
        assert re.match(r"f(, (line|row) \d+)?: \S", str(error))
        return None


def test_a_damaged_file_is_read_or_refused_and_never_crashes_whatever_the_blocks(monkeypatch):
    vote = {"thread": "t", "comment": "a", "voter": "u", "vote": 1, "version": "2024-01-02T03:04:05Z"}
    samples = [
        b'comment,voter,vote,version,text\na,u,1,5,"x\ny"\nb,v,-1,6,z\n',
        b"Title\ncomment;parent;up;down\na;;24.0;3\nb;a;4;0\n",
        b"type,comment,status,pinned,version\ncomment,a,hidden,true,2024-01-02 03:04\nthread,,closed,,\n",
        (json.dumps(vote) + "\n").encode() * 3,
        json.dumps([vote] * 3).encode(),
    ]
    pieces = [
        *(bytes([byte]) for byte in b'",;\t\n\r\0 -.e{}[]\\\xff\xc2'),
        b"9" * 30,
        b"null",
        b"\\ud800",
        b"",
    ]
    draw, refused = random.Random(1), 0
    for _ in range(500):
        content = bytearray(draw.choice(samples))
        if draw.random() < 0.1:
            content = bytearray(gzip.compress(content, mtime=0))
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(content))
            content[at : at + draw.randint(0, 2)] = draw.choice(pieces)
        whole = outcome(bytes(content))
        with monkeypatch.context() as patch:
            patch.setattr(lines, "BLOCK_CHARACTERS", 20)
            assert outcome(bytes(content)) == whole, content
        refused += whole is None
    assert 100 < refused < 480
