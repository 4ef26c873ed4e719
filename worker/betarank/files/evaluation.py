"""How well each method's order, from a thread's early votes, foretells its later votes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Floats, Ints
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts
from betarank.errors import BadInput
from betarank.events.batch import Kind
from betarank.files.keys import pair_keys
from betarank.files.lines import Chunk
from betarank.files.rankings import in_order, replay
from betarank.order.methods import Method


class Pairs(NamedTuple):
    """For each comment with early and later votes, counts of the pairs that it is one of."""

    thread: Ints
    """A number for its thread."""
    scored: Ints
    agreed: dict[Method, Ints]
    """Those that the method put in the order of their later votes."""


def count_pairs(chunks: Sequence[Chunk], methods: Iterable[Method], early_share: float) -> Pairs:
    """All methods get the same pairs: siblings that differ in early tally and in later share of upvotes."""
    if not any((chunk.batch.kind == Kind.VOTE).any() for chunk in chunks):
        raise BadInput("this needs a log of votes, and the file has none")
    late = _late_votes(chunks, early_share)
    early = replay(chunk.take(~votes) for chunk, votes in zip(chunks, late, strict=True))
    later = replay(
        chunk.take(votes | ~np.isin(chunk.batch.kind, [Kind.VOTE, Kind.COUNTS]))
        for chunk, votes in zip(chunks, late, strict=True)
    )
    keys, places = pair_keys(later.thread, later.comment), early.places
    tallies = zip(keys, later.places.up.tolist(), later.places.down.tolist(), strict=True)
    shares = {key: up / (up + down) for key, up, down in tallies if up + down}
    share = np.array([shares.get(key, np.nan) for key in pair_keys(early.thread, early.comment)])
    tally = np.unique(np.column_stack([places.group, places.up, places.down]), axis=0, return_inverse=True)[1]

    def falling_pairs(order: Ints, values: Floats) -> Ints:
        rows, counts = order[has_later[order]], np.zeros(len(order), np.int64)
        counts[rows] = _falling_pairs(places.group[rows], values[rows])
        counts[rows] -= _falling_pairs(tally[rows], values[rows])
        return counts.compress(has_later)

    has_later, any_order = ~np.isnan(share), np.arange(len(share))
    scored = falling_pairs(any_order, share) + falling_pairs(any_order, -share)
    if not scored.any():
        raise BadInput("no two sibling comments differ in both their early and their later votes")
    unpinned = early._replace(places=places._replace(pinned=np.zeros_like(places.pinned)))
    agreed = {method: falling_pairs(in_order(unpinned, method), share) for method in methods}
    return Pairs(_numbered([early.thread])[has_later], scored, agreed)


def _numbered(ids: Iterable[Texts]) -> Ints:
    """The same number for the same id."""
    number: dict[str, int] = defaultdict(count().__next__)
    return np.array([number[name] for texts in ids for name in texts.strings()], np.int64)


def _late_votes(chunks: Sequence[Chunk], early_share: float) -> list[Flags]:
    """Each chunk's votes past that share of their thread's: by version if all have one, else by line."""
    batches = [chunk.batch for chunk in chunks]
    votes = np.flatnonzero(np.concatenate([batch.kind for batch in batches]) == Kind.VOTE)
    thread = _numbered(batch.thread for batch in batches)[votes]
    timed = np.concatenate([batch.versioned for batch in batches])[votes].all()
    time = np.concatenate([batch.version for batch in batches])[votes] if timed else votes
    order = np.lexsort((time, thread))
    thread = thread[order]
    earlier = np.arange(len(thread)) - np.searchsorted(thread, thread)
    ends = np.cumsum([len(chunk.line) for chunk in chunks])
    late = np.zeros(ends[-1], np.bool_)
    late[votes[order]] = earlier >= early_share * np.bincount(thread)[thread]
    return np.split(late, ends[:-1])


def _falling_pairs(scope: Ints, values: Floats) -> Ints:
    """For each value, the pairs that it is one of: those within one scope whose first value is the higher."""
    by_scope, counts = np.argsort(scope, kind="stable"), np.empty(len(scope), np.int64)
    by_value = np.lexsort((values[by_scope], scope[by_scope]))
    counts[by_scope[by_value]] = _inversions(by_value)
    return counts


@kernel
def _inversions(permutation: Ints) -> Ints:
    """For each element, the higher ones before it and the lower ones after it. It uses a Fenwick tree."""
    tree, counts = np.zeros(len(permutation) + 1, np.int64), np.empty(len(permutation), np.int64)
    for seen, value in enumerate(permutation):
        lower_before, at = 0, value + 1
        while at:
            lower_before += tree[at]
            at &= at - 1
        counts[seen] = (seen - lower_before) + (value - lower_before)
        at = value + 1
        while at < len(tree):
            tree[at] += 1
            at += at & -at
    return counts
