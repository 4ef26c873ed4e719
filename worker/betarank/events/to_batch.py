"""Turning decoded events, which are one Python object each, into the columns of a batch."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.errors import BadInput
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.events.types import Blank
from betarank.order.created import checked_created

_WORDS = {None: Word.ABSENT} | {word.name.lower(): word for word in Word}


def batch_of_votes(votes: Sequence[Blank]) -> Batch:
    """As `batch_of_events`, and faster, for events that are known to be votes."""
    return Batch.blank(len(votes))._replace(**_vote_columns(votes))


def batch_of_events(events: Sequence[Blank]) -> Batch:
    """One row for each event. The values have yet to be checked.

    Most events are votes, so the fields that a vote lacks are read only from the others, and then spread out.
    """
    kind = _numbers([event.kind for event in events])
    rows = np.flatnonzero(kind != Kind.VOTE)
    others = [events[row] for row in rows.tolist()]
    parent = _texts([None if event.parent is msgspec.UNSET else event.parent for event in others])
    parent.size[[event.parent is None for event in others]] = TOP_LEVEL

    def spread(column: Ints, elsewhere: int = UNSET) -> Ints:
        whole = np.full(len(events), elsewhere, np.int64)
        whole[rows] = column
        return whole

    return Batch(
        kind=kind,
        parent=Texts(parent.data, spread(parent.start, 0), spread(parent.size, ABSENT)),
        up=spread(_numbers([event.up for event in others])),
        down=spread(_numbers([event.down for event in others])),
        status=spread(_numbers([_WORDS[event.status] for event in others]), Word.ABSENT),
        mode=spread(_numbers([_WORDS[event.mode] for event in others]), Word.ABSENT),
        pinned=spread(_numbers([event.pinned for event in others])),
        created=spread(_numbers([_milliseconds(event.created) for event in others])),
        **_vote_columns(events),
    )


def _vote_columns(votes: Sequence[Blank]) -> dict[str, Any]:
    """The columns of the fields that a vote has. Other events may have them too."""
    versions = [vote.version for vote in votes]
    version = _numbers(versions)
    versioned = version != UNSET
    unset = len(versions) - np.count_nonzero(versioned)
    if unset and versions.count(None) < unset:  # Some vote has the lowest version, which equals `UNSET`.
        versioned = np.array([version is not None for version in versions])
    return {
        "thread": _texts([vote.thread for vote in votes]),
        "comment": _texts([vote.comment for vote in votes]),
        "voter": _texts([vote.voter for vote in votes]),
        "vote": _numbers([vote.vote for vote in votes]),
        "previous": _numbers([vote.previous for vote in votes]),
        "force": _numbers([vote.force for vote in votes]),
        "version": version,
        "versioned": versioned,
    }


def _milliseconds(created: int | str | None) -> int | None:
    """A `created` as milliseconds since 1970. One that is not a time becomes -1, which `check` refuses."""
    try:
        return None if created is None else checked_created(created)
    except BadInput:
        return -1


def _texts(values: list[Any]) -> Texts:
    """A column of ids. A number becomes its decimal digits, and None becomes `ABSENT`."""
    try:
        return Texts.of(values)
    except TypeError:
        if _all_none(values):
            return Texts.absent(len(values))
    texts = Texts.of(["" if value is None else f"{value}" for value in values])
    empty = np.flatnonzero(texts.size == 0).tolist()
    texts.size[[row for row in empty if values[row] is None]] = ABSENT
    return texts


def _numbers(values: list[Any]) -> Ints:
    """A column of whole numbers or booleans. None becomes `UNSET`."""
    if _all_none(values):
        return np.full(len(values), UNSET)
    numbers = np.empty(len(values), np.int64)
    try:
        struct.pack_into(f"{len(values)}q", numbers.data, 0, *values)  # Twice as fast as np.array.
    except struct.error:
        return _numbers([UNSET if value is None else value for value in values])
    return numbers


def _all_none(values: list[Any]) -> bool:
    return values[:1] in ([], [None]) and values == [None] * len(values)
