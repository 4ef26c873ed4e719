"""Where SQL and the rankings topic differ from one partition's state, in words.

All three list their groups in the same order, so they are compared as they go by. Only the state holds a
whole thread in memory.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Set
from itertools import chain, groupby, islice, zip_longest
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from betarank.admin.last_rankings import OVERTAKEN, Group
from betarank.columns.arrays import Ints
from betarank.events.batch import Word
from betarank.events.ranking import Ranking
from betarank.state.cache import Cache
from betarank.state.group_numbers import top_groups
from betarank.state.head import Head
from betarank.state.hot import HotSet
from betarank.state.rankings import groups_of
from betarank.state.recent import changed_since
from betarank.state.walks import next_threads
from betarank.store.database import Mark
from betarank.store.queries import Snapshot

# Comments that become Python objects in one go: about 4 MB.
_COMMENTS_AT_ONCE = 20_000
# Comments of a thread that may be on their way to SQL while its others are compared. Their ids take 10 MB.
_UNSENT_MAX = 100_000

Listed = tuple[str, int, int]
"""A comment and its tally."""


class _Thread(NamedTuple):
    """The parts of a thread that may differ with no fault, because they are still being written."""

    id: str = ""
    unsent: Set[str] | None = frozenset()
    """The comments that changed after SQL's checkpoint, or None for all."""
    relisting: bool = False
    """Whether the thread was deleted, hidden or shown, and the rankings topic has yet to get all of that."""


class _Expected(NamedTuple):
    """A group as the state has it, with its comments in ranked order."""

    thread: _Thread
    total: int
    comments: Iterator[Listed]


_SETTLED = _Thread()
_NOTHING = _Expected(_SETTLED, 0, iter(()))
_GROUP, _LISTED, _RANKED = itemgetter(0, 1), itemgetter(2, 3, 4), attrgetter("comment", "up", "down")


def differences(
    cache: Cache, in_topic: Iterable[tuple[Group, object]], sql: Snapshot, partition: int, reached: int
) -> Iterator[str]:
    """A sentence for each group that SQL or the rankings topic has otherwise than the state in `cache`.

    SQL must have every change up to the checkpoint `reached`, and none that the state lacks.
    """
    head, thread = cache.changelog.head, _SETTLED
    with sql.partition(partition) as (rows, totals):
        for group, (expected, record, listed, total) in _side_by_side(
            _expected(cache, reached),
            iter(in_topic),
            groupby(rows, _GROUP),
            (((thread_id, parent), total) for thread_id, parent, total in totals),
        ):
            expected = expected or _NOTHING
            if thread.id != group[0]:
                thread = expected.thread  # Each stored thread begins with its top level, even an empty one.
            best = list(islice(expected.comments, head.top))
            if thread.unsent is not None:
                found, whole = map(_LISTED, listed or ()), chain(best, expected.comments)
                if difference := _difference(found, total or 0, whole, expected.total, thread.unsent):
                    yield f"{_name(group)}: SQL has {difference}"
            is_stale = expected.total and head.republish_from is not None and group[0] >= head.republish_from
            if record is OVERTAKEN or thread.relisting or is_stale:
                continue
            if difference := _record_difference(record, best, expected.total):
                yield f"{_name(group)}: the rankings topic has {difference}"


def mark_differences(head: Head, mark: Mark | None, needed: int) -> Iterator[str]:
    if mark and mark.identity != head.identity:
        yield "SQL was written from other topics of the same name"
    elif (reached := mark.checkpoint if mark else 0) < needed:
        yield f"SQL stays at checkpoint {reached}, behind {needed}: is a worker writing to it?"
    elif mark and mark.latest > head.checkpoint:
        yield f"SQL is at checkpoint {mark.latest}, and the changelog ends at {head.checkpoint}"


def _side_by_side(*sources: Iterator[tuple[Group, Any]]) -> Iterator[tuple[Group, list[Any]]]:
    """Merge sorted sources: each group with its value in each source, or None where a source lacks it.

    A source is advanced only after the caller has used its value, so a value may be an iterator over it.
    """
    heads = [next(source, None) for source in sources]
    while any(heads):
        group = min([head[0] for head in heads if head])
        yield group, [head[1] if head and head[0] == group else None for head in heads]
        for at, head in enumerate(heads):
            if head and head[0] == group:
                heads[at] = next(sources[at], None)


