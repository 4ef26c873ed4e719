"""What the values in a file's vote column mean."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.events.batch import UNSET
from betarank.files.cells import Cells
from betarank.files.layout import SKIPPED, Layout, fold
from betarank.files.lines import BadLine
from betarank.files.numbers import whole_number

# Values listed in a message. More would bury the cause.
_VALUES_SHOWN = 20
_AS_THEY_STAND = {"1": 1, "-1": -1, "0": 0}


class Votes:
    """Reads one file's `vote` and `previous` by --votes, and counts the rows that this leaves out."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._meanings = {_plain(value): meaning for value, meaning in layout.votes.items()} or _AS_THEY_STAND
        self._skipped, self._skipped_values = 0, set[str]()

    def of(self, column: Cells, rows: Flags, line: Ints) -> Ints:
        """Each row's vote, or `SKIPPED`."""
        votes = self._meant("vote", column, rows, line)
        if (skipped := votes == SKIPPED).any():
            self._skipped += int(skipped.sum())
            if len(self._skipped_values) <= _VALUES_SHOWN:
                self._skipped_values.update(_values(column, skipped))
        return votes

    def previous(self, column: Cells, rows: Flags, line: Ints) -> Ints:
        """A value that is skipped was never counted, so there is nothing to take back."""
        votes = self._meant("previous", column, rows & column.given, line)
        return np.where(votes == SKIPPED, UNSET, votes)

    def finish(self) -> None:
        if count := self._skipped:
            self._layout.warn(
                f"{count:,} row{'s' * (count > 1)} skipped, for the vote {_listed(self._skipped_values)}"
            )

    def _meant(self, field: str, column: Cells, rows: Flags, line: Ints) -> Ints:
        votes = column.parsed(rows, self._meaning)
        votes[rows & ~column.given] = self._meaning("")
        for row in np.flatnonzero(rows & (votes == UNSET))[:1]:
            own, seen = _listed([column.at(row)]), _listed(_values(column, rows))
            if self._layout.votes:
                cause = f"--votes doesn't say what the {field} {own} means. The values here are {seen}"
                raise BadLine(line[row], f"{cause}: name each, or add *=skip")
            raise BadLine(
                line[row],
                f"`{field}` must be 1, -1 or 0, not {own}. The values here are {seen}. If they are kinds of "
                "vote and not net scores, say what each means: --votes 'VALUE=1,VALUE=-1,*=skip'",
            )
        return votes

    def _meaning(self, text: str) -> int:
        return self._meanings.get(_plain(text), self._meanings.get("*", UNSET))


def _plain(text: str) -> str:
    """A number however it is written, or a word in any case."""
    with suppress(ValueError):
        return str(whole_number(text))
    return fold(text)


def _values(column: Cells, rows: Flags) -> list[str]:
    return column.distinct(rows) + [""] * bool((rows & ~column.given).any())


def _listed(values: Iterable[str]) -> str:
    ordered = sorted(values, key=lambda value: (len(value), value))
    shown = ", ".join(value[:40] or "(empty)" for value in ordered[:_VALUES_SHOWN])
    return shown + (" and more" if len(ordered) > _VALUES_SHOWN else "")
