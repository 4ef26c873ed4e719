"""Where SQL and the rankings topic differ from one partition's state, in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betarank.events.batch import Word
from betarank.events.ranking import Ranking
from betarank.state.state import Head
from betarank.state.threads import Threads
from betarank.store.database import Mark

Group = tuple[str, str]
"""A thread and a parent, which is empty at the top level."""
Listed = list[tuple[str, int, int]]


class Content(NamedTuple):
    total: int
    comments: Listed

    @staticmethod
    def of(ranking: Ranking) -> "Content":
        return Content(ranking.total, [(row.comment, row.up, row.down) for row in ranking.comments])


NOTHING, UNREADABLE = Content(0, []), Content(-1, [])


@dataclass
class InTopic:
    groups: dict[Group, Content] = field(default_factory=dict)
    overtaken: set[Group] = field(default_factory=set)
    """Those with a record newer than the state. Compaction may have taken the one that matches it."""


class InSql(NamedTuple):
    mark: Mark | None
    groups: dict[Group, Content]


def last_change(threads: Threads) -> int:
    """The checkpoint that SQL has to reach to hold this state."""
    return max(int(threads.state.threads.rows["changed"].max()), threads.head.reranked)


def differences(threads: Threads, in_topic: InTopic, in_sql: InSql, needed: int) -> list[str]:
    """SQL was given time to reach the checkpoint `needed`, and the state is no older than that."""
    reached = in_sql.mark.checkpoint if in_sql.mark else 0
    # The state is newer than SQL if compaction took the end of SQL's checkpoint before it was read.
    newer = _changed_after(threads, reached) if reached >= needed else set()
    expected, unsettled = _expected(threads)
    unsettled |= in_topic.overtaken
    found = []
    for group in sorted(expected | in_topic.groups | in_sql.groups):
        name = f"thread {group[0]!r}" + (f", replies to {group[1]!r}" if group[1] else "")
        whole = expected.get(group, NOTHING)
        best = Content(whole.total, whole.comments[: threads.head.top])
        if group[0] not in newer and (difference := _difference(in_sql.groups.get(group, NOTHING), whole)):
            found.append(f"{name}: SQL has {difference}")
        if group not in unsettled and (difference := _difference(in_topic.groups.get(group, NOTHING), best)):
            found.append(f"{name}: the rankings topic has {difference}")
    # Freeing a deleted thread's comments can leave SQL nothing to write, so a low mark alone is no fault.
    return [*_mark_differences(threads.head, in_sql.mark, needed if found else 0), *found]


def _changed_after(threads: Threads, checkpoint: int) -> set[str]:
    rows = np.flatnonzero(threads.state.threads.rows["changed"] > checkpoint)
    return set(threads.state.thread_ids.texts.take(rows).strings())


def _mark_differences(head: Head, mark: Mark | None, needed: int) -> Iterator[str]:
    if mark and mark.identity != head.identity:
        yield "SQL was written from other topics of the same name"
    elif (reached := mark.checkpoint if mark else 0) < needed:
        yield f"SQL stays at checkpoint {reached}, behind {needed}: is a worker writing to it?"
    elif reached > head.checkpoint:
        yield f"SQL is at checkpoint {reached}, and the changelog ends at {head.checkpoint}"


def _expected(threads: Threads) -> tuple[dict[Group, Content], set[Group]]:
    """Every group, and those that the topic has yet to hear of: being deleted, or published again."""
    comments = threads.state.comments.rows
    numbers = np.unique(comments["group"][comments["status"] == Word.VISIBLE]).astype(np.int64)
    stale_from = threads.head.republish_from
    expected, unsettled = {}, set()
    for number, ranking in zip(numbers.tolist(), threads.rankings(numbers, len(comments)), strict=True):
        group = ranking.thread, ranking.parent or ""
        if ranking.total:
            expected[group] = Content.of(ranking)
        if not ranking.total or (stale_from is not None and number >= stale_from):
            unsettled.add(group)
    return expected, unsettled


def _difference(found: Content, expected: Content) -> str | None:
    if found == UNREADABLE:
        return "a record that is no ranking"
    pairs: Any = zip([*found.comments, None], [*expected.comments, None], strict=False)
    for position, (has, should) in enumerate(pairs, 1):
        if has != should:
            return f"{_describe(has)} at position {position}, where the changelog has {_describe(should)}"
    if found.total != expected.total:
        return f"a total of {found.total}, where the changelog has {expected.total}"
    return None


def _describe(row: tuple[str, int, int] | None) -> str:
    return f"{row[0]!r} ({row[1]},{row[2]})" if row else "nothing"
