"""Whether a comment differs from the site's, given what both showed at a series of looks.

We trail the site, so at any moment we should show what the site showed a little earlier. Each look reads
our side first and then the site's. Its *window* is the site's readings from the last one whose votes have
all had time to reach us, up to its own. What lies outside the window can't be put down to delay.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

# Looks in a row at which a comment that keeps changing must lie outside its window. With fewer, we might
# each time have shown a tally that the site really had, but only between two of its readings.
LOOKS_OUTSIDE_MIN = 5


class Shown(NamedTuple):
    up: int
    down: int
    parent: str
    """Empty at the top level, and wherever parents are not compared."""


class History(NamedTuple):
    """A comment at each look, or None where that side did not show it."""

    thread: str
    comment: str
    ours: list[Shown | None]
    site: list[Shown | None]


class Verdict(Enum):
    AGREES = auto()
    AGREES_LATE = auto()
    """It came to agree, but later than the wait allows for. So comments that differ may only be late too."""
    DIFFERS = auto()
    UNDECIDED = auto()


_NO_VOTES = Shown(0, 0, "")


def judge(history: History, window_starts: Sequence[int | None], *, votes_only: bool) -> Verdict:
    """`window_starts` has the first reading of each look's window, or None for a look too early to judge.

    With `votes_only`, we can't be expected to know a comment before its first vote.
    """
    _, _, ours, site = history
    windows = {look: site[start : look + 1] for look, start in enumerate(window_starts) if start is not None}
    slack = _slack(site)
    outside = [not _is_within(ours[look], window, slack, votes_only) for look, window in windows.items()]
    if any(
        _is_steady(window) and _is_within(ours[look], window, (0, 0), votes_only)
        for look, window in windows.items()
    ):
        was_late = outside[0] and _is_steady(site) and _is_steady(ours[: min(windows) + 1])
        return Verdict.AGREES_LATE if was_late else Verdict.AGREES
    needed = 1 if _is_steady(site) and _is_steady(ours) else LOOKS_OUTSIDE_MIN
    return Verdict.DIFFERS if len(outside) >= needed and all(outside[-needed:]) else Verdict.UNDECIDED


def _is_steady(readings: Sequence[Shown | None]) -> bool:
    return len(set(readings)) == 1


def _is_within(
    ours: Shown | None, window: Sequence[Shown | None], slack: tuple[int, int], votes_only: bool
) -> bool:
    shown = list(filter(None, window))
    if len(shown) < len(window):  # While the site hides a comment, we can't see what happens to its tally.
        return bool(shown) or not ours
    if not ours:
        return votes_only and _is_within(_NO_VOTES, window, slack, votes_only)
    ups, downs, parents = zip(*shown, strict=True)
    return ours.parent in parents and all(
        min(counts) - margin <= count <= max(counts) + margin
        for count, counts, margin in zip((ours.up, ours.down), (ups, downs), slack, strict=True)
    )


def _slack(site: Sequence[Shown | None]) -> tuple[int, int]:
    """The margins for up- and downvotes: how many were seen both to be added and to be taken back.

    As many may have come and gone unseen, between two readings.
    """

    def came_and_went(counts: list[int]) -> int:
        steps = [after - before for before, after in pairwise(counts)]
        return min(sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0))

    shown = list(filter(None, site))
    return came_and_went([each.up for each in shown]), came_and_went([each.down for each in shown])
