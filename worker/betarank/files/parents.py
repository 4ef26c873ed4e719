"""Parents that stand for the top level, such as the post on Reddit or `root` on YouTube."""

import shlex

import numpy as np

from betarank.columns.arrays import Flags
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts, equal_texts
from betarank.events.batch import TOP_LEVEL, Batch
from betarank.files.layout import Layout

# What sites and exports write for no parent. These are only ever suggested, as any may be an id.
_NO_PARENT = ("root", "0", "-1", "null", "NULL", "None", "NA", "NaN", "\\N")


class Parents:
    """Applies --top-level to one file, and suggests it if the top level would be empty."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._has_top_level, self._likely = layout, False, ""

    def settle(self, batch: Batch, rows: Flags) -> None:
        """`rows` are those that say where their comment stands, if only by having no parent."""
        if self._layout.top_level is not None:
            batch.parent.size[rows & _is_parent(self._layout.top_level, batch)] = TOP_LEVEL
        self._has_top_level |= bool((rows & (batch.parent.size < 0)).any())
        if rows.any() and not self._has_top_level and not self._likely:
            fitting = (word for word in ("thread", *_NO_PARENT) if (rows & _is_parent(word, batch)).any())
            self._likely = next(fitting, "")

    def finish(self) -> None:
        if self._likely and not self._has_top_level:
            parent = "their thread" if self._likely == "thread" else repr(self._likely)
            self._layout.warn(
                f"no comment is at the top level, but some have {parent} as their parent. "
                f"If that means the top level, add --top-level={shlex.quote(self._likely)}"
            )


def _is_parent(word: str, batch: Batch) -> Flags:
    count = len(batch.kind)
    other = batch.thread if word == "thread" else Texts.of([word]).take(np.zeros(count, np.int64))
    same: Flags = _equal_rows(batch.parent, other) & (batch.parent.size > 0)
    return same


@kernel
def _equal_rows(a: Texts, b: Texts) -> Flags:
    equal = np.empty(len(a.size), np.bool_)
    for row in range(len(equal)):
        equal[row] = equal_texts(a, row, b, row)
    return equal
