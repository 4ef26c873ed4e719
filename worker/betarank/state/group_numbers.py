"""The numbers of sibling groups. A group is a thread's top level, or the replies to one comment.

A group needs no table of its own, because its number follows from a row of the hot set: even numbers stand
for the rows of threads, and odd ones for the rows of parent comments. Each function comes twice: the plural
name takes an array, and the singular name is the same function compiled for use in kernels.
"""

from typing import TypeVar

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel

Numbers = TypeVar("Numbers", int, Ints)


def top_groups(threads: Numbers) -> Numbers:
    return 2 * threads


def reply_groups(parents: Numbers) -> Numbers:
    return 2 * parents + 1


def have_parents(groups: Numbers) -> Numbers:
    """1 for a group of replies, and 0 for a top level."""
    return groups & 1


def anchors_of(groups: Numbers) -> Numbers:
    """The row that each group hangs from: its parent's if it has one, and otherwise its thread's."""
    return groups >> 1


top_group = lean_kernel(top_groups)
reply_group = lean_kernel(reply_groups)
has_parent = lean_kernel(have_parents)
anchor_of = lean_kernel(anchors_of)
