"""Reading a changelog of format 1, which release 0.1.0 wrote.

It holds tables whose rows are numbered across the partition, with a block of rows in each record. `threads/N`
and `comments/N` have 16 rows and then their ids, each followed by a newline. `votes/N` and `erased/N` have 32
rows. A block of zeros has no record, and a free row has an empty id.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state.changelog import Record, Store, scan_all
from betarank.state.checksums import Damaged
from betarank.state.group_numbers import anchors_of, have_parents
from betarank.state.head import Migration
from betarank.state.record_keys import FORMAT_1_POSITION, HEAD

PREFIXES = b"threads/", b"comments/", b"votes/", b"erased/", b"closings/", b"history/", FORMAT_1_POSITION

THREAD = np.dtype([("changed", "<i8"), ("erased", "<i4"), ("status", "<i4")])
COMMENT = np.dtype(
    [(name, "<i4") for name in ("status", "pinned", "thread", "group")]
    + [(name, "<i8") for name in ("up", "down", "imported_up", "imported_down")]
    + [(name, "<i8") for name in ("parent_version", "status_version", "pinned_version")]
)
"""`up` and `down` count only votes with no voter. The others each have a row of `VOTE`."""
VOTE = np.dtype([("voter", "<i8"), ("version", "<i8"), ("comment", "<i4"), ("voter_rest", "<i4")])
"""A row of `votes/N` or `erased/N`. In the latter, `version` holds the erasure's mode."""

_ID_ROWS, _VOTE_ROWS = 16, 32


class Tables(NamedTuple):
    threads: Records
    thread_ids: Texts
    comments: Records
    comment_ids: Texts
    votes: Records
    erased: Records

    @staticmethod
    def load(store: Store, counts: Migration) -> "Tables":
        """Format 1 has no checksums, so a missing block shows only if a row points into it."""
        threads, comments = _with_ids(store, b"threads/", THREAD), _with_ids(store, b"comments/", COMMENT)
        votes, erased = _votes(store, b"votes/", counts.votes), _votes(store, b"erased/", counts.erased)
        in_use = comments[0].compress(comments[1].size > 0)
        _check_rows(b"threads/", threads[1], in_use["thread"])
        _check_rows(b"comments/", comments[1], votes["comment"])
        is_listed = threads[0]["status"][in_use["thread"]] != Word.DELETED
        listed_replies = (have_parents(in_use["group"]) == 1) & is_listed
        _check_rows(b"comments/", comments[1], anchors_of(in_use["group"][listed_replies]))
        # Format 1 never freed a thread's row, so a free one before the last block means a lost record.
        if len(free := np.flatnonzero(threads[1].size[:-_ID_ROWS] == 0)):
            raise Damaged.record(b"threads/%d" % (free[0] // _ID_ROWS), "missing")
        return Tables(*threads, *comments, votes, erased)


def smallest_changelog() -> list[Record]:
    """A thread, a comment, a vote and an erasure: enough to call every kernel of the migration."""
    head = {"format": 1, "method": "pairwise", "prior": [1, 1], "top": 1, "identity": "", "secret": [0, 0]}
    head |= {"checkpoint": 1, "votes": 1, "erased": 1, "republish_from": None}
    ids, votes = b"x" + b"\n" * _ID_ROWS, bytes(VOTE.itemsize * _VOTE_ROWS)
    return [
        (HEAD, msgspec.json.encode(head)),
        (b"threads/0", bytes(THREAD.itemsize * _ID_ROWS) + ids),
        (b"comments/0", bytes(COMMENT.itemsize * _ID_ROWS) + ids),
        (b"votes/0", votes),
        (b"erased/0", votes),
    ]


def _with_ids(store: Store, prefix: bytes, dtype: np.dtype[np.void]) -> tuple[Records, Texts]:
    """A table of threads or comments, and their ids."""
    size = dtype.itemsize * _ID_ROWS
    numbers = (int(key[len(prefix) :]) for records in scan_all(store, prefix) for key, _ in records)
    ids = [b"\n" * _ID_ROWS] * (max(numbers, default=0) + 1)
    rows = np.zeros(len(ids) * _ID_ROWS, dtype)
    for records in scan_all(store, prefix):
        for key, block in records:
            if block[size:].count(b"\n") != _ID_ROWS:
                raise Damaged.record(key)
            number = int(key[len(prefix) :])
            rows.view(np.uint8).data[number * size : (number + 1) * size] = block[:size]
            ids[number] = block[size:]
    return rows, Texts.split(b"".join(ids)[:-1])


def _votes(store: Store, prefix: bytes, count: int) -> Records:
    size, blocks = VOTE.itemsize * _VOTE_ROWS, -(-count // _VOTE_ROWS)
    rows = np.empty(blocks * _VOTE_ROWS, VOTE)
    memory = rows.view(np.uint8).data
    for start in range(0, blocks, 1024):
        keys = [b"%b%d" % (prefix, number) for number in range(start, min(start + 1024, blocks))]
        for number, (key, block) in enumerate(zip(keys, store.get(keys), strict=True), start):
            if block is None or len(block) < size:
                raise Damaged.record(key, "damaged" if block else "missing")
            memory[number * size : (number + 1) * size] = block[:size]
    return rows[:count]


def _check_rows(prefix: bytes, ids: Texts, rows: Ints) -> None:
    """Raise `Damaged` unless all these rows are in use."""
    in_use = np.append(ids.size > 0, False)
    if len(missing := np.flatnonzero(~in_use[np.clip(rows, -1, len(ids.size))])):
        raise Damaged.record(b"%b%d" % (prefix, rows[missing[0]] // _ID_ROWS), "missing")
