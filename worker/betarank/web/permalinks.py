"""Where one comment stands, and each comment above it."""

import secrets

from aiohttp import web
from msgspec.structs import asdict

from betarank.state.sql_rows import REMOVED
from betarank.store.queries import Link, Snapshot
from betarank.web.answers import entry_of, source_of
from betarank.web.budget import Budget
from betarank.web.paging import order_of
from betarank.web.shapes import CommentQuery, Permalink, Standing, Tally

# Ancestors in one answer, as many as a page holds. A client gets the rest by asking for the highest.
ANCESTORS_MAX = 1000


def permalink(snapshot: Snapshot, query: CommentQuery, budget: Budget) -> Permalink:
    source = source_of(snapshot, query.thread)
    lineage = snapshot.lineage(query.thread, query.comment, ANCESTORS_MAX + 1)
    if not lineage:
        raise web.HTTPNotFound(text=f"the thread {query.thread!r} has no comment {query.comment!r}")
    method, seed = query.method or source.method, secrets.randbits(32) if query.seed is None else query.seed
    visible = [link for link in lineage if link.row.tier != REMOVED]
    positions = {link.row.comment: 1 for link in visible}
    if with_siblings := [link for link in visible if link.total > 1]:
        positions |= order_of(snapshot, query.thread, source, method, seed, budget).positions(with_siblings)
    own, *ancestors = (_standing(link, positions.get(link.row.comment)) for link in lineage)
    return Permalink(
        **asdict(own),
        thread=query.thread,
        method=method,
        version=source.version,
        closed=source.closed,
        ancestors=ancestors[::-1],
        rooted=not lineage[-1].parent,
    )


def _standing(link: Link, position: int | None) -> Standing:
    entry = entry_of(link.row)
    tally = {name: getattr(entry, name) for name in Tally.__struct_fields__}
    return Standing(**tally, parent=link.parent or None, position=position, total=link.total)
