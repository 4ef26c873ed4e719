"""From a parsed request to its answer's bytes: which pool it waits in, and what it shares with others."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeGuard

import msgspec
from aiohttp import web

from betarank.errors import BadInput
from betarank.order.methods import SORT_MENU
from betarank.store.queries import Snapshot
from betarank.web import answers, etags, permalinks, search
from betarank.web.answer_cache import Answer, AnswerCache, Moment
from betarank.web.budget import Budget
from betarank.web.pool import Pool
from betarank.web.shapes import CommentQuery, Query, RankingQuery, RankingsQuery, ThreadsQuery

# Python threads, each with a connection. They share the GIL with the votes, so more would only slow those.
# Each kind of work has its own, and never holds up a cheaper kind: plain first pages, other look-ups in an
# index, a pass that the database makes over many rows, and reading a whole group to rank it here.
_PLAIN_AT_ONCE, _INDEX_AT_ONCE, _SCANS_AT_ONCE, _RERANKS_AT_ONCE = 1, 2, 2, 1
CONNECTIONS = _PLAIN_AT_ONCE + _INDEX_AT_ONCE + _SCANS_AT_ONCE + _RERANKS_AT_ONCE
# Plain first pages that share a snapshot, and the comments in each: together no more than `/rankings` lists.
_BATCH_MAX = _PLAIN_LIMIT_MAX = 100


class Dispatcher:
    def __init__(
        self,
        snapshot: Callable[[], AbstractContextManager[Snapshot]],
        is_stored_method: Callable[[str], bool],
        memory: int,
        cache_bytes: int,
    ) -> None:
        """`is_stored_method` only chooses a pool. An answer goes by the method in its own snapshot."""
        self._snapshot, self._is_stored_method, self._memory = snapshot, is_stored_method, memory
        self._cache = AnswerCache(cache_bytes)
        self._plain = Pool(self._answer_all, _PLAIN_AT_ONCE, _BATCH_MAX)
        self._index = Pool(self._answer_all, _INDEX_AT_ONCE)
        self._scans = Pool(self._answer_all, _SCANS_AT_ONCE)
        self._reranks = Pool(self._answer_all, _RERANKS_AT_ONCE)

    async def answer(self, query: Query) -> Answer:
        return await self._pool_for(query).run(query)

    def _pool_for(self, query: Query) -> Pool[Query, Answer]:
        if isinstance(query, ThreadsQuery):
            return self._scans if query.contains else self._index
        if query.method and not self._is_stored_method(query.method):
            return self._scans if query.method in SORT_MENU else self._reranks
        if isinstance(query, CommentQuery):
            return self._scans  # A position is a count of the comments ahead.
        if isinstance(query, RankingsQuery) or query.cursor or query.explain or query.depth is not None:
            return self._index
        return self._plain if query.limit <= _PLAIN_LIMIT_MAX else self._index

    def _answer_all(self, queries: list[Query]) -> list[Answer | Exception]:
        """In a pool's Python thread. The snapshot begins after all these requests have arrived."""
        with self._snapshot() as snapshot:
            moment = self._cache.catch_up(snapshot.heads()) if any(map(_can_be_kept, queries)) else None
            kept = [self._kept(query, moment) for query in queries]
            unread = [query for query, answer in zip(queries, kept, strict=True) if not answer]
            answers.read_ahead(snapshot, [query for query in unread if isinstance(query, RankingQuery)])
            return [
                answer or self._read(snapshot, query, moment)
                for query, answer in zip(queries, kept, strict=True)
            ]

    def _kept(self, query: Query, moment: Moment | None) -> Answer | None:
        return self._cache.get(query, moment) if moment and _can_be_kept(query) else None

    def _read(self, snapshot: Snapshot, query: Query, moment: Moment | None) -> Answer | Exception:
        if answer := self._kept(query, moment):  # The same request came earlier in this batch.
            return answer
        try:
            body = msgspec.json.encode(_build(snapshot, query, Budget(self._memory)))
        except (web.HTTPError, BadInput) as refusal:
            return refusal.with_traceback(None)  # Its frames would keep the whole batch in a reference cycle.
        answer = Answer(body, etags.of(body))
        if moment and _can_be_kept(query):
            parent = query.parent if isinstance(query, RankingQuery) else ""
            partition = answers.source_of(snapshot, query.thread, parent).partition
            self._cache.put(query, moment, query.thread, partition, answer)
        return answer


def _build(snapshot: Snapshot, query: Query, budget: Budget) -> object:
    match query:
        case RankingQuery():
            return answers.ranking(snapshot, query, budget)
        case RankingsQuery():
            return answers.rankings(snapshot, query, budget)
        case CommentQuery():
            return permalinks.permalink(snapshot, query, budget)
        case ThreadsQuery():
            return search.threads(snapshot, query)


def _can_be_kept(query: Query) -> TypeGuard[RankingQuery | CommentQuery]:
    """Whether the answer depends on one thread and nothing else, and other readers may ask for it too."""
    if isinstance(query, RankingsQuery | ThreadsQuery) or (isinstance(query, RankingQuery) and query.cursor):
        return False
    return query.method != "thompson" or query.seed is not None
