"""How far a partition has come with its erasures and bans, and the walk that applies them to stored votes."""

from math import inf

import numpy as np

from betarank.state.cache import Cache
from betarank.state.manifests import Manifests
from betarank.state.roster import DONE, SWEEPING, WAITING, Roster, are_erasures
from betarank.state.sweep import STEP_THREADS, Swept, sweep
from betarank.state.walks import next_step


class RosterWalk:
    """The walk over all stored threads that applies erasures and bans to their votes.

    One walk serves all the roster's rows that were settled when it began. The head holds its place.

    A walk over years of threads takes long, and readers are on the busy ones. So after a ban, every other
    step sweeps the threads that changed last. Sweeping a thread twice does no harm, and neither does a
    restart that forgets these extra steps, since the walk comes to those threads too.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache, self._head = cache, cache.changelog.head
        self.roster = Roster.load(cache.changelog)
        self._busy: list[bytes] = []
        self._busy_cursor: int | None = None
        self._busy_until, self._busy_turn = -1, False
        """The busy threads have been swept, or are being swept, for the bans up to this time."""
        self.last_time = 0
        """The event time of the latest erasure, ban or end of a ban."""
        self._unfinished_rows = np.arange(len(self.roster.in_use))
        self.recount()

    def recount(self) -> None:
        """Call it after each change of `roster`. It reads only the rows that are unfinished or dirty."""
        numbers = self.roster.with_dirty(self._unfinished_rows)
        rows = self.roster.rows.take(numbers)
        self.last_time = int(rows["time"].max(initial=self.last_time))
        is_unfinished = rows["stage"] != DONE
        self._unfinished_rows, rows = numbers[is_unfinished], rows.compress(is_unfinished)
        self._ban_times, waiting = rows["time"][~are_erasures(rows)], rows["time"][rows["stage"] == WAITING]
        self.unfinished, self.unfinished_bans = len(rows), len(self._ban_times)
        self._first_unfinished = int(rows["time"].min()) if len(rows) else inf
        self._first_waiting = int(waiting.min()) if len(waiting) else inf
        self._head.last_to_settle = max(self._head.last_to_settle, self.last_time)
        self._cache.limit.fixed = self.roster.nbytes

    @property
    def horizon(self) -> int:
        """The horizon: the event time up to which every erasure and ban has arrived and has been applied.

        Nothing can reach back before it any more, so the history up to it may be forgotten.
        """
        return int(min(self._head.settled, self._first_unfinished - 1))

    @property
    def is_due(self) -> bool:
        return bool(self._head.sweep_from) or self._first_waiting <= self._head.settled

    def step(self, share: float) -> None:
        """Sweep some threads, and begin a walk if one is due. Nothing may be dirty; a flush must follow."""
        self._busy, self._busy_turn = self._busy or self._busy_threads(), not self._busy_turn
        if self._busy and (self._busy_turn or not self._head.sweep_from):
            swept = self._sweep(Manifests.read(self._cache.changelog, self._busy), self._busy_cursor, share)
            self._busy, self._busy_cursor = self._busy[swept.done :], swept.cursor
        elif self._head.sweep_from:
            self._walk_on(*self._head.sweep_from, share)
        if self.is_due and not self._head.sweep_from:
            # A walk finds only threads that are in the store, so its first step waits for the next commit.
            rows, self._head.sweep_from = self.roster.in_use, ("", None)
            self.roster.set_stage((rows["stage"] == WAITING) & (rows["time"] <= self._head.settled), SWEEPING)
            self.recount()

    def _busy_threads(self) -> list[bytes]:
        """The threads in memory that changed last, if a ban has settled since they were last swept."""
        hot, settled = self._cache.hot, self._head.settled
        if not ((self._ban_times > self._busy_until) & (self._ban_times <= settled)).any():
            return []
        self._busy_until, threads = settled, hot.threads[: hot.thread_ids.rows]
        are_all = threads["voter_records"].sum() == self._head.voter_records
        if are_all and self._head.contents.records <= STEP_THREADS and not self._head.sweep_from:
            return []  # The walk that is about to begin reads the same votes, and takes no longer.
        rows = np.flatnonzero(threads["voter_records"])
        return hot.thread_ids.texts.take(rows[np.argsort(-threads["changed"][rows])[:STEP_THREADS]]).lines()

    def _walk_on(self, start: str, cursor: int | None, share: float) -> None:
        step = next_step(self._cache.changelog, start.encode(), share)
        swept = self._sweep(step.manifests, cursor, share)
        after = step.resume_at(swept.done)
        self._head.sweep_from = (after.decode(), swept.cursor) if after else None
        if not after:
            self.roster.set_stage(self.roster.in_use["stage"] == SWEEPING, DONE)
            self._busy, self._busy_cursor, self._busy_until = [], None, -1
            self.recount()

    def _sweep(self, manifests: Manifests, cursor: int | None, share: float) -> Swept:
        return sweep(self._cache, self.roster, self.horizon, manifests, cursor, share, deleted=False)
