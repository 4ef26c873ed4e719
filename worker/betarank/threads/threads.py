"""The threads of one partition: events go in, and each checkpoint takes out what changed."""

from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.errors import Failure
from betarank.events.batch import Batch, Word
from betarank.events.ranking import RankedComment, Ranking, RankingRecord, ranking_record
from betarank.events.rejects import Reason, Reject
from betarank.order.groups import Groups, Moved
from betarank.order.methods import Method
from betarank.threads.apply import apply_batch
from betarank.threads.listing import Listing, list_comments
from betarank.threads.pages import Record, Stored
from betarank.threads.rows import Rows
from betarank.threads.state import Head, State
from betarank.threads.sweep import Sweep, free_comments, sweep_votes, unlist_comments
from betarank.threads.unsent import Unsent

HEAD = b"head"

# Comments in the rankings that one checkpoint publishes again after a change of method: about 10 MB.
REPUBLISHED_COMMENTS_MAX = 100_000

# Bytes that a comment takes in a ranking, besides its id.
_RANKED_COMMENT_BYTES = 48


class Changes(NamedTuple):
    changelog: list[Record]
    rankings: list[RankingRecord]


class Threads:
    def __init__(self, stored: Stored, method: Method, top: int = 100, *, rerank: bool = False) -> None:
        """Open a compacted changelog, taking its pages out of `stored`."""
        head = Head.load(stored[HEAD]) if HEAD in stored else Head(method.name, method.prior, top)
        if (head.method, head.prior) != (method.name, method.prior):
            if not rerank:
                raise Failure(
                    f"the stored rankings use --method {head.method} --prior {head.prior[0]},{head.prior[1]}"
                    ": start with those, or add --rerank to rank every stored thread anew"
                )
            head.reranked, head.republish_from = head.checkpoint + 1, 0
        if head.top != top:
            head.republish_from = 0
        head.method, head.prior, head.top = method.name, method.prior, top
        self.head, self.method, self.state, self.unsent = head, method, State.load(head, stored), Unsent()
        self._votes_sweep, self._comments_sweep = Sweep(running=True), Sweep(running=True)
        if len(listed := np.flatnonzero(self.state.comments.rows["status"] == Word.VISIBLE)):
            self._reinsert(listed)

    @staticmethod
    def new(method: Method) -> "Threads":
        return Threads({}, method)

    @cached_property
    def order(self) -> Groups:
        return Groups(self.method, self.head.top)

    def apply(self, batch: Batch) -> list[Reject]:
        self.state = self.state.with_room(batch)
        too_late, to_sweep = apply_batch(self.state, batch)
        if to_sweep:
            self._votes_sweep.request()
            self._comments_sweep.request()
        return [Reject(row, Reason.THREAD_CLOSED, "the thread is closed") for row in too_late.tolist()]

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
        pages = sum(t.dirty_bytes for t in (state.threads, state.comments, state.votes.table))
        return pages + ranked * (_RANKED_COMMENT_BYTES + ids.text_bytes // max(ids.in_use, 1))

    def take_changes(self, *, tidy: bool = True) -> Changes:
        """Rank what changed and number the checkpoint. With `tidy`, also do one step of the slow work."""
        state, head, doomed = self.state, self.head, np.zeros(0, np.int64)
        head.checkpoint += 1
        if tidy:
            sweep_votes(state, self._votes_sweep)
            doomed = unlist_comments(state, self._comments_sweep)
        touched = np.flatnonzero(state.touched)
        state.touched[touched] = False
        moved = self._reinsert(touched)
        self._note_for_sql(touched, moved)
        stale = tidy and head.republish_from is not None
        groups = np.union1d(moved.changed, self._next_stale()) if stale else moved.changed
        rankings = list(map(ranking_record, self.rankings(groups, head.top)))
        self._free(doomed)
        pages = self.state.take_pages()
        self.state = self.state._replace(votes=self.state.votes.shrunk())
        head.votes, head.erased = state.votes.rows, state.erased.rows
        return Changes([*pages, (HEAD, msgspec.json.encode(head))], rankings)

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
            sweep_votes(self.state, self._votes_sweep)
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

    def _next_stale(self) -> Ints:
        """The next groups to publish again."""
        start, end = (
            self.head.republish_from or 0,
            2 * max(self.state.thread_ids.rows, self.state.comment_ids.rows),
        )
        groups = np.arange(start, min(start + 10 * REPUBLISHED_COMMENTS_MAX, end))
        sizes = np.minimum(self.order.sizes(groups), self.head.top)
        count = int(np.searchsorted(np.cumsum(sizes), REPUBLISHED_COMMENTS_MAX, side="right"))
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
