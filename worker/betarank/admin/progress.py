"""How a long command reports its progress."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Is called with the fraction of the work that is done, from 0 to 1."""


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """The callback for one of several equal parts of the work, which are numbered from 0."""
    return lambda done: progress((part + done) / parts)
