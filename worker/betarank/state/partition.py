"""One partition's state: events go in, and each checkpoint takes out what changed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.ids import guess_ids
from betarank.columns.texts import Texts
from betarank.events.batch import TOP_LEVEL, Batch, Kind, Word
from betarank.events.ranking_json import RankingRecord
from betarank.events.rejects import Drop, Reason, Reject
from betarank.order.methods import Method
from betarank.state import apply, walks
from betarank.state.cache import Cache, Limit
from betarank.state.changelog import Changelog, MemoryStore, Record, Store, read_head
from betarank.state.chores import Chores
from betarank.state.entries import ENTRY, Casts
from betarank.state.entry_order import THREAD_BITS
from betarank.state.flush import count_casts, dirty_manifests, flush
from betarank.state.head import Head, other_method
from betarank.state.listing import Listing, list_comments
from betarank.state.migration import Converter, delete_old_records
from betarank.state.rankings import RANKED_COMMENT_BYTES, publish
from betarank.state.roster_walk import RosterWalk
from betarank.state.runs import RUN_ENTRIES_MAX, Merging
from betarank.state.unsent import Unsent

# The most bytes of a checkpoint. A much larger one could time out on every try. Wherever a function takes a
# `share`, that is the fraction of this size, and of a full step of work, that the checkpoint may use.
CHECKPOINT_BYTES_MAX = 2**25
# Events applied between two looks at the limits.
_EVENTS_AT_ONCE = 2**14
# The bytes that a changed thread and a changed comment usually add to a checkpoint, and to its memory.
_THREAD_BYTES, _COMMENT_BYTES = 600, 40
_NO_GROUPS = np.zeros(0, np.int64)

_DROPS = {
    apply.VOTER_ERASED: Drop.VOTER_ERASED,
    apply.COMMENT_DELETED: Drop.COMMENT_DELETED,
    apply.THREAD_DELETED: Drop.THREAD_DELETED,
}


class Changes(NamedTuple):
    """What one checkpoint has to commit."""

    changelog: list[Record]
    rankings: list[RankingRecord]
    drops: Counter[str]
    """How many votes had no effect, for each `Drop`."""
    wants_more: bool
    """Whether a merge was put off because the checkpoint was too small for it."""


class PartitionState:
    """The threads of one partition.

    Its owner calls `apply` any number of times, and then `take_changes`. It must commit those changes and
    write them to the store before it calls anything more.
    """

    def __init__(
        self,
        store: Store,
        method: Method | None,
        top: int = 100,
        limit: Limit | None = None,
        *,
        rerank: bool = False,
        secret: tuple[int, int] | None = None,
    ) -> None:
        """Open the state that the store holds. This reads only the head and the roster.

        With no method, nothing is ranked. `rerank` allows a method other than the stored one. `secret` is the
        key for hashing voters in a new state, in place of a random one.
        """
        self.head = _open_head(store, method or Method(), top, rerank)
        self.head.secret = secret or self.head.secret
        self.method, self.changelog = method, Changelog(store, self.head)
        self.cache = Cache(self.changelog, method, limit or Limit())
        self.unsent, self._chores = Unsent(self.cache), Chores(self.cache)
        self.roster_walk, self._casts = RosterWalk(self.cache), Casts.empty()
        self._converter: Converter | None = None
        self._merging = Merging(0)
        self._rankings, self._ranking_bytes = list[RankingRecord](), 0
        self._drops, self._republish_skip = Counter[str](), 0

    @staticmethod
    def unranked() -> "PartitionState":
        """A state that stays in memory, for `listing`."""
        return PartitionState(MemoryStore(), None)

    def find(self, batch: Batch) -> Ints | None:
        """The rows of the events' threads if `apply` will be quick, and otherwise None.

        Quick means a few milliseconds at most, so that the owner can call it on its event loop.
        """
        cache, ids, count = self.cache, _thread_ids(batch), len(batch.kind)
        if self._must_flush or cache.hot.must_grow_much(2 * count) or count > _EVENTS_AT_ONCE:
            return None
        threads = cache.admit(ids, if_quick=True)
        return threads if len(threads) == count else None

    def apply(self, batch: Batch, times: Ints | None = None, threads: Ints | None = None) -> list[Reject]:
        """Apply events in order, and return the rejects of votes on closed threads.

        `times` are their event times, and `threads` is what `find` gave, if it was called. Events from a file
        have no times: they follow all earlier events, and are settled at once.
        """
        count = len(batch.kind)
        if times is None:
            rejects = self.apply(batch, self.head.settled + 1 + np.arange(count), threads)
            self.settle(self.head.settled + count)
            return rejects
        if threads is not None:
            return self._apply(batch, times, threads, 0)
        ids, start, rejects = _thread_ids(batch), 0, []
        while start < count:
            threads = self._hold(ids.take(slice(start, start + _EVENTS_AT_ONCE)))
            some = slice(start, start + len(threads))
            rejects += self._apply(batch.take(some), times[some], threads, start)
            start = some.stop
        return rejects

    def settle(self, time: int) -> None:
        """Note that no event up to this time can still arrive, so erasures, bans and closings can act."""
        self.head.settled = time

    @property
    def untidy(self) -> bool:
        """Whether there is background work, which needs checkpoints even if no event comes."""
        head = self.head
        walking = self.roster_walk.is_due or head.republish_from is not None
        return bool(head.migration or walking or self._chores.are_due(self.roster_walk.horizon))

    @property
    def dirty_threads(self) -> int:
        return int(self.cache.hot.pending["threads"][0])

    @property
    def pending_bytes(self) -> int:
        """About the most that the next checkpoint would write, not counting merges and background work."""
        hot = self.cache.hot
        threads, comments, ranked, _ = hot.pending[0].tolist()
        id_bytes = hot.comment_ids.text_bytes // max(hot.comment_ids.rows, 1)
        records = threads * _THREAD_BYTES + comments * (_COMMENT_BYTES + id_bytes)
        ready = self.changelog.staged_bytes + self._ranking_bytes
        votes, rankings = self._casts.size * ENTRY.itemsize, ranked * (RANKED_COMMENT_BYTES + id_bytes)
        return int(ready + records + votes + rankings)

    def take_changes(self, share: float = 1, *, tidy: bool = True, any_size: bool = True) -> Changes:
        """End a checkpoint: return the records and rankings for all that has changed since the last.

        Merges of runs may add this `share` of `CHECKPOINT_BYTES_MAX`, and so may the background work, which
        takes a step only with `tidy`. With `any_size`, one merge of comments may exceed its share.
        """
        self._merging = Merging(share * CHECKPOINT_BYTES_MAX / 2, any_size=any_size)
        # 1. Flush the events. This is first because background work reads the staged records and may drop the
        #    cache, so nothing may be left in memory alone.
        self._flush(always=True)
        # 2. Take a step of the background work. Each kind flushes what it changes.
        if self.head.migration:
            self._migrate(share)
        elif tidy:
            self._tidy(share)
        # 3. Stage the roster, which both the events and step 2 may have changed.
        if np.count_nonzero(self.roster_walk.roster.dirty):
            self.roster_walk.roster.store(self.changelog)
        # 4. Let the new chores fall due. Step 2 could not have found them, as it lists chores from the store.
        self._chores.committed()
        # 5. Drop the cache if it is full. Nothing is dirty now, and the rankings have been read from it.
        self.shrink()
        # 6. Write the head, last because it has the counts and checksums of all the above.
        if self._drops:
            self.head.drops = dict(self._drops + Counter(self.head.drops))
        changes = Changes(self.changelog.take_staged(), self._rankings, self._drops, self._merging.deferred)
        self._rankings, self._ranking_bytes, self._drops = [], 0, Counter()
        return changes

    def shrink(self) -> None:
        """Drop the cache if its limit says so, or if much of it is deleted. Nothing may be dirty."""
        if self.cache.is_full or 4 * self._chores.freed_comments > self.cache.hot.comment_ids.rows:
            self.cache.drop()
            self._chores.freed_comments = 0

    def listing(self) -> Listing:
        """Every visible comment of an `unranked` state. The state can't be used afterwards."""
        while self.roster_walk.unfinished:
            self._checkpoint_in_memory(tidy=True)
        if self._casts.size:  # These votes need counting, but not storing.
            threads, _ = self.cache.hot.take_dirty()
            count_casts(self.cache, dirty_manifests(self.cache, threads), threads, self._casts)
        return list_comments(self.cache.hot)

    def _hold(self, ids: Texts) -> Ints:
        """The rows of as many of the first threads as fit, and of at least one. It flushes to make room."""
        if self._must_flush:
            if self.method:
                self._flush_early()
            else:
                self._checkpoint_in_memory(tidy=False)
        if len(threads := self.cache.admit(ids)):
            return threads
        self._flush_early()
        self.cache.drop()
        return self.cache.admit(ids)

    def _flush_early(self) -> None:
        """Flush before the checkpoint is due. The rankings wait for it, so they count in `pending_bytes`."""
        first = len(self._rankings)
        self._flush()
        self._ranking_bytes += sum(len(value or key) for key, value, _ in self._rankings[first:])

    @property
    def _must_flush(self) -> bool:
        """Whether more events could make the votes too many for one run, or the threads for one sort."""
        is_long = self._casts.size + _EVENTS_AT_ONCE > RUN_ENTRIES_MAX
        return is_long or self.dirty_threads + _EVENTS_AT_ONCE > 2**THREAD_BITS

    def _apply(self, batch: Batch, times: Ints, threads: Ints, first: int) -> list[Reject]:
        """Apply events whose threads are in memory. `first` is the first one's index, for the rejects."""
        count, kinds = len(threads), np.bincount(batch.kind, minlength=len(Kind)).tolist()
        # An upper bound on the bytes of new ids. An id that is not given has a negative size, down to
        # `TOP_LEVEL`, which the last term makes up for. Each event can add two comments: its own and its
        # parent.
        id_bytes = int(batch.comment.size.sum() + batch.parent.size.sum()) - 2 * TOP_LEVEL * count
        hot = self.cache.hot = self.cache.hot.with_comments(2 * count, id_bytes)
        self._casts, rows = self._casts.with_room(count), np.array([threads, threads])
        if about_voters := kinds[Kind.ERASE] + kinds[Kind.VOTER]:
            self.roster_walk.roster = self.roster_walk.roster.with_room(about_voters * len(hot.keys))
        # Looking all comments up beforehand is faster, because the CPU's cache misses then overlap.
        guess_ids(hot.comment_ids, threads, batch.comment, rows[1])
        settled, horizon = self.head.settled, self.roster_walk.horizon
        apply.apply_batch(hot, self.roster_walk.roster, self._casts, batch, times, settled, horizon, rows)
        if about_voters:
            self.roster_walk.recount()
        if kinds[Kind.THREAD]:
            closes = (batch.kind == Kind.THREAD) & (batch.status == Word.CLOSED)
            self.head.last_to_settle = int(times[closes].max(initial=self.head.last_to_settle))
        outcomes = rows[1]
        if outcomes.min(initial=0) > apply.TOO_LATE:
            return []
        for outcome, drop in _DROPS.items():
            self._drops[drop] += int(np.count_nonzero((outcomes == outcome) & (batch.kind == Kind.VOTE)))
        too_late = (first + np.flatnonzero(outcomes == apply.TOO_LATE)).tolist()
        return [Reject(row, Reason.THREAD_CLOSED, "the thread is closed") for row in too_late]

    def _flush(self, republish: Ints = _NO_GROUPS, *, always: bool = False) -> None:
        """Stage what has changed, and make its rankings and those of the groups to `republish`.

        That takes the next checkpoint number, so one commit may hold several. With `always`, the number moves
        on even if nothing has changed.
        """
        is_dirty, groups = self.dirty_threads > 0, republish
        self.head.checkpoint += always or is_dirty or len(republish) > 0
        if is_dirty:
            flushed = flush(self.cache, self._casts, self.roster_walk.horizon, self._merging)
            self._casts = self._casts.emptied()
            self._chores.add(flushed.threads, flushed.to_relist)
            if self.head.migration or not self.method:
                return
            if flushed.stale_votes:
                self._drops[Drop.STALE_VERSION] += flushed.stale_votes
            self.unsent.add(flushed.ids)
            groups = np.union1d(flushed.groups, republish) if len(republish) else flushed.groups
        if len(groups) and self.method:
            self._rankings += publish(self.cache, groups)

    def _tidy(self, share: float) -> None:
        """Take a step of each kind of background work. Each needs a clean cache, and may drop it."""
        head = self.head
        if self.roster_walk.is_due:
            self.roster_walk.step(share)
            self._flush()
        if self.method and self._chores.are_due(self.roster_walk.horizon):
            self._flush(self._chores.step(self.roster_walk.roster, self.roster_walk.horizon, share))
        if head.republish_from is not None:
            groups, self._republish_skip = walks.republish_step(self.cache, self._republish_skip, share)
            self._flush(groups)

    def _migrate(self, share: float) -> None:
        """Take a step from format 1: convert its rows, then apply its erasures, then delete its records."""
        head, progress = self.head, self.head.migration
        assert progress
        if progress.converted is None:
            self._converter = None
            # Format 1's erasures have no time, only their order in this roster. A resize would lose that, so
            # their walk is part of the migration.
            if self.roster_walk.is_due:
                self.roster_walk.step(share)
                self._flush()
            elif not delete_old_records(self.changelog, share):
                # Format 1 doesn't say which rows SQL lacks, so SQL is rebuilt.
                head.migration, head.reranked = None, head.checkpoint
            return
        self._converter = self._converter or Converter(self.cache, progress)
        if not progress.converted:
            self.roster_walk.roster = self._converter.roster()
            self.roster_walk.recount()
        self._casts = self._converter.step(share)
        self._flush()
        if self.cache.order.crowded:  # Release 0.1.0 had no limit on near ties, so its order may differ.
            head.republish_from = ""
        # The next step needs none of these threads but perhaps the last.
        if self.cache.hot.thread_ids.rows > 1:
            self.cache.drop()

    def _checkpoint_in_memory(self, *, tidy: bool) -> None:
        store = self.changelog.store
        assert isinstance(store, MemoryStore)
        store.write(self.take_changes(tidy=tidy).changelog)


def _open_head(store: Store, method: Method, top: int, rerank: bool) -> Head:
    """The stored head or a new one. A change of method, prior or `top` starts a walk to publish again."""
    head = read_head(store) or Head(method.name, method.prior, top)
    if (head.method, head.prior) != (method.name, method.prior):
        if not rerank:
            raise other_method(head.flags)
        head.reranked, head.republish_from = head.checkpoint + 1, ""
    if head.top != top:
        head.republish_from = ""
    head.method, head.prior, head.top = method.name, method.prior, top
    return head


def _thread_ids(batch: Batch) -> Texts:
    """The id of each event's thread. It is empty for events about a voter, and for skipped ones."""
    return Texts(batch.thread.data, batch.thread.start, batch.thread.size * batch.about_threads)
