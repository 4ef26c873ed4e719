"""Turning what has changed in the hot set into records of the changelog."""

import secrets
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.state.cache import Cache
from betarank.state.comment_runs import add_comments
from betarank.state.entries import Casts, Entries
from betarank.state.group_numbers import anchors_of, have_parents
from betarank.state.manifests import Manifests, run_id
from betarank.state.recent import note_change
from betarank.state.revotes import Counted, count_revotes
from betarank.state.runs import Merging
from betarank.state.voter_runs import add_entries


class Flushed(NamedTuple):
    ids: list[bytes]
    threads: Ints
    """The threads that changed, by id and by row."""
    to_relist: Ints
    """The rows of those that have just become `relisting`, and so need a chore."""
    groups: Ints
    """The groups whose rankings have changed."""
    stale_votes: int


def flush(cache: Cache, casts: Casts, horizon: int, merging: Merging) -> Flushed:
    """Stage the records of all dirty threads, under the head's checkpoint. Afterwards nothing is dirty."""
    hot, changelog, head = cache.hot, cache.changelog, cache.changelog.head
    threads, comments = hot.take_dirty()

    # 1. Correct the tallies for votes that replace an earlier one. The manifests say where those are.
    manifests = dirty_manifests(cache, threads)
    counted = count_casts(cache, manifests, threads, casts)

    # 2. Rank the comments by their final tallies, and note the checkpoint on all that changed.
    changed_groups = _rank(cache, comments, head.checkpoint)
    to_relist = np.empty_like(threads)
    to_relist = to_relist[: _note_threads(hot.threads, threads, head.checkpoint, to_relist)]
    head.changed = head.checkpoint
    # A hidden thread publishes nothing, unless the topic may still have rankings of it to replace by nulls.
    if np.count_nonzero(hot.threads["hidden"][threads]):
        of_groups = hot.threads.take(hot.threads_of(changed_groups))
        changed_groups = changed_groups[of_groups["hidden"] <= of_groups["relisting"]]

    # 3. Add the changed comments and the votes to the manifests, or to new runs, and stage the manifests.
    new_id = run_id(head.checkpoint, secrets.randbits(16))
    manifests = add_comments(changelog, manifests, hot, threads, new_id, merging)
    if counted:
        manifests = add_entries(changelog, manifests, counted.entries, new_id, horizon, merging)
        head.last_to_settle = max(head.last_to_settle, counted.last_change)
    manifests._replace(threads=hot.stored_threads(threads)).write(changelog)
    hot.threads["stored"][threads] = True
    return Flushed(manifests.ids, threads, to_relist, changed_groups, counted.stale if counted else 0)


def dirty_manifests(cache: Cache, threads: Ints) -> Manifests:
    """The manifests of the threads in these rows, as they were before their changes."""
    ids = cache.hot.thread_ids.texts.take(threads).lines()
    return Manifests.read(cache.changelog, ids, cache.hot.threads["stored"][threads])


def count_casts(cache: Cache, manifests: Manifests, threads: Ints, casts: Casts) -> Counted | None:
    """Run `count_revotes` if there are any casts. `threads` has the manifests' rows, in rising order."""
    if not casts.size:
        return None
    rows, index = casts.rows[: casts.size], np.empty(threads[-1] + 1, np.int64)
    index[threads] = np.arange(len(threads))
    counted = count_revotes(
        cache.changelog, manifests, cache.hot.comments, Entries(rows, index[rows["thread"]])
    )
    cache.hot.threads["voter_records"][threads] += counted.first_votes
    return counted


def _rank(cache: Cache, comments: Ints, checkpoint: int) -> Ints:
    """Move the comments to their new places, and return the groups whose rankings have changed.

    It notes the checkpoint on every comment and group whose row in SQL has changed with that.
    """
    hot, moved = cache.hot, cache.reinsert(comments)
    note_change(hot, np.concatenate([comments, moved.rows]), "changed", checkpoint)
    if len(moved.resized):
        anchors, replies = anchors_of(moved.resized), have_parents(moved.resized) == 1
        hot.threads["resized"][anchors[~replies]] = checkpoint
        note_change(hot, anchors[replies], "resized", checkpoint)
    return moved.changed


@lean_kernel
def _note_threads(threads: Records, rows: Ints, checkpoint: int, to_relist: Ints) -> int:
    """Note the checkpoint on these threads, and on their closings, hidings and showings.

    It lists in `to_relist` those that now need a chore to publish them again, and returns their count.
    """
    count = 0
    for row in rows:
        thread = threads[row]
        thread["changed"] = checkpoint
        if thread["closes"]:
            thread["closes"], thread["resized"] = False, checkpoint
        if thread["toggles"]:
            thread["toggles"], thread["toggled"] = False, checkpoint
            if not thread["relisting"]:
                thread["relisting"], to_relist[count], count = 1, row, count + 1
    return count
