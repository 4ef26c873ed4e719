"""The next comments of one group for one reader."""

import numpy as np
from aiohttp import web

from betarank.order.methods import Method
from betarank.store.queries import Comment, Snapshot
from betarank.threads.rows import LISTED, PINNED, REMOVED
from betarank.web.cursor import Cursor

# Comments that one request may rank by another method than the worker's, which means reading them all.
RERANKED_MAX = 200_000

_BELOW_THE_VISIBLE = Comment("", 0, 0, LISTED, sort_key=-(2**63), weight=0)


class StoredOrder:
    """The worker's own order, from the index: a page costs the same in a group of any size."""

    def __init__(self, snapshot: Snapshot, thread: str, placeholders: bool) -> None:
        self._snapshot, self._thread, self._placeholders = snapshot, thread, placeholders

    def unseen(self, parent: str, cursor: Cursor, limit: int) -> list[Comment]:
        enough = limit + cursor.remembered
        best = self._snapshot.best(
            self._thread, parent, enough, placeholders=self._placeholders, after=cursor.after
        )
        return cursor.unseen(best)[:limit]


class OtherOrder(StoredOrder):
    """Another method's order, worked out for each request. Placeholders keep their stored order."""

    def __init__(self, snapshot: Snapshot, thread: str, placeholders: bool, method: Method) -> None:
        super().__init__(snapshot, thread, placeholders)
        self._method, self._room = method, RERANKED_MAX

    def unseen(self, parent: str, cursor: Cursor, limit: int) -> list[Comment]:
        from betarank.order.arrange import arrange  # The worker starts without it.

        if cursor.after and cursor.after.tier == REMOVED:
            return super().unseen(parent, cursor, limit)
        self._room -= self._snapshot.total(self._thread, parent)
        if self._room < 0:
            raise web.HTTPUnprocessableEntity(
                text=f"a request ranks at most {RERANKED_MAX:,} comments by a method that is not the worker's"
            )
        # The last comment shown takes part with the tally that it had then, and marks where to go on.
        group = self._snapshot.group(self._thread, parent, RERANKED_MAX, instead=cursor.after)
        order = arrange(
            self._method, group.comment, np.zeros_like(group.up), group.up, group.down, group.tier == PINNED
        )
        start = int(np.argmin(order)) + 1 if cursor.after else 0
        found = cursor.unseen(group.rows(order[start : start + limit + cursor.remembered]))[:limit]
        if self._placeholders and len(found) < limit:
            found += super().unseen(parent, cursor._replace(after=_BELOW_THE_VISIBLE), limit - len(found))
        return found
