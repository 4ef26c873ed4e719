"""Finding the comments of a thread that changed after some checkpoint.

Each thread keeps its comments in a linked list, from the last changed to the first. So finding them takes
time only for those that are found, however large the thread is.
"""

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.state.hot import NONE, HotSet, put_first

EVER = -1
"""A checkpoint before all others."""


def changed_since(hot: HotSet, threads: Ints, checkpoints: Ints) -> tuple[Ints, Ints]:
    """The comments of each thread that changed after its checkpoint, and how many each thread has.

    The comments' rows come thread after thread, and the last changed first.
    """
    # This is room for all comments, but the system gives memory only to the part that is written.
    rows = np.empty(hot.threads["comments"][threads].sum(), np.int64)
    counts = np.zeros(len(threads), np.int64)
    return rows[: _list_changed(hot.threads, hot.comments, threads, checkpoints, rows, counts)], counts


def all_comments(hot: HotSet, threads: Ints) -> tuple[Ints, Ints]:
    """The rows of these threads' comments, by thread and number, and where each thread begins."""
    rows, counts = changed_since(hot, threads, np.full(len(threads), EVER))
    starts, by_number = counts.cumsum() - counts, np.empty_like(rows)
    by_number[starts.repeat(counts) + hot.comments["number"][rows]] = rows
    return by_number, starts


def note_change(hot: HotSet, rows: Ints, field: str, checkpoint: int) -> None:
    """Set `changed` or `resized` of these comments to the present checkpoint, and put them first."""
    hot.comments[field][rows] = checkpoint
    _move_first(hot.threads, hot.comments, hot.comment_ids.scope, rows)


@lean_kernel
def _list_changed(
    threads: Records, comments: Records, which: Ints, checkpoints: Ints, rows: Ints, counts: Ints
) -> int:
    total = 0
    for at, thread in enumerate(which):
        row = threads[thread]["newest"]
        while row != NONE and max(comments[row]["changed"], comments[row]["resized"]) > checkpoints[at]:
            rows[total], row, total = row, comments[row]["older"], total + 1
            counts[at] += 1
    return total


@lean_kernel
def _move_first(threads: Records, comments: Records, thread_of: Ints, rows: Ints) -> None:
    for row in rows:
        newer, older = comments[row]["newer"], comments[row]["older"]
        if newer != NONE:
            comments[newer]["older"] = older
            if older != NONE:
                comments[older]["newer"] = newer
            put_first(comments, threads[thread_of[row]], row)
