"""Which comments lead to a visible reply, directly or by way of removed ones.

A thread can hold any number of removed comments, so one request searches only so many. Where the search is
cut short, a comment counts as leading to a reply: the reader may find nothing there, but misses nothing.
"""

from betarank.store.queries import Snapshot
from betarank.web.budget import Budget

# Levels that one search descends, so that a long chain leaves queries for the rest of the request.
LEVELS_MAX = 32


class Placeholders:
    """What one request has found out about one thread."""

    def __init__(self, snapshot: Snapshot, thread: str, budget: Budget) -> None:
        self._snapshot, self._thread, self._budget = snapshot, thread, budget
        self._totals: dict[str, int | None] = {}
        """Each comment's number of visible direct replies, or None if it leads to no visible reply."""

    def reply_totals(self, comments: list[str]) -> dict[str, int]:
        """The number of visible direct replies, for each of these that leads to a visible reply."""
        if undecided := self._look_up(comments):
            self._search(undecided)
        return {comment: total for comment in comments if (total := self._totals[comment]) is not None}

    def _look_up(self, comments: list[str]) -> list[str]:
        """Note the totals of those not met before, and return the ones whose replies are all removed."""
        new = [comment for comment in comments if comment not in self._totals]
        totals = self._snapshot.reply_totals(self._thread, new) if new else {}
        self._totals |= {comment: totals.get(comment) or None for comment in new}
        return [comment for comment, total in totals.items() if not total]

    def _search(self, roots: list[str]) -> None:
        """Look for visible replies under these, level by level. No comment is looked up twice."""
        parents: dict[str, str] = {}
        level = roots
        for _ in range(LEVELS_MAX):
            if not level or not (limit := self._budget.removed_left):
                break
            replies = self._snapshot.removed_replies(self._thread, level, limit)
            self._budget.read_removed(len(replies), queries=2)
            if len(replies) == limit:
                break
            parents |= replies
            level = self._look_up(list(replies))
        # A comment left undecided counts as leading to a reply. So does each one above any that does.
        for comment in [*level, *(reply for reply in parents if self._totals[reply] is not None)]:
            self._totals[comment] = self._totals[comment] or 0
            while comment in parents and self._totals[comment := parents[comment]] is None:
                self._totals[comment] = 0
