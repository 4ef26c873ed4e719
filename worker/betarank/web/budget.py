"""What one request may still do, however many threads and groups it covers."""

from aiohttp import web

# Comments and groups in a response, past which no more replies are nested. A group can take a query or two.
# Levels are filled from the top, and a group that finds no room keeps its total and its cursor.
ENTRIES_MAX = 2000
GROUPS_MAX = 200
# Comments that the database may sort for the sort menu. The largest thread at the default --memory fits.
SCANNED_MAX = 1_000_000
# Comments to rank by any other method than the worker's, which means reading them all.
RERANKED_MAX = 200_000
# The share of --memory that the ids of one such group may take. At 1 GiB, the longest ids fit.
IDS_SHARE = 1 / 20
# Removed comments that the search for placeholders may read, and its queries. Together they cost about as
# much as the largest page.
REMOVED_MAX = 10_000
QUERIES_MAX = 400


class Budget:
    def __init__(self, memory: int) -> None:
        """`memory` is the value of --memory, in bytes."""
        self._id_bytes_max = int(memory * IDS_SHARE)
        self._entries = self._groups = self._scanned = self._reranked = self._removed = self._queries = 0

    @property
    def entries_left(self) -> int:
        """How many more replies may be nested."""
        return max(ENTRIES_MAX - self._entries, 0) if self.groups_left else 0

    @property
    def groups_left(self) -> int:
        return max(GROUPS_MAX - self._groups, 0)

    def list_group(self, entries: int) -> None:
        self._entries += entries
        self._groups += 1

    @property
    def removed_left(self) -> int:
        """How many more removed comments may be read."""
        return max(REMOVED_MAX - self._removed, 0) if self._queries < QUERIES_MAX else 0

    def read_removed(self, comments: int, queries: int = 0) -> None:
        self._removed += comments
        self._queries += queries

    def scan(self, comments: int) -> None:
        self._scanned += comments
        if self._scanned > SCANNED_MAX:
            raise web.HTTPUnprocessableEntity(
                text=f"a request sorts at most {SCANNED_MAX:,} comments by new, old, controversial or hot"
            )

    def rerank(self, comments: int) -> None:
        self._reranked += comments
        if self._reranked > RERANKED_MAX:
            raise web.HTTPUnprocessableEntity(
                text=f"a request ranks at most {RERANKED_MAX:,} comments by a method that is not the worker's"
            )

    def hold_ids(self, size: int) -> None:
        """Refuse to rank comments whose ids take this many bytes, if that is too many."""
        if size > self._id_bytes_max:
            raise web.HTTPUnprocessableEntity(
                text=f"this group's ids take over {self._id_bytes_max >> 20} MiB: to rank them by a "
                "method that is not the stored one, the server needs more --memory"
            )
