"""The hot set: the threads that are in memory, each with all its comments. Their voters stay in the store.

Threads and comments are rows of two arrays, so that kernels can work on them. A row's number holds only until
the cache is dropped. A row is *dirty* from an event that may have changed it until the next flush.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, as_table, with_room
from betarank.columns.ids import Ids, add_id, find_id
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.order.created import UNDATED
from betarank.order.groups import Places
from betarank.state.group_numbers import anchors_of, have_parents, top_group

NONE = -1
"""No row."""

STORED_THREAD = np.dtype(
    [
        ("comments", "i8"),  # How many it has. They are numbered from 0.
        ("id_bytes", "i8"),  # The size of those comments' ids together.
        # How many pairs of a voter and a comment have a stored vote.
        ("voter_records", "i8"),
        ("changed", "i8"),  # The last checkpoint that changed anything in it.
        ("resized", "i8"),  # The last checkpoint that resized its top level, or closed it.
        ("status", "i8"),  # `Word.CLOSED`, `Word.DELETED`, or `Word.ABSENT` while it is open.
        ("closed_at", "i8"),  # An event time.
        ("erasures_before", "i8"),  # If release 0.1.0 closed it, how many voters had been erased by then.
        ("key", "i8"),  # Which of the head's `keys` its voters' ids are hashed with.
        ("hidden", "i8"),
        ("hidden_version", "i8"),  # With its highest bit flipped, so that 0 is the lowest.
        ("hidden_time", "i8"),
        ("toggled", "i8"),  # The last checkpoint that hid it or showed it again.
        ("relisting", "i8"),  # Whether its rankings have yet to be published again after that.
    ]
)
STORED_FIELDS = len(STORED_THREAD.descr)
THREAD = np.dtype(
    [
        *STORED_THREAD.descr,
        ("newest", "i4"),  # The row of its last changed comment, where recent.py's list begins.
        ("ranked", "i4"),  # An upper bound on its comments in the next rankings, for `pending_bytes`.
        ("dirty", "?"),
        ("stored", "?"),  # Whether it has a manifest.
        ("has_chore", "?"),  # Whether an event since the last checkpoint left records to free.
        ("toggles", "?"),  # Whether it is hidden now and was not at the last checkpoint, or the reverse.
        ("closes", "?"),  # Whether it has closed since then.
    ],
    align=True,
)
COMMENT = np.dtype(
    [
        ("up", "i8"),  # Votes from events, with or without a voter. `previous` can make it negative.
        ("down", "i8"),
        ("voters", "i4"),  # How many voters have a stored vote on it.
        ("number", "i4"),  # Its number within its thread, by which stored records name it.
        ("status", "i1"),  # A `Word`: absent if the comment has only been named as a parent.
        ("pinned", "i1"),
        ("dirty", "?"),
        ("group", "i4"),  # The sibling group that it belongs in: see group_numbers.py.
        ("status_version", "i8"),
        ("imported_up", "i8"),
        ("imported_down", "i8"),
        ("changed", "i8"),  # The last checkpoint that changed its row in SQL.
        ("resized", "i8"),  # The last checkpoint that changed the number of its visible replies.
        ("newer", "i4"),  # Its neighbours in its thread's list.
        ("older", "i4"),
        ("parent_version", "i8"),
        ("pinned_version", "i8"),
        ("status_time", "i8"),  # These four are event times. They decide where versions don't.
        ("parent_time", "i8"),
        ("pinned_time", "i8"),
        ("imported_time", "i8"),
        ("created", "i8"),
    ],
    align=True,
)
LOWEST_VERSION = -(2**63)
UNCONFIRMED = LOWEST_VERSION + 1
"""The `status_version` of a comment that is known only from votes with a voter.

