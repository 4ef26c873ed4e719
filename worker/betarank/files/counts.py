"""Faults that show only in a whole table of counts: two tallies for one comment, and a row of totals."""

import re
from tempfile import SpooledTemporaryFile

import numpy as np
from xxhash import xxh3_128_digest

from betarank.files.keys import pair_keys
from betarank.files.lines import BadLine, Chunk

# The rows are spread over files by their comment, so that only one file's are in memory at a time.
_PILES = 128
# Bytes of a pile that stay in memory: a small table touches no disk.
_PILE_BYTES = 2**17

_ROW = np.dtype([("key", np.uint64, 2), ("tally", np.int64, 2), ("line", np.int64)])
_TOTALS = re.compile(r"(?i)((grand|overall|sub)[ -]?)?(totals?|sum|summe)( \(.*\)| (of|all|votes)\b.*)?:?")


class CountsTable:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._piles = [SpooledTemporaryFile(_PILE_BYTES) for _ in range(_PILES)]  # noqa: SIM115
        self._sums = np.zeros(2, np.int64)
        self._totals_line: int | None = None

    def add(self, chunk: Chunk) -> None:
        batch, rows = chunk.batch, np.empty(len(chunk.line), _ROW)
        digests = b"".join(map(xxh3_128_digest, map(str.encode, pair_keys(batch.thread, batch.comment))))
        rows["key"] = np.frombuffer(digests, np.uint64).reshape(-1, 2)
        rows["tally"], rows["line"] = np.column_stack([batch.up, batch.down]), chunk.line
        home = (rows["key"][:, 1] % _PILES).astype(np.uint8)
        parts = np.split(rows[np.argsort(home, kind="stable")], np.bincount(home).cumsum()[:-1])
        for pile, part in zip(self._piles, parts, strict=False):
            pile.write(part.tobytes())
        self._sums += rows["tally"].sum(axis=0)
        is_totals = (2 * rows["tally"][-1] == self._sums).all() and self._sums.any()
        is_named_so = _TOTALS.fullmatch(batch.comment.at(-1).decode())
        self._totals_line = chunk.line[-1] if is_totals and is_named_so else None

    def check(self) -> None:
        if repeats := [repeat for pile in self._piles for repeat in _first_repeat(pile)]:
            line, earlier = min(repeats)
            raise BadLine(
                line,
                f"this comment has other counts on {self._unit} {earlier}. Keep one row, name the column "
                "of threads with --columns, or add a column 'type' of 'counts' to let the last row win",
            )
        if self._totals_line:
            cause = "this row holds the totals of those above, and is no comment: delete it"
            raise BadLine(self._totals_line, cause)

    def close(self) -> None:
        for pile in self._piles:
            pile.close()


def _first_repeat(pile: SpooledTemporaryFile[bytes]) -> list[tuple[int, int]]:
    """The first line, if any, whose comment had another tally before, and the line of that."""
    pile.seek(0)
    rows = np.frombuffer(pile.read(), _ROW)
    _, first, comment = np.unique(rows["key"][:, 0], return_index=True, return_inverse=True)
    earlier = rows[first[comment]]
    differs = (rows["key"][:, 1] == earlier["key"][:, 1]) & (rows["tally"] != earlier["tally"]).any(axis=1)
    return [(rows["line"][row], earlier["line"][row]) for row in np.flatnonzero(differs)[:1]]
