"""Storing comments, and bringing them back into the hot set.

A run of comments has those that changed after the thread's previous run, each as its fields and then its id.
A comment may so be in several runs, and the newest copy counts. All of a thread's comments are in memory
whenever it changes, so a merge reads nothing: it deletes some runs and writes their comments anew.
"""

import numpy as np

from betarank.columns.arrays import Bytes, Ints, Records, sums
from betarank.columns.ids import place_id, reserve_rows
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.texts import Texts, copy_text
from betarank.columns.varints import VARINT_BYTES_MAX, get_fields, put_fields
from betarank.order.created import UNDATED
from betarank.state.changelog import Changelog
from betarank.state.group_numbers import anchor_of, has_parent, reply_group, top_group
from betarank.state.hot import LOWEST_VERSION, NONE, HotSet
from betarank.state.manifests import OF_COMMENTS, OF_VOTERS, Manifests, checkpoints_of
from betarank.state.recent import EVER, changed_since
from betarank.state.record_keys import TALLIES
from betarank.state.runs import Merging, delete_runs, keys_of, new_runs, pieces, read_runs

# The most comments that a manifest holds itself. Every checkpoint that touches the thread rewrites them.
MANIFEST_COMMENTS_MAX = 16
# Bytes in a part, well below Kafka's limit on a record.
PART_BYTES = 2**16
# The usual bytes of a stored comment with a short id. It serves to estimate the size of a merge.
PACKED_BYTES = 32
_AHEAD = 8  # How many comments ahead one is prefetched into the CPU's cache.

# The stored fields, in order. A field of 0 takes no room, so each is stored such that its usual value is 0:
# `_PARENT` and `_CREATED` as one more than their value, or 0 for none, and a version with its highest bit
# flipped.
(
    _NUMBER, _ID_BYTES, _STATUS, _CHANGED, _UP, _DOWN, _VOTERS, _STATUS_VERSION, _PARENT, _RESIZED,
    _IMPORTED_UP, _IMPORTED_DOWN, _PINNED, _PARENT_VERSION, _PINNED_VERSION, _STATUS_TIME, _PARENT_TIME,
    _PINNED_TIME, _IMPORTED_TIME, _CREATED, _FIELDS,
) = range(21)  # fmt: skip


def add_comments(
    changelog: Changelog, manifests: Manifests, hot: HotSet, threads: Ints, run_id: int, merging: Merging
) -> Manifests:
    """Put the comments that changed since each thread's last run in its manifest, and return the manifests.

    Where they are too many for that, they spill into a new run, which is staged.
    """
    runs = manifests.runs_of(OF_COMMENTS)
    rows, counts = changed_since(hot, threads, _last_written(runs, len(threads)))
    spills = counts > MANIFEST_COMMENTS_MAX
    if not np.count_nonzero(spills):
        return manifests._replace(comments=_packed(hot, rows, counts))
    chosen = merging.choose(runs, counts * spills, PACKED_BYTES)
    if chosen.any():
        delete_runs(changelog, manifests.ids, runs.compress(chosen))
        runs = runs.compress(~chosen)
        rows, counts = changed_since(hot, threads, _last_written(runs, len(threads)))
    packed, owners = _packed(hot, rows, counts), np.flatnonzero(spills)
    parts, run, number = pieces(packed.take(owners), PART_BYTES)
    added = new_runs(OF_COMMENTS, run_id, owners, counts[owners], np.bincount(run))
    checksums = changelog.write(keys_of(TALLIES, manifests.ids, added, run, number), parts)
    added["checksums"] = sums(run, checksums, len(added))
    manifests = manifests.with_runs(runs, added, manifests.runs_of(OF_VOTERS))
    return manifests._replace(comments=packed._replace(size=packed.size * ~spills))


def load_comments(changelog: Changelog, manifests: Manifests, hot: HotSet, threads: Ints) -> None:
    """Load the stored comments of threads that have just got their rows. There must be room for them."""
    runs = manifests.runs_of(OF_COMMENTS)
    packed, bounds = read_runs(changelog, OF_COMMENTS, manifests.ids, runs), np.arange(len(threads) + 1)
    scratch = np.empty(_FIELDS, np.int64), Texts(packed.data, *np.empty((2, 1), np.int64))
    _load(hot, threads, manifests.comments, packed, runs["owner"].searchsorted(bounds), *scratch)


def _last_written(runs: Records, threads: int) -> Ints:
    """The checkpoint of each thread's last run, or `EVER` if it has none."""
    checkpoints = np.full(threads, EVER)
    np.maximum.at(checkpoints, runs["owner"], checkpoints_of(runs))
    return checkpoints


def _packed(hot: HotSet, rows: Ints, counts: Ints) -> Texts:
    """The stored form of these comments, as one text for each thread. `counts` has how many each has."""
    ids, sizes = hot.comment_ids.texts, np.zeros(len(counts), np.int64)
    out = np.empty(ids.size[rows].sum() + len(rows) * (_FIELDS + 1) * VARINT_BYTES_MAX, np.uint8)
    _pack(hot.comments, ids, rows, counts, np.empty(_FIELDS, np.int64), out, sizes)
    return Texts.cut(out, sizes)


