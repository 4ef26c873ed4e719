"""The threads of one partition: events go in, and each checkpoint takes out what changed."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.events.batch import Batch, Kind, Word
from betarank.events.ranking import RankedComment, Ranking, RankingRecord, ranking_record
from betarank.events.rejects import Drop, Reason, Reject
from betarank.order.groups import Groups, Moved
from betarank.order.methods import Method
from betarank.state import apply
from betarank.state.history import settle_history
from betarank.state.listing import Listing, list_comments
from betarank.state.pages import Record, Stored
from betarank.state.rows import Rows
from betarank.state.state import Head, State, other_method
from betarank.state.sweep import Sweep, free_comments, sweep_votes, unlist_comments
from betarank.state.unsent import Unsent

HEAD = b"head"

# Comments in the rankings that one checkpoint publishes again after a change of method: about 10 MB.
REPUBLISHED_COMMENTS_MAX = 100_000

# Bytes that a comment takes in a ranking, besides its id.
_RANKED_COMMENT_BYTES = 48
# Comments that become Python objects in one go, at most. The event loop waits for the GIL meanwhile.
_RANKED_AT_ONCE = 200_000

# Events that `make_room` provides for, and the rows from which growing a table takes too long for the loop.
_ROOM_EVENTS, _LARGE_ROWS = 2**16, 2**18

_DROPS = {
    apply.STALE_VERSION: Drop.STALE_VERSION,
    apply.VOTER_ERASED: Drop.VOTER_ERASED,
    apply.COMMENT_DELETED: Drop.COMMENT_DELETED,
    apply.THREAD_DELETED: Drop.THREAD_DELETED,
}


class Changes(NamedTuple):
    changelog: list[Record]
    rankings: list[RankingRecord]
    drops: Counter[str]
    """The votes that had no effect, for each `Drop`."""


class Threads:
    def __init__(self, stored: Stored, method: Method, top: int = 100, *, rerank: bool = False) -> None:
        """Open a compacted changelog, taking its pages out of `stored`."""
        head = Head.load(stored[HEAD]) if HEAD in stored else Head(method.name, method.prior, top)
        if (head.method, head.prior) != (method.name, method.prior):
            if not rerank:
                raise other_method(head.flags)
            head.reranked, head.republish_from = head.checkpoint + 1, 0
        if head.top != top:
            head.republish_from = 0
        head.method, head.prior, head.top = method.name, method.prior, top
        self.head, self.method, self.state, self.unsent = head, method, State.load(head, stored), Unsent()
        self._votes_sweep, self._comments_sweep = Sweep(running=True), Sweep(running=True)
        self._drops, self._room = Counter[str](), 0
        self.last_erasure = int(self.state.erased.times.max()) >> 2
        self._last_closing = int(self.state.closings.rows["time"].max())
        if len(listed := np.flatnonzero(self.state.comments.rows["status"] == Word.VISIBLE)):
            self._reinsert(listed)
            if self.order.crowded and not head.near_ties_limited:
                head.reranked, head.republish_from = head.checkpoint + 1, 0
        head.near_ties_limited = True

    @staticmethod
    def new(method: Method) -> "Threads":
        return Threads({}, method)

    @cached_property
    def order(self) -> Groups:
        return Groups(self.method, self.head.top)

    def apply(self, batch: Batch, times: Ints | None = None) -> list[Reject]:
        """Apply events in order. `times` are their event times, where they come from several partitions."""
        count = len(batch.kind)
        times = np.zeros(count, np.int64) if times is None else times
        id_bytes = sum(
            int(np.maximum(ids.size, 0).sum()) for ids in (batch.thread, batch.comment, batch.parent)
        )
        self.state, self._room = self.state.with_room(count, id_bytes), self._room - count
        outcomes, to_sweep = apply.apply_batch(self.state, batch, times, self.head.settled)
        if to_sweep:
            self._votes_sweep.request()
            self._comments_sweep.request()
            closes = (batch.kind == Kind.THREAD) & (batch.status == Word.CLOSED)
            self.last_erasure = int(times[batch.kind == Kind.ERASE].max(initial=self.last_erasure))
            self._last_closing = int(times[closes].max(initial=self._last_closing))
        if outcomes.min(initial=0) > apply.TOO_LATE:
            return []
        for outcome, drop in _DROPS.items():
            self._drops[drop] += int(np.count_nonzero((outcomes == outcome) & (batch.kind == Kind.VOTE)))
        too_late = np.flatnonzero(outcomes == apply.TOO_LATE).tolist()
        return [Reject(row, Reason.THREAD_CLOSED, "the thread is closed") for row in too_late]

    def settle(self, time: int) -> None:
        """No event up to this time is still on its way, so erasures and closings up to it can be swept."""
        if max(self.last_erasure, self._last_closing) > self.head.settled:
            self._votes_sweep.request()
        self.head.settled = time
        settle_history(self.state.history, self.state.votes, self.state.erased, time)

    @property
    def last_to_settle(self) -> int:
        """The time of the last erasure, closing or kept change. Until it is settled, they hold memory."""
        return max(self.last_erasure, self._last_closing, self.state.history.latest)

    @property
    def wants_room(self) -> bool:
        """Whether the next events could make a large table grow, which `make_room` can do beforehand."""
        return (
            self._room < _ROOM_EVENTS // 2
            and self.state.votes.rows + self.state.comment_ids.rows > _LARGE_ROWS
        )

    def make_room(self) -> None:
        self.state, self._room = self.state.with_room(0, 64 * _ROOM_EVENTS, _ROOM_EVENTS), _ROOM_EVENTS

    @property
    def untidy(self) -> bool:
        """Whether checkpoints have work to do even if no event comes."""
        return (
            self._votes_sweep.running or self._comments_sweep.running or self.head.republish_from is not None
        )

    @property
    def pending_bytes(self) -> int:
        """About the most that the next checkpoint would write."""
        state, ids = self.state, self.state.comment_ids
        ranked = min(int(np.count_nonzero(state.touched)) * self.head.top, ids.in_use)
        pages = sum(t.dirty_bytes for t in (state.threads, state.comments, state.votes, state.history.table))
        return pages + ranked * (_RANKED_COMMENT_BYTES + ids.text_bytes // max(ids.in_use, 1))

    def take_changes(self, *, tidy: float = 1) -> Changes:
        """Rank what changed and number the checkpoint. Also do this share of a step of the slow work."""
        state, head, doomed = self.state, self.head, np.zeros(0, np.int64)
        head.checkpoint += 1
        if tidy:
            sweep_votes(state, self._votes_sweep, head.settled, tidy)
            doomed = unlist_comments(state, self._comments_sweep, tidy)
        touched = np.flatnonzero(state.touched)
        state.touched[touched] = False
        moved = self._reinsert(touched)
        self._note_for_sql(touched, moved)
        stale = tidy and head.republish_from is not None
        groups = np.union1d(moved.changed, self._next_stale(tidy)) if stale else moved.changed
        rankings, step = list[RankingRecord](), max(_RANKED_AT_ONCE // head.top, 1)
        for start in range(0, len(groups), step):
            rankings += map(ranking_record, self.rankings(groups[start : start + step], head.top))
        self._free(doomed)
        pages = self.state.take_pages()
        self.state = self.state._replace(votes=self.state.votes.shrunk())
        head.votes, head.erased = state.votes.rows, state.erased.rows
        drops, self._drops = self._drops, Counter()
        return Changes([*pages, (HEAD, msgspec.json.encode(head))], rankings, drops)

    def take_rows(self, rewrite_since: int | None = None) -> Rows:
        """What SQL lacks. Call it only between a committed checkpoint and the next event."""
        if rewrite_since is not None:
            self.unsent.rewrite_since(self.state, -1 if rewrite_since < self.head.reranked else rewrite_since)
        return self.unsent.take(self.state, self.order)

    def rankings(self, groups: Ints, top: int) -> list[Ranking]:
        """A group with nothing to show has a total of 0."""
        state, threads = self.state, self.state.threads_of(groups)
        rows, counts = self.order.best(groups, top)
        up, down = state.tallies(rows)
        best = list(
            map(RankedComment, state.comment_ids.texts.take(rows).strings(), up.tolist(), down.tolist())
        )
        totals = self.order.sizes(groups) * (state.threads.rows["status"][threads] != Word.DELETED)
        method, version, ends = self.method.name, self.head.checkpoint, np.cumsum(counts).tolist()
        names = state.thread_ids.texts.take(threads).strings(), state.parents_of(groups).strings()
        return [
            Ranking(thread, parent or None, method, version, total, best[start:end])
            for thread, parent, total, start, end in zip(
                *names, totals.tolist(), [0, *ends], ends, strict=False
            )
        ]

    def listing(self) -> Listing:
        """Every visible comment, without ranking any. It finishes pending erasures first."""
        while self._votes_sweep.running:
            sweep_votes(self.state, self._votes_sweep, self.head.settled)
        return list_comments(self.state, Word.VISIBLE)

    def _reinsert(self, rows: Ints) -> Moved:
        state, comments = self.state, self.state.comments.rows
        group = np.where(comments["status"][rows] == Word.VISIBLE, comments["group"][rows], -1).astype(
            np.int64
        )
        pinned = comments["pinned"][rows] == 1
        return self.order.update(state.comment_ids.texts, rows, group, *state.tallies(rows), pinned)

    def _note_for_sql(self, touched: Ints, moved: Moved) -> None:
        threads = self.state.threads
        pages = np.flatnonzero(threads.dirty)
        rows = ((pages << threads.shift)[:, None] + np.arange(1 << threads.shift)).ravel()
        deleted = rows[threads.rows["changed"][rows] < 0]
        changed = np.concatenate([deleted, self.state.comment_ids.scope[touched]])
        threads.rows["changed"][changed] = self.head.checkpoint
        threads.dirty[changed >> threads.shift] = True
        self.unsent.cleared.add(deleted)
        self.unsent.comments.add(touched)
        self.unsent.comments.add(moved.rows)
        self.unsent.groups.add(moved.resized)

    def _next_stale(self, share: float) -> Ints:
        """The next groups to publish again."""
        start, end = (
            self.head.republish_from or 0,
            2 * max(self.state.thread_ids.rows, self.state.comment_ids.rows),
        )
        groups = np.arange(start, min(start + 10 * REPUBLISHED_COMMENTS_MAX, end))
        sizes = np.minimum(self.order.sizes(groups), self.head.top)
        count = max(1, int(np.searchsorted(np.cumsum(sizes), share * REPUBLISHED_COMMENTS_MAX, side="right")))
        self.head.republish_from = start + count if start + count < end else None
        return groups[:count][sizes[:count] > 0]

    def _free(self, doomed: Ints) -> None:
        """Free the comments of deleted threads that nothing points at; the others wait for a later pass."""
        if not len(doomed):
            return
        rows = doomed[(self.state.voted["rows"][doomed] == 0) & (self.order.sizes(2 * doomed + 1) == 0)]
        self.state = free_comments(self.state, rows)
        self.unsent.comments.discard(rows)
        self.unsent.groups.discard(2 * rows + 1)
        if len(rows) < len(doomed):
            self._comments_sweep.request()
