"""How well each method's order, from a thread's early votes, foretells its later votes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Floats, Ints
from betarank.columns.jit import kernel
from betarank.errors import BadInput
from betarank.events.batch import Kind
from betarank.files.keys import pair_keys
from betarank.files.lines import Chunk
from betarank.files.rankings import in_order, replay
from betarank.order.methods import Method


class Score(NamedTuple):
    method: Method
    agreed: int
    pairs: int


def evaluate(chunks: Sequence[Chunk], methods: Iterable[Method], early_share: float) -> list[Score]:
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

    def falling_pairs(rows: Ints, values: Floats) -> int:
        return _falling_pairs(places.group[rows], values[rows]) - _falling_pairs(tally[rows], values[rows])

    scores, unpinned = [], early._replace(places=places._replace(pinned=np.zeros_like(places.pinned)))
    for method in methods:
        order = in_order(unpinned, method)
        order = order[~np.isnan(share[order])]
        agreed = falling_pairs(order, share)
        scores.append(Score(method, agreed, agreed + falling_pairs(order, -share)))
    if not scores[0].pairs:
        raise BadInput("no two sibling comments differ in both their early and their later votes")
    return scores


def _late_votes(chunks: Sequence[Chunk], early_share: float) -> list[Flags]:
    """Each chunk's votes past that share of their thread's: by version if all have one, else by line."""
    number: dict[str, int] = defaultdict(count().__next__)
    batches = [chunk.batch for chunk in chunks]
    votes = np.flatnonzero(np.concatenate([batch.kind for batch in batches]) == Kind.VOTE)
    thread = np.concatenate([[number[name] for name in batch.thread.strings()] for batch in batches])[votes]
    timed = np.concatenate([batch.versioned for batch in batches])[votes].all()
    time = np.concatenate([batch.version for batch in batches])[votes] if timed else votes
    order = np.lexsort((time, thread))
    thread = thread[order]
    earlier = np.arange(len(thread)) - np.searchsorted(thread, thread)
    ends = np.cumsum([len(chunk.line) for chunk in chunks])
    late = np.zeros(ends[-1], np.bool_)
    late[votes[order]] = earlier >= early_share * np.bincount(thread)[thread]
    return np.split(late, ends[:-1])


def _falling_pairs(scope: Ints, values: Floats) -> int:
    """The pairs within one scope whose first value is the higher."""
    by_scope = np.argsort(scope, kind="stable")
    return _inversions(np.lexsort((values[by_scope], scope[by_scope])))


@kernel
def _inversions(permutation: Ints) -> int:
    """Counted with a Fenwick tree of the values seen so far."""
    tree, total = np.zeros(len(permutation) + 1, np.int64), 0
    for seen, value in enumerate(permutation):
        total += seen
        at = value + 1
        while at:
            total -= tree[at]
            at &= at - 1
        at = value + 1
        while at < len(tree):
            tree[at] += 1
            at += at & -at
    return total