@lean_kernel
def _pack(
    comments: Records, ids: Texts, rows: Ints, counts: Ints, fields: Ints, out: Bytes, sizes: Ints
) -> None:
    """Write the comments to `out`, and each thread's bytes to `sizes`. `fields` is scratch space."""
    at = first = 0
    for thread, count in enumerate(counts):
        start = at
        for next_row in range(first, first + count):
            row, ahead = rows[next_row], rows[min(next_row + _AHEAD, len(rows) - 1)]
            prefetch(ids.start, ahead)
            prefetch(ids.size, ahead)
            prefetch(comments, ahead)
            comment, group = comments[row], comments[row]["group"]
            fields[_NUMBER], fields[_ID_BYTES] = comment["number"], ids.size[row]
            fields[_STATUS], fields[_PINNED] = comment["status"], comment["pinned"]
            fields[_PARENT] = comments[anchor_of(group)]["number"] + 1 if has_parent(group) else 0
            fields[_CHANGED], fields[_RESIZED] = comment["changed"], comment["resized"]
            fields[_UP], fields[_DOWN], fields[_VOTERS] = comment["up"], comment["down"], comment["voters"]
            fields[_IMPORTED_UP], fields[_IMPORTED_DOWN] = comment["imported_up"], comment["imported_down"]
            fields[_STATUS_VERSION] = comment["status_version"] ^ LOWEST_VERSION
            fields[_PARENT_VERSION] = comment["parent_version"] ^ LOWEST_VERSION
            fields[_PINNED_VERSION] = comment["pinned_version"] ^ LOWEST_VERSION
            fields[_STATUS_TIME], fields[_PARENT_TIME] = comment["status_time"], comment["parent_time"]
            fields[_PINNED_TIME], fields[_IMPORTED_TIME] = comment["pinned_time"], comment["imported_time"]
            fields[_CREATED] = 0 if comment["created"] == UNDATED else comment["created"] + 1
            at = copy_text(ids, row, out, put_fields(out, at, fields))
        sizes[thread], first = at - start, first + count


@lean_kernel
def _load(
    hot: HotSet, threads: Ints, own: Texts, runs: Texts, bounds: Ints, fields: Ints, name: Texts
) -> None:
    """Unpack each thread's comments, the last changed first, and link them in that order.

    Thread i has the comments `own[i]` from its manifest, and older ones in the runs from `bounds[i]` to
    before `bounds[i + 1]`. `fields` and `name` are scratch space.
    """
    for i, thread in enumerate(threads):
        first_row, oldest = reserve_rows(hot.comment_ids, hot.threads[thread]["comments"]), NONE
        for run in range(bounds[i + 1], bounds[i] - 1, -1):
            texts, index = (own, i) if run == bounds[i + 1] else (runs, run)
            at, end = texts.start[index], texts.start[index] + texts.size[index]
            while at < end:
                name.start[0] = get_fields(texts.data, at, fields)
                name.size[0], row = fields[_ID_BYTES], first_row + fields[_NUMBER]
                at = name.start[0] + name.size[0]
                if hot.comment_ids.texts.size[row]:
                    continue  # A newer copy came first.
                place_id(hot.comment_ids, row, thread, Texts(texts.data, name.start, name.size), np.int64(0))  # type: ignore[arg-type]
                _fill(hot.comments[row], fields, thread, first_row)
                hot.comments[row]["newer"], hot.comments[row]["older"] = oldest, NONE
                if oldest == NONE:
                    hot.threads[thread]["newest"] = row
                else:
                    hot.comments[oldest]["older"] = row
                oldest = row


@lean_kernel
def _fill(comment: Records, fields: Ints, thread: int, first_row: int) -> None:
    comment["number"] = fields[_NUMBER]
    comment["status"], comment["pinned"] = fields[_STATUS], fields[_PINNED]
    comment["group"] = reply_group(first_row + fields[_PARENT] - 1) if fields[_PARENT] else top_group(thread)
    comment["changed"], comment["resized"] = fields[_CHANGED], fields[_RESIZED]
    comment["up"], comment["down"], comment["voters"] = fields[_UP], fields[_DOWN], fields[_VOTERS]
    comment["imported_up"], comment["imported_down"] = fields[_IMPORTED_UP], fields[_IMPORTED_DOWN]
    comment["status_version"] = fields[_STATUS_VERSION] ^ LOWEST_VERSION
    comment["parent_version"] = fields[_PARENT_VERSION] ^ LOWEST_VERSION
    comment["pinned_version"] = fields[_PINNED_VERSION] ^ LOWEST_VERSION
    comment["status_time"], comment["parent_time"] = fields[_STATUS_TIME], fields[_PARENT_TIME]
    comment["pinned_time"], comment["imported_time"] = fields[_PINNED_TIME], fields[_IMPORTED_TIME]
    comment["created"] = fields[_CREATED] - 1 if fields[_CREATED] else UNDATED
