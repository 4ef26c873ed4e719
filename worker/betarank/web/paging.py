"""The next comments of one group for one reader."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from aiohttp import web

from betarank.columns.texts import Texts
from betarank.order.arrange import arrange
from betarank.order.groups import Places
from betarank.order.methods import Method
from betarank.state.rows import LISTED, PINNED, REMOVED
from betarank.store.queries import Comment, Comments, Snapshot
from betarank.web.cursor import Cursor
from betarank.web.placeholders import Placeholders

# Comments that one request may rank by another method than the worker's, which means reading them all.
RERANKED_MAX = 200_000
# The share of --memory that the ids of one such group may take. At 1 GiB, the longest ids fit.
IDS_SHARE = 1 / 20
# Comments of such a group that are read at once. Until they are in columns, each takes about 1 KB.
_READ_AT_ONCE = 10_000
# Removed comments read at once, in the search for those that lead to a reply.
_REMOVED_AT_ONCE = 1000

_BELOW_THE_VISIBLE = Comment("", 0, 0, LISTED, sort_key=-(2**63), weight=0)
_one_group_at_a_time = threading.Lock()


class Unseen(NamedTuple):
    comments: list[Comment]
    stopped_at: Comment | None = None
    """The last comment read, if the request could read no more before it had found enough."""


class StoredOrder:
    """The worker's own order, from the index: a page costs the same in a group of any size."""

    def __init__(self, snapshot: Snapshot, thread: str, placeholders: Placeholders | None) -> None:
        self._snapshot, self._thread, self._placeholders = snapshot, thread, placeholders

    def unseen(self, parent: str, cursor: Cursor, limit: int) -> Unseen:
        if self._placeholders:
            return self._with_placeholders(self._placeholders, parent, cursor, limit)
        best = self._snapshot.best(self._thread, parent, limit + cursor.remembered, after=cursor.after)
        return Unseen(cursor.unseen(best)[:limit])

    def _with_placeholders(
        self, placeholders: Placeholders, parent: str, cursor: Cursor, limit: int
    ) -> Unseen:
        """Most removed comments lead to no reply, so read on until enough do, or the request may not."""
        found: list[Comment] = []
        after, count = cursor.after, limit + cursor.remembered
        if (
            count > placeholders.removed_left
        ):  # The visible ones are always read, and one to see if more follow.
            count = min(count, self._snapshot.total(self._thread, parent) + placeholders.removed_left + 1)
        while count:
            read = self._snapshot.best(self._thread, parent, count, with_removed=True, after=after)
            unseen = cursor.unseen(read)
            removed = [comment.comment for comment in unseen if comment.tier == REMOVED]
            leading = placeholders.reply_totals(removed)
            placeholders.spend(removed=len(removed))
            found += [comment for comment in unseen if comment.tier != REMOVED or comment.comment in leading]
            if len(found) >= limit or len(read) < count:
                return Unseen(found[:limit])
            placeholders.spend(queries=3)
            after, count = read[-1], min(placeholders.removed_left, _REMOVED_AT_ONCE)
        return Unseen(found, stopped_at=after)


class OtherOrder(StoredOrder):
    """Another method's order, worked out for each request. Placeholders keep their stored order."""

    def __init__(
        self, snapshot: Snapshot, thread: str, placeholders: Placeholders | None, method: Method, memory: int
    ) -> None:
        super().__init__(snapshot, thread, placeholders)
        self._method, self._room, self._id_bytes_max = method, RERANKED_MAX, int(memory * IDS_SHARE)

    def unseen(self, parent: str, cursor: Cursor, limit: int) -> Unseen:
        if cursor.after and cursor.after.tier == REMOVED:
            return super().unseen(parent, cursor, limit)
        self._room -= self._snapshot.total(self._thread, parent)
        if self._room < 0:
            raise web.HTTPUnprocessableEntity(
                text=f"a request ranks at most {RERANKED_MAX:,} comments by a method that is not the worker's"
            )
        with _one_group_at_a_time:
            found = cursor.unseen(self._best(parent, cursor.after, limit + cursor.remembered))[:limit]
        if not self._placeholders or len(found) == limit:
            return Unseen(found)
        rest = super().unseen(parent, cursor._replace(after=_BELOW_THE_VISIBLE), limit - len(found))
        return Unseen(found + rest.comments, rest.stopped_at)

    def _best(self, parent: str, after: Comment | None, count: int) -> list[Comment]:
        """The last comment shown takes part with the tally that it had then, and marks where to go on."""
        group = self._columns(self._blocks(parent, instead=after))
        zeros = np.zeros_like(group.up)
        order = arrange(
            self._method, group.comment, Places(zeros, group.up, group.down, group.tier == PINNED, zeros)
        )
        start = int(np.argmin(order)) + 1 if after else 0
        return group.rows(order[start : start + count])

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

    def _columns(self, blocks: Iterator[list[Comment]]) -> Comments:
        ids, numbers = bytearray(), [np.zeros((6, 0), np.int64)]
        for block in filter(None, blocks):
            names, *columns = zip(*block, strict=True)
            encoded = [name.encode() for name in names]
            ids += b"".join(encoded)
            numbers.append(np.array([list(map(len, encoded)), *columns], np.int64))
            if len(ids) > self._id_bytes_max:
                raise web.HTTPUnprocessableEntity(
                    text=f"this group's ids take over {self._id_bytes_max >> 20} MiB: to rank them by a "
                    "method that is not the stored one, the server needs more --memory"
                )
        size, *rest = np.concatenate(numbers, axis=1)
        return Comments(Texts(np.frombuffer(ids, np.uint8), np.cumsum(size) - size, size), *rest)
