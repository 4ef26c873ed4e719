"""Making SQL's rows from the comments and groups that changed after some checkpoint."""

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.cache import Cache
from betarank.state.group_numbers import reply_group, top_group
from betarank.state.hot import UNCONFIRMED, is_listed, shown_tally
from betarank.state.recent import EVER
from betarank.state.sql_rows import LISTED, PINNED, REMOVED, CommentRows, GroupRows, Rows


def changed_rows(cache: Cache, threads: Ints, since: Ints, comments: Ints, counts: Ints) -> Rows:
    """The rows that bring SQL's copy of each thread up to date from its checkpoint in `since`.

    `comments` and `counts` are what `changed_since` gave. A thread whose `since` is `EVER` is written anew.
    """
    hot, names, most = cache.hot, cache.hot.thread_ids.texts, int(counts.sum())
    group_table = np.empty((3, len(threads) + most), np.int64)
    count = _list_groups(hot.threads, hot.comments, threads, since, comments, counts, group_table)
    groups, of_groups, closed = group_table[:, :count]
    comment_table = np.empty((7, most), np.int64)
    count = _list_comments(hot.comments, threads, since, comments, counts, comment_table)
    rows, of_rows, in_groups, up, down, tier, created = comment_table[:, :count]
    cleared = threads[(hot.threads["status"][threads] == Word.DELETED.value) | (since == EVER)]
    ids = names.take(of_rows), hot.comment_ids.texts.take(rows), hot.parents_of(in_groups)
    return Rows(
        names.take(cleared),
        CommentRows(*ids, up, down, tier, *cache.order.sort_values(rows), created),
        GroupRows(names.take(of_groups), hot.parents_of(groups), cache.order.sizes(groups), closed),
    )


@lean_kernel
def _list_groups(
    threads: Records, comments: Records, thread_rows: Ints, since: Ints, rows: Ints, counts: Ints, out: Ints
) -> int:
    """Count the groups that were resized. A column of `out` gets each one, its thread and `closed`."""
    count = first = 0
    for at, thread_row in enumerate(thread_rows):
        thread, after = threads[thread_row], max(since[at], 0)
        if is_listed(thread) and thread["resized"] > after:
            out[0, count], out[1, count] = top_group(thread_row), thread_row
            out[2, count], count = thread["status"] == Word.CLOSED, count + 1
        for row in rows[first : first + counts[at]]:
            if comments[row]["resized"] > after:
                out[0, count], out[1, count], out[2, count] = reply_group(row), thread_row, 0
                count += 1
        first += counts[at]
    return count


@lean_kernel
def _list_comments(
    comments: Records, thread_rows: Ints, since: Ints, rows: Ints, counts: Ints, out: Ints
) -> int:
    """Count the comments that SQL lacks.

    A column of `out` gets each one's row, thread, group, upvotes, downvotes, tier and `created`.
    """
    count = first = 0
    for at, thread_row in enumerate(thread_rows):
        for row in rows[first : first + counts[at]]:
            comment, status = comments[row], comments[row]["status"]
            # A comment that has only been named as a parent has no row in SQL.
            exists = status != Word.ABSENT or comment["status_version"] == UNCONFIRMED
            if exists and comment["changed"] > max(since[at], 0):
                has_tally = Word.VISIBLE <= status <= Word.HIDDEN
                out[0, count], out[1, count], out[2, count] = row, thread_row, comment["group"]
                out[3, count], out[4, count] = shown_tally(comment) if has_tally else (0, 0)
                tier = PINNED if comment["pinned"] == 1 else LISTED
                out[5, count] = tier if status == Word.VISIBLE else REMOVED
                out[6, count], count = comment["created"], count + 1
        first += counts[at]
    return count
