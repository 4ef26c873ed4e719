"""Building the pages of the read API, with their nested replies, from one snapshot of SQL."""

from collections import defaultdict

import numpy as np
from aiohttp import web
from msgspec import convert
from msgspec.structs import asdict

from betarank.beta.chance import chances
from betarank.beta.interval import credible_interval
from betarank.beta.median import median_odds
from betarank.order.created import UNDATED
from betarank.order.methods import SORT_MENU, Method
from betarank.state.sql_rows import PINNED, REMOVED
from betarank.store.queries import Comment, GroupId, Snapshot, Source
from betarank.web.budget import SCANNED_MAX, Budget
from betarank.web.cursor import Cursor
from betarank.web.paging import order_of
from betarank.web.placeholders import Placeholders
from betarank.web.shapes import Entry, Page, Pages, RankingQuery, RankingsQuery, Replies

# Top-level comments in one answer of `/rankings`: enough for 100 threads at the default limit.
TOP_LEVELS_MAX = 10_000

_INTERVAL_MASS = 0.9


def ranking(snapshot: Snapshot, query: RankingQuery, budget: Budget) -> Page:
    return _PageBuilder(snapshot, query, source_of(snapshot, query.thread, query.parent), budget).page()


def rankings(snapshot: Snapshot, query: RankingsQuery, budget: Budget) -> Pages:
    options = asdict(query) | {"limit": min(query.limit, TOP_LEVELS_MAX // len(query.thread))}
    queries = [convert(options | {"thread": thread}, RankingQuery) for thread in query.thread]
    read_ahead(snapshot, queries)

    def page(alone: RankingQuery) -> Page:
        if source := snapshot.source(alone.thread):
            return _PageBuilder(snapshot, alone, source, budget).page()
        method = query.method or min(snapshot.methods() or [Method().name])
        return Page(alone.thread, None, method, version=0, closed=False, total=0, comments=[], next=None)

    return Pages(list(map(page, queries)))


def read_ahead(snapshot: Snapshot, queries: list[RankingQuery]) -> None:
    """Read the first comments of many first pages together, as each page would take two statements.

    It only saves time: a page reads for itself whatever it does not find in the snapshot.
    """
    if len(queries) < 2:
        return
    snapshot.read_sources((query.thread, query.parent) for query in queries)
    limit = max(query.limit for query in queries) + 1  # A page reads one comment more, to see if more follow.
    stored: dict[bool, list[GroupId]] = defaultdict(list)
    by_menu: dict[str, list[GroupId]] = defaultdict(list)
    scanned = 0
    for query in queries:
        if not (source := snapshot.source(query.thread, query.parent)):
            continue
        if query.method in (None, source.method):
            stored[query.depth is not None].append((query.thread, query.parent))
        elif query.method in SORT_MENU and (scanned := scanned + source.total) <= SCANNED_MAX:
            by_menu[query.method].append((query.thread, query.parent))
    for with_removed, groups in stored.items():
        snapshot.read_best(groups, limit, with_removed=with_removed)
    for method, groups in by_menu.items():
        snapshot.read_first_by(method, groups, limit)


def source_of(snapshot: Snapshot, thread: str, parent: str = "") -> Source:
    if not (source := snapshot.source(thread, parent)):
        raise web.HTTPNotFound(text=f"no comment is stored for the thread {thread!r}")
    return source


def entry_of(comment: Comment) -> Entry:
    if comment.tier == REMOVED:
        return Entry(comment.comment, removed=True)
    created = None if comment.created == UNDATED else comment.created
    return Entry(comment.comment, comment.up, comment.down, created, comment.tier == PINNED)


class _PageBuilder:
    def __init__(self, snapshot: Snapshot, query: RankingQuery, source: Source, budget: Budget) -> None:
        self._snapshot, self._query, self._source, self._budget = snapshot, query, source, budget
        self._name = query.method or source.method
        self._cursor = (
            Cursor.decode(query.cursor, self._listing(query.parent)) if query.cursor else Cursor.new()
        )
        # With no seed, `thompson` draws by the cursor's salt, which stays the same from page to page.
        seed = int.from_bytes(self._cursor.salt) if query.seed is None else query.seed
        self._placeholders = Placeholders(snapshot, query.thread, budget)
        self._order = order_of(snapshot, query.thread, source, self._name, seed, budget)

    def page(self) -> Page:
        query, source = self._query, self._source
        entries, rest = self._group(query.parent, source.total, self._cursor, query.limit)
        if query.depth is not None:
            self._nest(entries, query.depth)
        parent = query.parent or None
        return Page(
            query.thread, parent, self._name, source.version, source.closed, source.total, entries, rest
        )

    def _nest(self, entries: list[Entry], depth: int) -> None:
        """Add replies level by level. No group is listed twice, even if the parents form a loop."""
        start, listed = Cursor(self._cursor.salt), {self._query.parent}
        for level in range(depth + 1):
            totals = self._placeholders.reply_totals([entry.comment for entry in entries])
            if level < depth and self._name == self._source.method:
                self._read_replies_ahead(list(totals))
            below = []
            for entry in entries:
                parent, room = entry.comment, min(self._query.replies, self._budget.entries_left)
                if parent not in totals:
                    entry.replies = Replies(0, [], None)
                elif level == depth or not room or parent in listed:
                    entry.replies = Replies(totals[parent], [], start.encode(self._listing(parent)))
                else:
                    replies, rest = self._group(parent, totals[parent], start, room)
                    entry.replies = Replies(totals[parent], replies, rest)
                    listed.add(parent)
                    below += replies
            if not (entries := below):
                break

    def _read_replies_ahead(self, parents: list[str]) -> None:
        """Read in one statement the first replies to as many of these as are sure to find room."""
        count, rows_left = self._query.replies, min(self._budget.entries_left, self._budget.removed_left)
        fitting = parents[: min(rows_left // (count + 1), self._budget.groups_left)]
        groups = [(self._query.thread, parent) for parent in fitting]
        self._snapshot.read_best(groups, count + 1, with_removed=True)

    def _group(self, parent: str, total: int, cursor: Cursor, limit: int) -> tuple[list[Entry], str | None]:
        """A page, and the cursor after it if there is more."""
        placeholders = None if self._query.depth is None else self._placeholders
        found, stopped_at = self._order.unseen(parent, total, cursor, limit + 1, placeholders)
        entries = list(map(entry_of, found[:limit]))
        self._budget.list_group(len(entries))
        if self._query.explain:
            _explain(entries, [comment for comment in found if comment.tier != REMOVED], self._source.prior)
        if not found[limit:] and not stopped_at:
            return entries, None
        return entries, cursor.past(found[:limit], stopped_at).encode(self._listing(parent))

    def _listing(self, parent: str) -> tuple[object, ...]:
        """What a cursor is valid for."""
        return self._query.thread, parent, self._name, self._query.seed


def _explain(entries: list[Entry], visible: list[Comment], prior: tuple[int, int]) -> None:
    """Fill in the statistics. `visible` has the entries' comments, then the next comment if there is one."""
    up = np.array([comment.up for comment in visible], np.int64)
    down = np.array([comment.down for comment in visible], np.int64)
    low, high = credible_interval(up, down, prior, _INTERVAL_MASS)
    beats = chances(up[:-1], down[:-1], up[1:], down[1:], prior)
    for entry, comment, least, most in zip(entries, visible, low.tolist(), high.tolist(), strict=False):
        odds = median_odds(comment.up + prior[0] - 1, comment.down + prior[1] - 1)
        entry.median, entry.interval = odds / (1 + odds), (least, most)
    for entry, beats_next in zip(entries, beats.tolist(), strict=False):
        entry.chance = beats_next
