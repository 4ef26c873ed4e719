"""Where and in what order a file's events are written to the votes topic.

Order between partitions matters only around an erasure or a ban, and the workers take it from the records'
timestamps. So a file's order is kept by writing in steps, each acknowledged before the next.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints
from betarank.events.batch import Batch, Kind, Word
from betarank.events.encode import encode
from betarank.events.partitioner import partitions_of


class Step(NamedTuple):
    """Records that can be written concurrently, as lists for each partition that gets any."""

    keys: dict[int, list[bytes | None]]
    values: dict[int, list[bytes]]
    about_voters: bool


def steps(batches: Iterable[Batch], partitions: int) -> Iterator[Step]:
    for batch in batches:
        yield from _steps(batch, partitions)


def _steps(batch: Batch, partitions: int) -> Iterator[Step]:
    """An erasure or a ban has no key, and goes to a partition that depends only on its voter.

    That keeps two such events of one voter in order. Any other event is keyed by its thread.
    """
    of_voter, homes = batch.about_voters, partitions_of(batch.thread, partitions)
    homes[of_voter] = partitions_of(batch.voter.take(np.flatnonzero(of_voter)), partitions)
    keys, values = np.array(batch.thread.joined().split(b"\n"), object), np.array(encode(batch), object)
    keys[of_voter] = None
    for run in np.split(np.arange(len(homes)), _cuts(batch)):
        for about_voters in (False, True):
            if len(rows := run[of_voter[run] == about_voters]):
                rows_of = _by_partition(rows, homes[rows])
                yield Step(
                    {home: keys[own].tolist() for home, own in rows_of.items()},
                    {home: values[own].tolist() for home, own in rows_of.items()},
                    about_voters,
                )


def _cuts(batch: Batch) -> list[int]:
    """The rows at which a new step must begin, so that the file's order is kept where it matters.

    Those are a thread's closing after an erasure or a ban, and an event of a voter after that voter's
    erasure. Between two such rows, the events about voters can be put after the others with the same result.
    """
    if not batch.about_voters.any():
        return []
    cuts, erased, is_pending = [], set(), False
    erase, closes = int(Kind.ERASE), ((batch.kind == Kind.THREAD) & (batch.status == Word.CLOSED)).tolist()
    events = zip(batch.kind.tolist(), batch.voter.strings(), closes, strict=True)
    for row, (kind, voter, is_closing) in enumerate(events):
        if kind >= erase:
            is_pending = True
            if kind == erase:
                erased.add(voter)
        elif voter in erased or (is_pending and is_closing):
            cuts.append(row)
            erased, is_pending = set(), False
    return cuts


def _by_partition(rows: Ints, homes: Ints) -> dict[int, Ints]:
    return {home: rows[homes == home] for home in np.flatnonzero(np.bincount(homes)).tolist()}
