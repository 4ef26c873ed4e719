"""A partition's tables, and how they are stored."""

import secrets
from typing import NamedTuple

import msgspec
import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.ids import Ids
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.errors import Failure
from betarank.state.history import History
from betarank.state.pages import Record, Stored, Table, load_pages, take_pages
from betarank.state.votes import Votes

FORMAT = 1
"""The version of the changelog's format: `Head`, the row types here and in votes.py, and pages.py."""

THREAD = np.dtype(
    [
        ("changed", "<i8"),  # The checkpoint that last changed what SQL holds of the thread.
        ("erased", "<i4"),  # How many voters had been erased when it closed. It settles equal times.
        ("status", "<i4"),  # A `Word`: absent while open.
    ],
    align=True,
)
COMMENT = np.dtype(
    [
        ("status", "<i4"),  # A `Word`: absent if the comment has only been named as a parent.
        ("pinned", "<i4"),
        ("thread", "<i4"),
        ("group", "<i4"),  # See `top_group` and `reply_group`.
        ("up", "<i8"),  # Live votes that have no row in `votes`. It may be negative.
        ("down", "<i8"),
        ("imported_up", "<i8"),
        ("imported_down", "<i8"),
        ("parent_version", "<i8"),
        ("status_version", "<i8"),
        ("pinned_version", "<i8"),
    ],
    align=True,
)
LOWEST_VERSION = -(2**63)
UNCONFIRMED = LOWEST_VERSION + 1
"""The `status_version` of a comment that only voters' votes have told of. An erasure may yet undo them."""
CLOSING = np.dtype([("time", "<i8")])  # The event time at which the thread of the same row was closed.
# Sums over a comment's rows in `votes`. They are not stored, so a vote rewrites no comment's page.
VOTED = np.dtype([("up", "i4"), ("down", "i4"), ("rows", "i4")], align=True)
_PAGE_SHIFT = 4


class Head(msgspec.Struct):
    """The changelog record that every checkpoint writes."""

    method: str
    prior: tuple[int, int]
    top: int
    format: int = FORMAT
    identity: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    """Tells this state from any other that a partition of this name has had."""
    secret: tuple[int, int] = msgspec.field(
        default_factory=lambda: (secrets.randbits(63), secrets.randbits(63))
    )
    checkpoint: int = 0
    votes: int = 0
    erased: int = 0
    reranked: int = 0
    """The checkpoint at which the method or prior last changed."""
    republish_from: int | None = None
    """Groups from this one on have yet to be published under the present method, prior and `top`."""
    settled: int = 0
    """The event time up to which nothing is still on its way here. Later erasures and closings wait."""
    near_ties_limited: bool = False
    """False in a state of release 0.1.0, whose published rankings may not keep to `NEAR_PLACES_MAX`."""

    @property
    def flags(self) -> str:
        return f"--method {self.method} --prior {self.prior[0]},{self.prior[1]}"

    @staticmethod
    def load(value: bytes) -> "Head":
        if (found := msgspec.json.decode(value)["format"]) > FORMAT:
            raise Failure(
                f"the changelog is in stored format {found}, and this release reads up to {FORMAT}: "
                "upgrade betarank to the release that wrote it"
            )
        return msgspec.json.decode(value, type=Head)


def other_method(stored_flags: str) -> Failure:
    return Failure(
        f"the stored rankings use {stored_flags}: start with those, or to rank every stored thread anew, "
        "stop every worker and start them all with --rerank"
    )


