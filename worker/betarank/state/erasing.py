"""How far a partition has come with its erasures, and the walk that removes their voters' votes."""

from math import inf

from betarank.state.cache import Cache
from betarank.state.erasures import DONE, SWEEPING, WAITING, Erasures
from betarank.state.sweep import sweep
from betarank.state.walks import next_threads


class Erasing:
    """One walk serves all the erasures that were settled when it began. The head holds its place."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._head = cache, cache.changelog.head
        self.erasures = Erasures.load(cache.changelog)
        self.recount()

    def recount(self) -> None:
        """Call it whenever `erasures` has changed."""
        rows = self.erasures.in_use
        unfinished, waiting = rows["time"][rows["stage"] != DONE], rows["time"][rows["stage"] == WAITING]
        self.last_time, self.unfinished = int(rows["time"].max(initial=0)), len(unfinished)
        self._first_unfinished = int(unfinished.min()) if len(unfinished) else inf
        self._first_waiting = int(waiting.min()) if len(waiting) else inf
        self._head.last_to_settle = max(self._head.last_to_settle, self.last_time)
        self._cache.limit.fixed = self.erasures.nbytes

    @property
    def horizon(self) -> int:
        """The event time up to which every erasure has arrived and has been swept."""
        return int(min(self._head.settled, self._first_unfinished - 1))

    @property
    def is_due(self) -> bool:
        return bool(self._head.erase_from) or self._first_waiting <= self._head.settled

    def step(self, share: float) -> None:
        """Nothing may be dirty, and a flush must follow."""
        if self._head.erase_from:
            self._walk_on(*self._head.erase_from, share)
        if self.is_due and not self._head.erase_from:
            # A walk finds only threads that are in the store, so its first step waits for the next commit.
            rows, self._head.erase_from = self.erasures.in_use, ("", None)
            self.erasures.set_stage(
                (rows["stage"] == WAITING) & (rows["time"] <= self._head.settled), SWEEPING
            )
            self.recount()

    def _walk_on(self, start: str, cursor: int | None, share: float) -> None:
        ids, after = next_threads(self._cache.changelog, start.encode(), share)
        swept = sweep(self._cache, self.erasures, ids, cursor, share, deleted=False)
        after = ids[swept.done] if swept.done < len(ids) else after
        self._head.erase_from = (after.decode(), swept.cursor) if after else None
        if not after:
            self.erasures.set_stage(self.erasures.in_use["stage"] == SWEEPING, DONE)
            self.recount()