If all of those turn out to have been sent after their voters' erasures, the comment is taken back too.
"""

# The number of comments from which copying their arrays, to enlarge them, takes over ten milliseconds.
_LARGE_ROWS = 2**17

PENDING = np.dtype([("threads", "i8"), ("comments", "i8"), ("ranked", "i8"), ("top", "i8")])


class HotSet(NamedTuple):
    """Rows are only added. To free memory, the whole set is dropped."""

    thread_ids: Ids
    threads: Records
    comment_ids: Ids
    """A comment's id is looked up within a scope, which is its thread's row."""
    comments: Records
    dirty_threads: Ints
    dirty_comments: Ints
    pending: Records
    """One record: how many threads and comments are dirty, the sum of the threads' `ranked`, and `--top`."""
    keys: Ints
    """A row of two numbers for each of the head's `keys`."""

    @staticmethod
    def empty(keys: list[tuple[int, int]], top: int) -> "HotSet":
        return HotSet(
            Ids.empty(keys[0]), np.zeros(1, THREAD), Ids.empty(keys[0]), np.zeros(1, COMMENT),
            np.zeros(1, np.int64), np.zeros(1, np.int64), np.array([(0, 0, 0, top)], PENDING), np.array(keys),
        )  # fmt: skip

    def with_threads(self, count: int, id_bytes: int) -> "HotSet":
        """The same set, with room for so many more threads."""
        rows = self.thread_ids.rows + count
        return self._replace(
            thread_ids=self.thread_ids.with_room(count, id_bytes),
            threads=with_room(self.threads, rows),
            dirty_threads=with_room(self.dirty_threads, rows),
        )

    def with_comments(self, count: int, id_bytes: int) -> "HotSet":
        """The same set, with room for so many more comments."""
        ids, rows = self.comment_ids, self.comment_ids.rows + count
        ids_fit = ids.has_room(count) and ids.text_bytes + id_bytes <= len(ids.texts.data)
        if ids_fit and rows <= min(len(self.comments), len(self.dirty_comments)):
            return self
        return self._replace(
            comment_ids=ids.with_room(count, id_bytes),
            comments=with_room(self.comments, rows),
            dirty_comments=with_room(self.dirty_comments, rows),
        )

    def must_grow_much(self, comments: int) -> bool:
        """Whether so many more comments would have large arrays copied."""
        return self.comment_ids.rows > _LARGE_ROWS and not self.comment_ids.has_room(comments)

    def take_dirty(self) -> tuple[Ints, Ints]:
        """The rows of the dirty threads and comments, in rising order. They count as clean from now on."""
        threads_used, comments_used, *_ = self.pending.item()
        threads = np.sort(self.dirty_threads[:threads_used])
        comments = np.sort(self.dirty_comments[:comments_used])
        _clear_dirty(self.pending, self.threads, threads, self.comments, comments)
        return threads, comments

    def stored_threads(self, rows: Ints) -> Records:
        """A copy of the fields of these threads that their manifests hold."""
        return as_table(self.threads.take(rows))[:, :STORED_FIELDS].ravel().view(STORED_THREAD)

    def places(self, rows: Ints) -> Places:
        """What decides these comments' places in the order. One that is not visible is in no group."""
        group, up, down, created = np.empty((4, len(rows)), np.int64)
        places = Places(group, up, down, np.empty(len(rows), np.bool_), created)
        _write_places(self.comments, rows, places)
        return places

    def are_listed(self, threads: Ints) -> Flags:
        """Whether readers are to see these threads."""
        listed = np.empty(len(threads), np.bool_)
        _write_listed(self.threads, threads, listed)
        return listed

    def threads_of(self, groups: Ints) -> Ints:
        """The row of each group's thread."""
        threads, replies = anchors_of(groups), have_parents(groups).nonzero()
        threads[replies] = self.comment_ids.scope[threads[replies]]
        return threads

    def parents_of(self, groups: Ints) -> Texts:
        """The id of each group's parent. It is empty for a top level."""
        return parents_among(self.comment_ids.texts, groups)

    @property
    def nbytes(self) -> int:
        rows = self.thread_ids.rows * THREAD.itemsize + self.comment_ids.rows * COMMENT.itemsize
        return rows + self.thread_ids.nbytes + self.comment_ids.nbytes


def parents_among(comment_ids: Texts, groups: Ints) -> Texts:
    """The id of each group's parent. It is empty for a top level."""
    is_reply = have_parents(groups)
    parents = anchors_of(groups) * is_reply
    return Texts(comment_ids.data, comment_ids.start[parents], comment_ids.size[parents] * is_reply)


