"""Finding threads by their id. Case is folded here, as each database has its own idea of it."""

from betarank.store.queries import Snapshot
from betarank.web.shapes import Thread, Threads, ThreadsQuery

# Rows of `betarank_groups` that one request may read, which takes about a tenth of a second.
SEARCHED_MAX = 200_000
# Groups that are read at once: at most 2.5 MB of ids. The first blocks are smaller, as they often suffice.
_BLOCK_MAX = 10_000


def threads(snapshot: Snapshot, query: ThreadsQuery) -> Threads:
    found: list[Thread] = []
    part, size, left = query.contains.casefold(), query.limit + 1, SEARCHED_MAX
    after: str | None = query.after
    while after is not None and left:
        ids, totals, after = snapshot.threads(query.start, after, size)
        found += [Thread(name, int(totals[at])) for at, name in enumerate(ids) if part in name.casefold()]
        if len(found) > query.limit:
            return Threads(found[: query.limit], more=True, next=found[query.limit - 1].thread)
        left -= size
        size = min(4 * size, _BLOCK_MAX, left)
    return Threads(found, more=after is not None, next=after)
