"""What a partition hands to SQL."""

from typing import NamedTuple

from betarank.columns.arrays import Floats, Ints
from betarank.columns.texts import Texts

REMOVED, LISTED, PINNED = 0, 1, 2
"""A comment's tier. Hidden and deleted comments are `REMOVED`: they only hold a place for their replies."""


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
    """Delete the `cleared` threads, then insert or replace the comments and groups, each named once."""

    cleared: Texts
    comments: CommentRows
    groups: GroupRows
    replaced: tuple[bytes, bytes | None] | None = None
    """In a rebuild, the partition's threads from one id to before another, or to the end, are deleted.

    The `cleared` ones are among them.
    """
