"""The read API's answers, each from one snapshot of SQL. They run in a pool, off the event loop."""

import numpy as np
from aiohttp import web

from betarank.beta.chance import chances
from betarank.beta.interval import credible_interval
from betarank.beta.median import median_odds
from betarank.order.methods import Method
from betarank.state.rows import PINNED, REMOVED
from betarank.store.queries import Comment, Snapshot
from betarank.web.cursor import Cursor
from betarank.web.paging import OtherOrder, StoredOrder
from betarank.web.placeholders import Placeholders
from betarank.web.shapes import Entry, Page, RankingQuery, Replies, Thread, Threads, ThreadsQuery

# Comments and groups in one response; each group takes a query or two. Levels are filled from the top,
# and a group that finds no room keeps its total and its cursor.
ENTRIES_MAX = 2000
GROUPS_MAX = 200

_INTERVAL_MASS = 0.9


def threads(snapshot: Snapshot, query: ThreadsQuery) -> Threads:
    return Threads([Thread(*found) for found in snapshot.threads(query.start, query.limit).items()])


def ranking(snapshot: Snapshot, query: RankingQuery, memory: int) -> Page:
    """`memory` is the setting."""
    return _Answer(snapshot, query, memory).page()


class _Answer:
    def __init__(self, snapshot: Snapshot, query: RankingQuery, memory: int) -> None:
        source = snapshot.source(query.thread)
        if source is None:
            raise web.HTTPNotFound(text=f"no comment is stored for the thread {query.thread!r}")
        self._snapshot, self._query, self._source = snapshot, query, source
        self._name = query.method or source.method
        self._cursor = (
            Cursor.decode(query.cursor, self._listing(query.parent)) if query.cursor else Cursor.new()
        )
        # The salt is in every cursor of this reader, so a draw with no seed lasts while they page.
        seed = int.from_bytes(self._cursor.salt) if query.seed is None else query.seed
        self._placeholders = Placeholders(snapshot, query.thread)
        where = snapshot, query.thread, None if query.depth is None else self._placeholders
        self._order = (
            StoredOrder(*where)
            if self._name == source.method
            else OtherOrder(*where, Method(self._name, source.prior, seed=seed), memory)
        )

    def page(self) -> Page:
        query = self._query
        entries, rest = self._group(query.parent, self._cursor, query.limit)
        if query.depth is not None:
            self._nest(entries, query.depth)
        total = self._snapshot.total(query.thread, query.parent)
        return Page(
            query.thread, query.parent or None, self._name, self._source.version, total, entries, rest
        )

    def _nest(self, entries: list[Entry], depth: int) -> None:
        start = Cursor(self._cursor.salt)
        room, listed = ENTRIES_MAX - len(entries), {self._query.parent}  # `listed` ends a loop of parents.
        for level in range(depth + 1):
            totals = self._placeholders.reply_totals([entry.comment for entry in entries])
            below = []
            for entry in entries:
                parent = entry.comment
                if parent not in totals:
                    entry.replies = Replies(0, [], None)
                elif level == depth or not room or len(listed) == GROUPS_MAX or parent in listed:
                    entry.replies = Replies(totals[parent], [], start.encode(self._listing(parent)))
                else:
                    replies, rest = self._group(parent, start, min(self._query.replies, room))
                    entry.replies = Replies(totals[parent], replies, rest)
                    listed.add(parent)
                    room -= len(replies)
                    below += replies
            if not (entries := below):
                break

    def _group(self, parent: str, cursor: Cursor, limit: int) -> tuple[list[Entry], str | None]:
        """A page, and the cursor after it if there is more."""
        found, stopped_at = self._order.unseen(parent, cursor, limit + 1)
        entries = list(map(_entry, found[:limit]))
        if self._query.explain:
            _explain(entries, [comment for comment in found if comment.tier != REMOVED], self._source.prior)
        if not found[limit:] and not stopped_at:
            return entries, None
        return entries, cursor.past(found[:limit], stopped_at).encode(self._listing(parent))

    def _listing(self, parent: str) -> tuple[object, ...]:
        return self._query.thread, parent, self._name, self._query.seed


def _entry(comment: Comment) -> Entry:
    if comment.tier == REMOVED:
        return Entry(comment.comment, removed=True)
    return Entry(comment.comment, comment.up, comment.down, pinned=comment.tier == PINNED)


def _explain(entries: list[Entry], visible: list[Comment], prior: tuple[int, int]) -> None:
    """`visible` are the entries' own comments, and the one after them if there is one."""
    up = np.array([comment.up for comment in visible], np.int64)
    down = np.array([comment.down for comment in visible], np.int64)
    low, high = credible_interval(up, down, prior, _INTERVAL_MASS)
    beats = chances(up[:-1], down[:-1], up[1:], down[1:], prior)
    for entry, comment, least, most in zip(entries, visible, low.tolist(), high.tolist(), strict=False):
        odds = median_odds(comment.up + prior[0] - 1, comment.down + prior[1] - 1)
        entry.median, entry.interval = odds / (1 + odds), (least, most)
    for entry, beats_next in zip(entries, beats.tolist(), strict=False):
        entry.chance = beats_next
