"""How a long command reports its progress."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Is told the part of a job that is done, from 0 to 1."""


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """For one of a job's equal parts."""
    return lambda done: progress((part + done) / parts)
