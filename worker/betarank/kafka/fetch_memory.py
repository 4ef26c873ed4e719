"""Bounding the memory of all a process's readers together: their fetches and their decompressed batches.

compression.py defines "ordinary" and "large" batches.
"""

import asyncio
from contextlib import suppress

from betarank.kafka.records import Fetched, Records

# Bytes in one fetch: enough to hide the round trip, and little enough to unpack within the CPU's cache.
FETCH_BYTES = 2**20
# Bytes in one fetch of every reader together. A broker sends one whole batch even if that is more.
ALL_FETCHES_BYTES = 24 * 2**20
# Readers that may prefetch. When more are busy, the CPU has work anyway while some wait for a broker.
PREFETCHES_MAX = 4
# Bytes of ordinary batches that stay unpacked between steps. Unpacking one again takes a millisecond.
ALL_UNPACKED_BYTES = 12 * 2**20
# Seconds for which a large batch keeps its turn while others wait: ten times what unpacking it again takes.
LARGE_TURN_SECONDS = 1.0


class FetchMemory:
    """Ordinary batches are kept in an LRU cache, so they never wait. Large ones are unpacked one at a time.

    A reader can hold up another's large batch for at most `LARGE_TURN_SECONDS`, even if it stops reading.
    After that its own unpacked records are dropped, and it unpacks them again when it needs them.
    """

    def __init__(self) -> None:
        self.readers: set[object] = set()
        self.prefetching: set[object] = set()
        self._ordinary: dict[Fetched, int] = {}
        """Their unpacked bytes, the least recently used first."""
        self._large: Fetched | None = None
        self._queue, self._turn_over = asyncio.Lock(), asyncio.Event()
        self._turn_over.set()

    @property
    def fetch_bytes(self) -> int:
        return min(FETCH_BYTES, ALL_FETCHES_BYTES // max(len(self.readers), 1))

    def may_prefetch(self, reader: object) -> bool:
        if len(self.prefetching) < PREFETCHES_MAX:
            self.prefetching.add(reader)
        return reader in self.prefetching

    async def admit(self, fetched: Fetched) -> None:
        """Wait until this fetch's large batch may be unpacked.

        Its next `take` then gives records, even if the turn has run out by that time.
        """
        async with self._queue:
            with suppress(TimeoutError):
                async with asyncio.timeout(LARGE_TURN_SECONDS):
                    await self._turn_over.wait()
            self._turn_over.clear()
            fetched.admitted = True

    def take(self, fetched: Fetched, count: int, size: int) -> Records:
        """Call `Fetched.take`, and drop other readers' unpacked records as far as the limits require."""
        if fetched.admitted and fetched is not self._large:
            if self._large:
                self._large.drop()
            self._large = fetched
        try:
            return fetched.take(count, size)
        finally:
            if not fetched.admitted:
                self.release(fetched)
                self._keep(fetched)

    def release(self, fetched: Fetched) -> None:
        self._ordinary.pop(fetched, None)
        if fetched is self._large:
            self._large = None
            self._turn_over.set()

    def _keep(self, fetched: Fetched) -> None:
        if fetched.unpacked_bytes:
            self._ordinary[fetched] = fetched.unpacked_bytes
        while sum(self._ordinary.values()) > ALL_UNPACKED_BYTES:
            oldest = next(iter(self._ordinary))
            oldest.drop()
            del self._ordinary[oldest]