class State(NamedTuple):
    thread_ids: Ids
    threads: Table
    closings: Table
    comment_ids: Ids
    """A comment's scope is its thread's row."""
    comments: Table
    voted: Records
    touched: Flags
    """For each comment, whether it may have changed since the last checkpoint."""
    votes: Votes
    erased: Votes
    """Erased voters in order, as votes on comment 0 whose `version` is the mode."""
    history: History

    @staticmethod
    def load(head: Head, stored: Stored) -> "State":
        """Takes the pages out of `stored`."""
        threads, thread_ids = _load_with_ids(b"threads", THREAD, stored)
        comments, comment_ids = _load_with_ids(b"comments", COMMENT, stored)
        state = State(
            Ids.of(thread_ids, np.zeros(len(threads.rows), np.int64), head.secret),
            threads,
            load_pages(b"closings", CLOSING, _PAGE_SHIFT, stored)[0].with_room(len(threads.rows)),
            Ids.of(comment_ids, comments.rows["thread"].astype(np.int64), head.secret),
            comments,
            np.zeros(len(comments.rows), VOTED),
            np.zeros(len(comments.rows), np.bool_),
            Votes.load(b"votes", head.votes, stored),
            Votes.load(b"erased", head.erased, stored),
            History.load(b"history", stored),
        )
        _sum_votes(state.votes, state.voted)
        return state

    def take_pages(self) -> list[Record]:
        return [
            *take_pages(b"threads", self.threads, self.thread_ids.texts),
            *take_pages(b"closings", self.closings),
            *take_pages(b"comments", self.comments, self.comment_ids.texts),
            *take_pages(b"votes", self.votes.table, times=self.votes.times),
            *take_pages(b"erased", self.erased.table, times=self.erased.times),
            *take_pages(b"history", self.history.table),
        ]

    def with_room(self, count: int, id_bytes: int, ahead: int = 0) -> "State":
        """The same state, with room for all that so many events could add, whose ids take so many bytes.

        Large tables also get room for `ahead` more rows.
        """

        def more(rows: int) -> int:
            return count + min(ahead, rows // 4)

        new_threads, new_comments = more(self.thread_ids.rows), 2 * more(self.comment_ids.rows)
        spare = 1 << _PAGE_SHIFT  # A page's ids are read whole.
        comments = self.comments.with_room(self.comment_ids.rows + new_comments)
        return State(
            self.thread_ids.with_room(new_threads + spare, id_bytes),
            self.threads.with_room(self.thread_ids.rows + new_threads),
            self.closings.with_room(self.thread_ids.rows + new_threads),
            self.comment_ids.with_room(new_comments + spare, id_bytes),
            comments,
            with_room(self.voted, len(comments.rows)),
            with_room(self.touched, len(comments.rows)),
            self.votes.with_room(more(self.votes.rows)),
            self.erased.with_room(more(self.erased.rows)),
            self.history.with_room(count),
        )

    def tallies(self, rows: Ints) -> tuple[Ints, Ints]:
        comments, voted = self.comments.rows, self.voted
        up, down = (
            np.maximum(comments[side][rows] + comments[f"imported_{side}"][rows] + voted[side][rows], 0)
            for side in ("up", "down")
        )
        return up, down

    def threads_of(self, groups: Ints) -> Ints:
        threads, replies = groups >> 1, groups & 1 == 1
        threads[replies] = self.comment_ids.scope[threads[replies]]
        return threads

    def parents_of(self, groups: Ints) -> Texts:
        """Empty at the top level."""
        parents = self.comment_ids.texts.take((groups >> 1) * (groups & 1))
        return parents._replace(size=parents.size * (groups & 1))

    @property
    def nbytes(self) -> int:
        rows = self.thread_ids.rows * THREAD.itemsize + self.comment_ids.rows * (
            COMMENT.itemsize + VOTED.itemsize
        )
        return rows + sum(
            part.nbytes for part in (self.thread_ids, self.comment_ids, self.votes, self.erased)
        )


@lean_kernel
def top_group(thread: int) -> int:
    """Groups need no table: even numbers are threads' top levels, odd ones the replies to a comment."""
    return 2 * thread


@lean_kernel
def reply_group(parent: int) -> int:
    return 2 * parent + 1


@lean_kernel
def count_vote(tally: Records, vote: int, times: int) -> None:
    """Add to the `up` or `down` of one row."""
    tally["up"] += times * (vote == 1)
    tally["down"] += times * (vote == -1)


@lean_kernel
def confirm(comment: Records) -> bool:
    """Note that a comment exists, whatever becomes of its voters. Returns whether that changed its row."""
    unconfirmed = comment["status_version"] == UNCONFIRMED
    if unconfirmed:
        comment["status_version"] = LOWEST_VERSION
    return bool(unconfirmed)


@lean_kernel
def _sum_votes(votes: Votes, voted: Records) -> None:
    for row in range(votes.used[0]):
        vote = votes.table.rows[row]
        count_vote(voted[vote["comment"]], (vote["mark"] & 3) - 1, 1)
        voted[vote["comment"]]["rows"] += 1


def _load_with_ids(name: bytes, dtype: np.dtype[np.void], stored: Stored) -> tuple[Table, Texts]:
    table, lines = load_pages(name, dtype, _PAGE_SHIFT, stored)
    return table, Texts.split(b"".join(page or b"\n" * (1 << _PAGE_SHIFT) for page in lines)[:-1])
