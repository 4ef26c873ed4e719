"""The next comments of one group for one reader, and where a comment stands, under each kind of method."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts
from betarank.order.arrange import arrange
from betarank.order.groups import Places
from betarank.order.methods import SORT_MENU, Method
from betarank.state.sql_rows import LISTED, PINNED, REMOVED
from betarank.store.queries import Comment, Link, Snapshot, Source
from betarank.web.budget import Budget
from betarank.web.cursor import Cursor
from betarank.web.placeholders import Placeholders

# Comments of a group that are read at once to rank it. Until they are in columns, each takes about 1 KB.
_READ_AT_ONCE = 10_000
# Removed comments read at once, in the search for those that lead to a reply.
_REMOVED_AT_ONCE = 1000

# It sorts after every visible comment and before every removed one.
_BELOW_THE_VISIBLE = Comment("", 0, 0, LISTED, sort_key=-(2**63), weight=0)
# Only one group is held in memory at a time, even if a request came to another pool than the one for this.
_one_ranking_at_a_time = threading.Lock()


class Comments(NamedTuple):
    """Many of `Comment`, as columns."""

    comment: Texts
    up: Ints
    down: Ints
    tier: Ints
    sort_key: Ints
    weight: Ints
    created: Ints

    def rows(self, which: Ints) -> list[Comment]:
        numbers = (column[which].tolist() for column in self[1:])
        return list(map(Comment, self.comment.take(which).strings(), *numbers))


class Unseen(NamedTuple):
    comments: list[Comment]
    stopped_at: Comment | None = None
    """The last comment read, if the request could read no more before it had found enough."""


class StoredOrder:
    """The worker's own order, from the index: a page costs the same in a group of any size."""

    def __init__(self, snapshot: Snapshot, thread: str, method: Method, budget: Budget) -> None:
        self._snapshot, self._thread, self._method, self._budget = snapshot, thread, method, budget

    def unseen(
        self, parent: str, total: int, cursor: Cursor, limit: int, placeholders: Placeholders | None
    ) -> Unseen:
        """The best comments that the cursor has not seen. `total` counts the group's visible comments."""
        if placeholders:
            return self._with_placeholders(placeholders, parent, total, cursor, limit)
        best = self._snapshot.best(self._thread, parent, limit + cursor.remembered, after=cursor.after)
        return Unseen(cursor.unseen(best)[:limit])

    def positions(self, links: list[Link]) -> dict[str, int]:
        """Where these visible comments stand in their groups, from 1."""
        return self._snapshot.positions(self._thread, [link.row.comment for link in links])

    def _with_placeholders(
        self, placeholders: Placeholders, parent: str, total: int, cursor: Cursor, limit: int
    ) -> Unseen:
        """Most removed comments lead to no reply, so read on until the page is full or the budget spent."""
        found: list[Comment] = []
        budget, after = self._budget, cursor.after
        # The budget limits only removed comments. One more is read, to see if more follow.
        count = min(limit + cursor.remembered, total + budget.removed_left + 1)
        while count:
            read = self._snapshot.best(self._thread, parent, count, with_removed=True, after=after)
            unseen = cursor.unseen(read)
            removed = [comment.comment for comment in unseen if comment.tier == REMOVED]
            leading = placeholders.reply_totals(removed)
            budget.read_removed(len(removed))
            found += [comment for comment in unseen if comment.tier != REMOVED or comment.comment in leading]
            if len(found) >= limit or len(read) < count:
                return Unseen(found[:limit])
            budget.read_removed(0, queries=3)
            after, count = read[-1], min(budget.removed_left, _REMOVED_AT_ONCE)
        return Unseen(found, stopped_at=after)


