"""Deciding which of two events about the same thing wins."""

from typing import NamedTuple

from betarank.columns.jit import lean_kernel
from betarank.state.hot import LOWEST_VERSION


class Stamp(NamedTuple):
    """The fields of an event that decide whether it wins."""

    time: int
    version: int
    """`LOWEST_VERSION` if it has none."""
    versioned: bool
    forced: bool


@lean_kernel
def wins(stamp: Stamp, held_version: int, held_time: int) -> bool:
    """Whether an event wins over what is held. The higher version does, unless a later event is forced.

    With equal versions or none, the later time wins, even if that event came sooner by another partition.
    """
    is_later = stamp.time >= held_time
    if stamp.versioned and stamp.version != held_version:
        return stamp.version > held_version or (stamp.forced and is_later)
    return is_later


@lean_kernel
def version_after(stamp: Stamp, held_version: int) -> int:
    """The version to hold once the event has won."""
    return stamp.version if stamp.versioned or stamp.forced else held_version


@lean_kernel
def stamp_of(time: int, version: int, versioned: bool, forced: bool) -> Stamp:
    return Stamp(time, version if versioned else LOWEST_VERSION, versioned, forced)
