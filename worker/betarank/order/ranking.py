"""Ranking from Python: all at once with `rank` and `arrange`, or kept up to date in a `Ranking`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from betarank.beta.tally import COUNT_MAX, UNIFORM, Tally, checked_counts, checked_tally
from betarank.columns.arrays import Ints, with_room
from betarank.columns.jit import entry_point, lean_kernel
from betarank.columns.texts import Texts
from betarank.errors import BadInput
from betarank.order.arrange import arrange
from betarank.order.created import UNDATED, checked_created
from betarank.order.forest import RULE, Forest
from betarank.order.groups import Places, keyed_forest
from betarank.order.members import move, write_best
from betarank.order.methods import Method
from betarank.order.stretches import deal_queued

__all__ = ["Ranking", "arrange", "rank"]

# Changes for which room is made in the arrays at once. Each needs at most one row and one tally.
_CHANGES_AHEAD = 64

Time = int | datetime | str


def rank(
    tallies: Mapping[str, Tally],
    method: str = "pairwise",
    prior: Tally = UNIFORM,
    confidence: float = 0.8,
    seed: int | None = None,
    created: Mapping[str, Time | None] | None = None,
) -> list[str]:
    """The ids of a mapping from id to (up, down), best first, in O(n log n) steps.

    `created` maps any of the ids to their times. Of equal tallies, the older stands first.

    >>> rank({"a": (3, 0), "b": (99, 1)})
    ['b', 'a']
    >>> rank({"a": (3, 0), "b": (99, 1)}, method="average")
    ['a', 'b']
    """
    how = Method(method, prior, confidence, seed)
    if not isinstance(tallies, Mapping):
        raise BadInput(f"rank takes a mapping from id to (up, down), not a {type(tallies).__name__}")
    names = list(tallies)
    try:
        ids = Texts.of(names)
    except (TypeError, UnicodeEncodeError):
        ids = Texts.of_bytes([_encoded(name) for name in names])
    group, pinned = np.zeros(len(names), np.int64), np.zeros(len(names), bool)
    order = arrange(how, ids, Places(group, *_columns(tallies), pinned, _times(names, created)))
    return np.fromiter(names, object, len(names))[order].tolist()  # type: ignore[no-any-return]


class Ranking:
    """Comments that stay in order as their tallies change. It always equals `rank` of what it holds.

    A change costs O(log n) steps plus at most a few hundred comparisons. It is not thread-safe.

    >>> ranking = Ranking()
    >>> ranking.set("a", 4, 0)
    >>> ranking.set("b", 24, 3)
    >>> list(ranking)
    ['b', 'a']
    >>> ranking.set("c", 71, 10)  # It closes a cycle.
    >>> ranking.top(2), ranking["c"], len(ranking)
    (['a', 'c'], (71, 10), 3)
    """

    def __init__(self, method: str = "pairwise", prior: Tally = UNIFORM, confidence: float = 0.8) -> None:
        self._start(keyed_forest(Method(method, prior, confidence)))

    def _start(self, forest: Forest) -> None:
        self._forest = forest
        self._rows: dict[str, int] = {}
        self._free_rows: list[int] = []
        self._names: list[str] = []  # By row, as are `_ids`.
        self._created: list[int] = []
        self._ids = Texts.of_bytes([])
        self._id_bytes = 0  # How much of `_ids.data` is written.
        self._best = np.empty(0, np.int64)
        self._room = 0  # Changes for which the forest is known to have room.

    def set(self, comment: str, up: int, down: int, created: Time | None = None) -> None:
        """Add a comment, or replace its tally. It keeps the earliest `created` that it is given."""
        if not (type(up) is type(down) is int and 0 <= up <= COUNT_MAX and 0 <= down <= COUNT_MAX):
            up, down = checked_tally((up, down))
        time = UNDATED if created is None else checked_created(created)
        row = self._rows.get(comment) if isinstance(comment, str) else None
        if row is None:
            row = self._add(comment)
        if time < self._created[row]:
            self._created[row] = time
        self._move(row, 0, up, down)

    def remove(self, comment: str) -> None:
        """Take a comment out. Raises KeyError if it is not there."""
        row = self._rows.pop(comment)
        self._move(row, -1, 0, 0)
        self._names[row], self._created[row] = "", UNDATED
        self._free_rows.append(row)

    def top(self, count: int) -> list[str]:
        """The best `count` ids, or all if there are fewer, in O(count + log n) steps.

        It first reorders the stretches of upsets that changes have touched.
        """
        if not isinstance(count, (int, np.integer)) or count < 0:
            raise BadInput(f"top takes a whole number from 0 up, not {count!r}")
        count = min(count, len(self._rows))
        if count != len(self._best):
            self._best = np.empty(count, np.int64)
        while not _write_top_directly()(self._forest, self._best):
            deal_queued(self._forest)
        names = self._names
        return [names[row] for row in self._best.tolist()]

    def __iter__(self) -> Iterator[str]:
        """The ids, best first, as they stand now."""
        return iter(self.top(len(self)))

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, comment: object) -> bool:
        return comment in self._rows

    def __getitem__(self, comment: str) -> Tally:
        """A comment's tally."""
        return self._forest.tally_of(self._rows[comment])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Rebuild the trees from a pickle's tallies, since another version's layout may differ."""
        old: Forest = state["_forest"]
        forest = Forest.empty(Method())
        forest.head[RULE] = old.head[RULE]
        self._start(forest)
        for comment, row in state["_rows"].items():
            created = state["_created"][row] if "_created" in state else UNDATED
            self.set(comment, *old.tally_of(row), None if created == UNDATED else created)

    def _add(self, comment: str) -> int:
        text = np.frombuffer(_encoded(comment), np.uint8)
        if self._id_bytes + len(text) > len(self._ids.data) or len(self._names) == len(self._ids.size):
            self._pack_ids(len(text))
        if not self._free_rows:
            self._free_rows.append(len(self._names))
            self._names.append("")
            self._created.append(UNDATED)
        row, start = self._free_rows.pop(), self._id_bytes
        self._id_bytes += len(text)
        self._ids.data[start : self._id_bytes] = text
        self._ids.start[row], self._ids.size[row] = start, len(text)
        self._rows[comment], self._names[row] = row, comment
        return row

    def _pack_ids(self, extra_bytes: int) -> None:
        """Write the ids afresh, without the removed ones and with room for as many again."""
        data, start, size = Texts.of_bytes([name.encode() for name in self._names])
        self._id_bytes, rows = len(data), len(size) + 1
        data = with_room(data, 2 * len(data) + extra_bytes + rows)
        self._ids = Texts(data, with_room(start, rows), with_room(size, rows))

    def _move(self, row: int, group: int, up: int, down: int) -> None:
        if not self._room:
            self._forest = self._forest.with_room(1, len(self._names) + _CHANGES_AHEAD, _CHANGES_AHEAD)
            self._room = _CHANGES_AHEAD
        self._room -= 1
        _move_directly()(self._forest, self._ids, row, group, up, down, False, self._created[row])


def _encoded(comment: object) -> bytes:
    if not isinstance(comment, str):
        raise BadInput(f"an id is a string, not {comment!r}: pass str(id)")
    try:
        return comment.encode()
    except UnicodeEncodeError:
        raise BadInput(f"the id {comment!r} holds a lone surrogate, which is not text") from None


def _columns(tallies: Mapping[str, Tally]) -> tuple[Ints, Ints]:
    """Ups and downs. Pairs of plain ints are checked in bulk; anything else one by one."""
    pairs = list(tallies.values())
    if set(map(type, pairs)) <= {tuple, list} and set(map(len, pairs)) <= {2}:
        counts = list(chain.from_iterable(pairs))
        if set(map(type, counts)) == {int}:
            with suppress(OverflowError, BadInput):
                both = checked_counts(np.fromiter(counts, np.int64, len(counts)))
                return both[::2].copy(), both[1::2].copy()
    up, down = np.empty((2, len(pairs)), np.int64)
    for at, (comment, pair) in enumerate(tallies.items()):
        try:
            up[at], down[at] = checked_tally(pair)
        except BadInput as error:
            raise BadInput(f"comment {comment!r}: {error}") from None
    return up, down


def _times(names: list[str], created: Mapping[str, Time | None] | None) -> Ints:
    if created is None:
        return np.full(len(names), UNDATED)
    if not isinstance(created, Mapping):
        raise BadInput(f"`created` is a mapping from id to time, not a {type(created).__name__}")
    times = np.empty(len(names), np.int64)
    for at, comment in enumerate(names):
        try:
            times[at] = checked_created(created.get(comment))
        except BadInput as error:
            raise BadInput(f"comment {comment!r}: {error}") from None
    return times


@lean_kernel
def _write_top(forest: Forest, out: Ints) -> bool:
    """Returns False if stretches must be dealt first.

    Dealing waits for a reader, so that a long stretch is not dealt again at every `set`.
    """
    if forest.head[0]["queued"]:
        return False
    write_best(forest, 0, out, 0, len(out))
    return True


# Skipping numba's check of the arguments halves the time of `set` and of `top`.
@cache
def _move_directly() -> Callable[[Forest, Texts, int, int, int, int, bool, int], None]:
    return entry_point(move, Forest.empty(Method()), Texts.of_bytes([]), 0, 0, 0, 0, False, 0)


@cache
def _write_top_directly() -> Callable[[Forest, Ints], bool]:
    return entry_point(_write_top, Forest.empty(Method()), np.empty(0, np.int64))