@lean_kernel
def is_listed(thread: Records) -> bool:
    """Whether readers are to see the thread: it is neither deleted nor hidden."""
    return bool(thread["status"] != Word.DELETED and not thread["hidden"])


@lean_kernel
def shown_tally(comment: Records) -> tuple[int, int]:
    """The upvotes and downvotes that readers see: live and imported ones together, and never below 0."""
    return max(comment["up"] + comment["imported_up"], 0), max(comment["down"] + comment["imported_down"], 0)


@lean_kernel
def count_vote(comment: Records, vote: int, times: int) -> None:
    """Add a vote to a comment's tally, or with `times` of -1 take it back. Only 1 and -1 count."""
    comment["up"] += times * (vote == 1)
    comment["down"] += times * (vote == -1)


@lean_kernel
def confirm(comment: Records) -> None:
    """Note that a comment exists, whatever becomes of its voters. See `UNCONFIRMED`."""
    if comment["status_version"] == UNCONFIRMED:
        comment["status_version"] = LOWEST_VERSION


@lean_kernel
def touch_thread(hot: HotSet, row: int) -> None:
    """Make a thread dirty."""
    pending = hot.pending[0]
    if not hot.threads[row]["dirty"]:
        hot.threads[row]["dirty"], hot.dirty_threads[pending["threads"]] = True, row
        pending["threads"] += 1


@lean_kernel
def touch_comment(hot: HotSet, thread_row: int, row: int) -> None:
    """Make a comment and its thread dirty."""
    if not hot.comments[row]["dirty"]:
        pending, thread = hot.pending[0], hot.threads[thread_row]
        hot.comments[row]["dirty"], hot.dirty_comments[pending["comments"]] = True, row
        pending["comments"] += 1
        more = min(pending["top"], thread["comments"] - thread["ranked"])
        thread["ranked"] += more
        pending["ranked"] += more
        touch_thread(hot, thread_row)


@lean_kernel
def comment_row(hot: HotSet, thread_row: int, texts: Texts, i: int) -> int:
    """The row of the comment `texts[i]`, which is added if it is new. There must be room."""
    row = find_id(hot.comment_ids, thread_row, texts, i)
    if row == NONE:
        row, thread = add_id(hot.comment_ids, thread_row, texts, i), hot.threads[thread_row]
        comment = hot.comments[row]
        comment["number"], comment["group"] = thread["comments"], top_group(thread_row)
        comment["parent_version"] = comment["status_version"] = comment["pinned_version"] = LOWEST_VERSION
        comment["created"] = UNDATED
        thread["comments"] += 1
        thread["id_bytes"] += texts.size[i]
        put_first(hot.comments, thread, row)
        touch_comment(hot, thread_row, row)
    return row


@lean_kernel
def put_first(comments: Records, thread: Records, row: int) -> None:
    """Put a comment that is not in its thread's list at the front of it."""
    comments[row]["newer"], comments[row]["older"] = NONE, thread["newest"]
    if thread["newest"] != NONE:
        comments[thread["newest"]]["newer"] = row
    thread["newest"] = row


@lean_kernel
def _clear_dirty(
    pending: Records, threads: Records, thread_rows: Ints, comments: Records, comment_rows: Ints
) -> None:
    for row in thread_rows:
        threads[row]["dirty"], threads[row]["ranked"] = False, 0
    for row in comment_rows:
        comments[row]["dirty"] = False
    pending[0]["threads"] = pending[0]["comments"] = pending[0]["ranked"] = 0


@lean_kernel
def _write_listed(threads: Records, rows: Ints, out: Flags) -> None:
    for at, row in enumerate(rows):
        out[at] = is_listed(threads[row])


@lean_kernel
def _write_places(comments: Records, rows: Ints, out: Places) -> None:
    for at, row in enumerate(rows):
        comment = comments[row]
        out.group[at] = comment["group"] if comment["status"] == Word.VISIBLE else NONE
        out.up[at], out.down[at] = shown_tally(comment)
        out.pinned[at], out.created[at] = comment["pinned"] == 1, comment["created"]
