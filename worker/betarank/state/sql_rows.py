"""The rows that a partition hands to SQL, in columns."""

from typing import NamedTuple

from betarank.columns.arrays import Floats, Ints
from betarank.columns.texts import Texts

REMOVED, LISTED, PINNED = 0, 1, 2
"""A comment's tier. Hidden and deleted ones are `REMOVED`, and have rows only for their replies' sake."""


class CommentRows(NamedTuple):
    """Within a group, the published order is (tier, key, weight) descending, then `created` and the id."""

    thread: Texts
    comment: Texts
    parent: Texts
    """Empty at the top level."""
    up: Ints
    down: Ints
    """A hidden comment has its tally, and a deleted one zeros."""
    tier: Ints
    key: Floats
    weight: Ints
    created: Ints
    """`UNDATED` for none."""


class GroupRows(NamedTuple):
    thread: Texts
    parent: Texts
    total: Ints
    """Visible comments. It is 0 for a group that has just lost its last."""
    closed: Ints
    """1 at the top level of a closed thread, and otherwise 0."""


class Rows(NamedTuple):
    """One SQL transaction: delete the `cleared` threads, then upsert the comments and groups.

    No comment or group is named twice.
    """

    cleared: Texts
    comments: CommentRows
    groups: GroupRows
    replaced: tuple[bytes, bytes | None] | None = None
    """In a rebuild, a range of ids in which all of the partition's threads are deleted first.

    It is from the first id to before the second, or to the end if that is None. The `cleared` threads are all
    within it.
    """