def _expected(cache: Cache, reached: int) -> Iterator[tuple[Group, _Expected]]:
    start: bytes | None = b""
    while start is not None:
        ids, after = next_threads(cache.changelog, start)
        cache.drop()
        threads = cache.hold(ids)
        if len(threads):
            yield from _groups(cache, threads, reached)
        start = ids[len(threads)] if len(threads) < len(ids) else after


def _groups(cache: Cache, threads: Ints, reached: int) -> Iterator[tuple[Group, _Expected]]:
    """The groups of these threads, by thread and parent. `threads` must be sorted by id."""
    hot = cache.hot
    top_levels = top_groups(threads)
    groups = np.union1d(top_levels, groups_of(cache, threads[hot.are_listed(threads)], 0, math.inf).groups)
    parents, owners = hot.parents_of(groups).strings(), hot.threads_of(groups)
    order: Ints = np.array(sorted(range(len(groups)), key=parents.__getitem__))
    order = order[owners[order].argsort(kind="stable")]
    totals = cache.order.sizes(groups[order]) * hot.are_listed(owners[order])
    rows, _ = cache.order.best(groups[order][totals > 0], int(totals.max()))
    comments, described = chain.from_iterable(_listed(hot, rows)), _threads(hot, threads, reached)
    for at, total in zip(order.data, totals.data, strict=True):
        if not parents[at]:
            thread = next(described)
        own = islice(comments, total)
        yield (thread.id, parents[at]), _Expected(thread, total, own)
        deque(own, maxlen=0)  # Skip what is left, as a comparison stops at its first difference.


def _listed(hot: HotSet, rows: Ints) -> Iterator[Iterator[Listed]]:
    for start in range(0, len(rows), _COMMENTS_AT_ONCE):
        some = rows[start : start + _COMMENTS_AT_ONCE]
        _, up, down, _, _ = hot.places(some)
        yield zip(hot.comment_ids.texts.take(some).strings(), up.tolist(), down.tolist(), strict=True)


def _threads(hot: HotSet, threads: Ints, reached: int) -> Iterator[_Thread]:
    fields = hot.threads[["changed", "status", "comments", "toggled", "relisting"]][threads].tolist()
    for at, name in enumerate(hot.thread_ids.texts.take(threads).strings()):
        changed, status, comments, toggled, relisting = fields[at]
        deleted, unsent = status == Word.DELETED, _SETTLED.unsent
        if changed > reached:
            rows, _ = changed_since(hot, threads[at : at + 1], np.array([reached]))
            too_many = deleted or toggled > reached or len(rows) > _UNSENT_MAX
            unsent = None if too_many else set(hot.comment_ids.texts.take(rows).strings())
        # A deleted thread keeps its comments until the last of its tombstones has been published.
        yield _Thread(name, unsent, relisting or (deleted and comments > 0))


def _record_difference(record: object, best: list[Listed], total: int) -> str | None:
    if isinstance(record, Ranking):
        found = list(map(_RANKED, record.comments))
        return (
            None if (found, record.total) == (best, total) else _difference(found, record.total, best, total)
        )
    return _difference((), 0, best, total) if record is None else "a record that is no ranking"


def _difference(
    found: Iterable[Listed],
    found_total: int,
    expected: Iterable[Listed],
    total: int,
    unsent: Set[str] = frozenset(),
) -> str | None:
    """The `unsent` comments are left out on both sides, and then no position counts them."""
    if unsent:
        found, expected = ((row for row in rows if row[0] not in unsent) for rows in (found, expected))
    for position, (has, should) in enumerate(zip_longest(found, expected), 1):
        if has != should:
            return f"{_describe(has)} at position {position}, where the changelog has {_describe(should)}"
    if found_total != total and not unsent:
        return f"a total of {found_total}, where the changelog has {total}"
    return None


def _name(group: Group) -> str:
    return f"thread {group[0]!r}" + (f", replies to {group[1]!r}" if group[1] else "")


def _describe(row: Listed | None) -> str:
    return f"{row[0]!r} ({row[1]},{row[2]})" if row else "nothing"