class _OtherOrder(StoredOrder, ABC):
    """An order that is worked out for each request. Placeholders keep their stored order."""

    def unseen(
        self, parent: str, total: int, cursor: Cursor, limit: int, placeholders: Placeholders | None
    ) -> Unseen:
        if cursor.after and cursor.after.tier == REMOVED:
            return super().unseen(parent, total, cursor, limit, placeholders)
        found = cursor.unseen(self._best(parent, total, cursor.after, limit + cursor.remembered))[:limit]
        if not placeholders or len(found) == limit:
            return Unseen(found)
        below = cursor._replace(after=_BELOW_THE_VISIBLE)
        rest = super().unseen(parent, total, below, limit - len(found), placeholders)
        return Unseen(found + rest.comments, rest.stopped_at)

    @abstractmethod
    def _best(self, parent: str, total: int, after: Comment | None, count: int) -> list[Comment]:
        """The first visible comments, or those that sort after `after` with the tally that it had."""


class MenuOrder(_OtherOrder):
    """One of the sort menu, which the database works out in one pass over the group."""

    def positions(self, links: list[Link]) -> dict[str, int]:
        self._budget.scan(sum(link.total for link in links))
        return self._snapshot.positions(self._thread, [link.row.comment for link in links], self._method.name)

    def _best(self, parent: str, total: int, after: Comment | None, count: int) -> list[Comment]:
        self._budget.scan(total)
        return self._snapshot.first_by(self._method.name, self._thread, parent, count, after)


class RerankedOrder(_OtherOrder):
    """An order for which the whole group is read and ranked here."""

    def positions(self, links: list[Link]) -> dict[str, int]:
        self._budget.rerank(sum(link.total for link in links))
        with _one_ranking_at_a_time:
            _, _, positions = self._ranked({link.parent: link.row for link in links})
        return dict(zip((link.row.comment for link in links), positions.tolist(), strict=True))

    def _best(self, parent: str, total: int, after: Comment | None, count: int) -> list[Comment]:
        self._budget.rerank(total)
        with _one_ranking_at_a_time:
            comments, order, positions = self._ranked({parent: after})
            start = int(positions[0]) if after else 0
            return comments.rows(order[start : start + count])

    def _ranked(self, sought: dict[str, Comment | None]) -> tuple[Comments, Ints, Ints]:
        """The replies to these parents, their order, and the position of the comment given for each."""
        group, comments = self._columns(self._blocks(*each) for each in sought.items())
        places = Places(group, comments.up, comments.down, comments.tier == PINNED, comments.created)
        order = arrange(self._method, comments.comment, places)
        firsts = np.flatnonzero(np.diff(group, prepend=-1))
        return comments, order, np.argsort(order)[firsts] - firsts + 1

    def _blocks(self, parent: str, instead: Comment | None) -> Iterator[list[Comment]]:
        """A group's visible comments. `instead` comes first, and replaces the row of its id."""
        yield [instead] if instead else []
        left_out, last = instead and instead.comment, None
        while True:
            block = self._snapshot.best(self._thread, parent, _READ_AT_ONCE, after=last)
            yield [comment for comment in block if comment.comment != left_out]
            if len(block) < _READ_AT_ONCE:
                return
            last = block[-1]

    def _columns(self, groups: Iterator[Iterator[list[Comment]]]) -> tuple[Ints, Comments]:
        """The number of each comment's group, and all the comments as columns."""
        ids, numbers = bytearray(), [np.zeros((1 + len(Comments._fields), 0), np.int64)]
        for number, blocks in enumerate(groups):
            for block in filter(None, blocks):
                names, *columns = zip(*map(astuple, block), strict=True)
                encoded = [name.encode() for name in names]
                ids += b"".join(encoded)
                numbers.append(np.array([[number] * len(block), list(map(len, encoded)), *columns], np.int64))
                self._budget.hold_ids(len(ids))
        group, size, *rest = np.concatenate(numbers, axis=1)
        return group, Comments(Texts(np.frombuffer(ids, np.uint8), np.cumsum(size) - size, size), *rest)


def order_of(
    snapshot: Snapshot, thread: str, source: Source, name: str, seed: int, budget: Budget
) -> StoredOrder:
    kind = StoredOrder if name == source.method else MenuOrder if name in SORT_MENU else RerankedOrder
    return kind(snapshot, thread, Method(name, source.prior, seed=seed), budget)
