"""Rejected values as lines of a file that `send` takes once they are mended."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from betarank.admin.reject_spool import Rejects
from betarank.admin.rejected import REASONS
from betarank.cli.terminal import printable, warn
from betarank.events.rejects import Reason

_PLAIN = bytes(range(ord(" "), ord("~") + 1))
# A JSON string, which may never be closed, or white space that is more than spaces.
_STRING_OR_BREAK = re.compile(r'("(?:[^"\\]++|\\.)*+"?)| ++(?![\t\r\n])|([ \t\r\n]+)', re.DOTALL)

_EMPTY = "left out, as the value is null or blank"
_CUT = "left out, as the rejected topic has only the start of the value. The votes topic has all of it"
_BATCH = "left out, as the value is a whole compressed batch. Read its records from the votes topic"
_CHANGE = "left out, as it is a record of the bridge's and no event. Mend the row in the site's table"
_NOT_UTF8 = r"not UTF-8, so the wrong bytes are spelt like \xe9. `send` refuses those until they are mended"


class RejectedLines:
    """Turns rejected values into lines. Those left out or altered are counted, and `report` warns of them."""

    def __init__(self, votes_topic: str) -> None:
        self._topic, self._counts, self._first = votes_topic, Counter[str](), dict[str, str]()

    def of(self, blocks: Iterable[Rejects]) -> Iterator[str]:
        for block in blocks:
            is_batch = block.reason == REASONS.index(Reason.BATCH_TOO_LARGE)
            is_change = block.reason == REASONS.index(Reason.BAD_CHANGE)
            faults = {
                _CHANGE: is_change,
                _BATCH: is_batch,
                _CUT: block.is_truncated > 0,
                _EMPTY: block.value.size <= 0,
            }
            is_kept = np.ones(len(is_batch), np.bool_)
            for fault, flags in faults.items():
                if len(rows := np.flatnonzero(flags & is_kept)):
                    self._note(fault, block, rows[0], len(rows))
                is_kept &= ~flags
            yield self._lines(block.where(is_kept))

    def report(self) -> None:
        for fault, count in self._counts.items():
            warn(f"{count:,} record{'' if count == 1 else 's'}, first {self._first[fault]}: {fault}")

    def _lines(self, block: Rejects) -> str:
        joined, starts = block.value.joined(), block.value.data[block.value.start]
        if len(joined.translate(None, _PLAIN)) == len(starts) - 1 and (starts != ord(" ")).all():
            return joined.decode() + "\n"  # All are printable ASCII, so none needs escaping.
        return "".join(self._line(block, row) for row in range(len(starts)))

    def _line(self, block: Rejects, row: int) -> str:
        value = block.value.at(row).strip(b" \t\r\n")
        if not value:
            self._note(_EMPTY, block, row)
            return ""
        try:
            return one_line(value.decode()) + "\n"
        except UnicodeError:
            self._note(_NOT_UTF8, block, row)
            return one_line(value.decode(errors="backslashreplace")) + "\n"

    def _note(self, fault: str, block: Rejects, row: int, count: int = 1) -> None:
        self._counts[fault] += count
        topic = "a change topic" if fault == _CHANGE else self._topic
        self._first.setdefault(fault, f"{topic}[{block.partition[row]}] at offset {block.offset[row]}")


def one_line(value: str) -> str:
    r"""The value on one line, with no control code. Valid JSON keeps its meaning.

    >>> print(one_line('{\n\t"id": "a  b\nc\u202e"}'))
    { "id": "a  b\nc\u202e"}
    """
    if value.isprintable():
        return value
    return printable(
        _STRING_OR_BREAK.sub(lambda part: " " if part[2] else part[0].replace("\n", r"\n"), value)
    )
