"""Writing rankings as records, with no Python object for a comment. The JSON is that of `Ranking`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Bytes, Flags, Ints
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts, copy_text
from betarank.events.ranking import VERSION_HEADER

RankingRecord = tuple[bytes, bytes | None, Sequence[tuple[str, bytes]]]
"""A key, a value and headers."""

_THREAD, _PARENT, _NO_PARENT, _COMMENTS, _COMMENT, _UP, _DOWN, _PINNED = (
    np.frombuffer(text, np.uint8)
    for text in (
        b'{"thread":"', b'","parent":"', b'","parent":null', b',"comments":[', b'{"comment":"', b'","up":',
        b',"down":', b',"pinned":true',
    )
)  # fmt: skip
_QUOTE, _BACKSLASH, _COMMA, _ZERO, _BRACE, _BRACKET, _NEWLINE, _SEPARATOR = b'"\\,0}]\n\x1f'
# The most bytes that a ranking and one of its comments take, besides the ids and the method.
_RANKING_BYTES_MAX, _COMMENT_BYTES_MAX = 80, 84


class Rankings(NamedTuple):
    """The first four columns have a row for each group, and the others for each comment that is listed."""

    thread: Texts
    parent: Texts
    """Empty at the top level."""
    total: Ints
    listed: Ints
    comment: Texts
    up: Ints
    down: Ints
    pinned: Flags


def ranking_records(rankings: Rankings, method: str, version: int) -> list[RankingRecord]:
    """One record for each group. A group with a total of 0 gets a null, with its version in a header."""
    shared = np.frombuffer(
        bytearray(b',"method":"%b","version":%d,"total":' % (method.encode(), version)), np.uint8
    )
    size = len(rankings.total) * (_RANKING_BYTES_MAX + len(shared)) + len(rankings.up) * _COMMENT_BYTES_MAX
    size += 3 * (rankings.thread.size.sum() + rankings.parent.size.sum()) + 2 * rankings.comment.size.sum()
    out = np.empty(size, np.uint8)
    lines = out[: _write(rankings, shared, out)].tobytes().split(b"\n")
    null = ((VERSION_HEADER, b"%d" % version),)
    return [
        (key, value, ()) if value else (key, None, null)
        for key, value in zip(lines[::2], lines[1::2], strict=False)
    ]


@lean_kernel
def _write(rankings: Rankings, shared: Bytes, out: Bytes) -> int:
    """Write a line with each group's key and one with its value, which is empty for a null. Returns the size.

    `shared` is the JSON from the method to the name of the total. Each function below writes at `at`, and
    returns where it ended.
    """
    at = first = 0
    for group, listed in enumerate(rankings.listed):
        has_parent = rankings.parent.size[group] > 0
        at = copy_text(rankings.thread, group, out, at)
        out[at] = _SEPARATOR
        at = _byte(out, copy_text(rankings.parent, group, out, at + has_parent), np.uint8(_NEWLINE))
        if rankings.total[group]:
            at = _escaped(out, _literal(out, at, _THREAD), rankings.thread, group)
            if has_parent:
                at = _escaped(out, _literal(out, at, _PARENT), rankings.parent, group)
                at = _byte(out, at, np.uint8(_QUOTE))
            else:
                at = _literal(out, at, _NO_PARENT)
            at = _literal(out, _number(out, _literal(out, at, shared), rankings.total[group]), _COMMENTS)
            for row in range(first, first + listed):
                at = _escaped(out, _literal(out, at, _COMMENT), rankings.comment, row)
                at = _number(out, _literal(out, at, _UP), rankings.up[row])
                at = _number(out, _literal(out, at, _DOWN), rankings.down[row])
                if rankings.pinned[row]:
                    at = _literal(out, at, _PINNED)
                out[at], out[at + 1], at = _BRACE, _COMMA, at + 2
            out[at - 1], out[at], at = _BRACKET, _BRACE, at + 1
        at, first = _byte(out, at, np.uint8(_NEWLINE)), first + listed
    return at


@lean_kernel
def _byte(out: Bytes, at: int, byte: np.uint8) -> int:
    out[at] = byte
    return at + 1


@lean_kernel
def _literal(out: Bytes, at: int, text: Bytes) -> int:
    for k in range(len(text)):
        out[np.uint64(at + k)] = text[k]
    return at + len(text)


@lean_kernel
def _escaped(out: Bytes, at: int, ids: Texts, row: int) -> int:
    """Write an id as in a JSON string. No id holds a control character, so only two bytes need escaping."""
    for k in range(ids.start[row], ids.start[row] + ids.size[row]):
        byte = ids.data[np.uint64(k)]
        if byte in (_QUOTE, _BACKSLASH):
            at = _byte(out, at, np.uint8(_BACKSLASH))
        at = _byte(out, at, byte)
    return at


@lean_kernel
def _number(out: Bytes, at: int, count: int) -> int:
    end, rest = at + 1, count
    while rest >= 10:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        out[place], count = _ZERO + count % 10, count // 10
    return end
