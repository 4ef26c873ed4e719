"""Keeping a local store up to date with its changelog partition: what a standby does, and recovery too."""

import asyncio
import logging
import time
from contextlib import suppress

from betarank.disk.local_store import KEY_BYTES_MAX, Bookmark, LocalStore
from betarank.errors import Failure
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.topics import RESTORE
from betarank.state.audit import audit
from betarank.state.changelog import Record
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.state.record_keys import HEAD, is_ours
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)

# Offsets after a head that may hold no record: its transaction's marker, and the marker of a fence.
_MARKERS = 2
_AHEAD = "it is ahead of the changelog"


class Stale(Exception):
    """The changelog goes on after the end that a broker told us: recover again."""


class Replica:
    """If it raises `Damaged`, clear the store and fill it again. If it `is_fresh`, that would not help."""

    def __init__(
        self, reader: Reader, store: LocalStore, tombstone_seconds: float, status: PartitionStatus
    ) -> None:
        self.reader, self.store, self._status, self._tombstone_seconds = (
            reader,
            store,
            status,
            tombstone_seconds,
        )
        kept = store.bookmark
        self._was_empty = self.is_fresh = kept is None
        """Whether the store has just been filled from nothing, so that any damage is the changelog's."""
        if self._was_empty:
            store.clear()
        self._bookmark = kept or Bookmark(0, time.time())  # Wall time, as it goes on while a machine sleeps.
        self.timestamp = 0
        """That of the last record read."""
        self._ends_in_head = False
        reader.seek(self._bookmark.offset)

    async def follow(self, until: asyncio.Event) -> None:
        waiting = asyncio.create_task(until.wait())
        try:
            while not until.is_set():
                self.is_fresh = False
                await asyncio.wait([self.reader.fetching(), waiting], return_when=asyncio.FIRST_COMPLETED)
                if not until.is_set():
                    await self.read()
                    if (
                        not self.reader.behind
                    ):  # Fewer, larger fetches are cheaper. A standby may lag so much.
                        await asyncio.wait([waiting], timeout=0.2)
        finally:
            waiting.cancel()

    async def catch_up(self) -> None:
        """Read to the high watermark.

        The last stable offset won't do, as a broker can lose a commit marker. While an owner writes, the
        watermark can lie inside a checkpoint, so reading goes on until nothing committed is left.
        """
        first, end = await self.reader.bounds()
        if first:
            raise self._lost_records()
        while (position := self.reader.position) < end or self.reader.behind:
            await self.read()
            if self.reader.position == position:
                log.error(
                    "%s has a transaction hanging at offset %d. Its votes wait until it ends: see "
                    '"A hanging transaction" in docs/operating.md',
                    *(self.reader.name, position),
                )

    async def check(self) -> None:
        """After `catch_up`: make sure that the store holds what the changelog's last head stands for."""
        if not (self._ends_in_head or self._was_empty):
            raise Damaged(_AHEAD)
        head = await asyncio.to_thread(audit, self.store, runs=not self._bookmark.audited)
        if head and head.migration and not self._was_empty:
            raise Damaged("it has records of format 1, which have no checksums")
        self._bookmark.audited = True

    def write_committed(self, records: list[Record], first_offset: int) -> None:
        """Store the owner's own checkpoint, which ends in its head."""
        self._bookmark.offset, self._bookmark.caught_up = first_offset + len(records) - 1, time.time()
        self.store.write(records, self._bookmark)

    async def read(self) -> None:
        bookmark, reader, records = self._bookmark, self.reader, dict[bytes, bytes | None]()
        try:
            fetched = await reader.read()
        except OutOfRange:
            raise self._lost_records() if self._was_empty else Damaged(_AHEAD) from None
        has_missed = bookmark.offset and reader.end > bookmark.offset + 1 + _MARKERS
        if has_missed and time.time() - bookmark.caught_up > self._tombstone_seconds:
            self.is_fresh = False
            raise Damaged("it is so old that Kafka may have dropped tombstones that it lacks")
        if not bookmark.offset or not reader.behind:
            bookmark.caught_up = time.time()
        for offset, (key, value) in zip(fetched.offset.tolist(), fetched.pairs(), strict=True):
            if is_ours(key) and len(key) <= KEY_BYTES_MAX:
                records[key], bookmark.offset, self._ends_in_head = value, offset, key == HEAD
            if key == HEAD and value:
                with suppress(Damaged):  # Only the last head counts. A newer format is a `Failure`.
                    Head.load(value)
        if records:
            self.timestamp = int(fetched.timestamp[-1])
            await asyncio.to_thread(self.store.write, list(records.items()), bookmark)
        self._status.lag, self._status.store_bytes = reader.lag, self.store.nbytes

    def _lost_records(self) -> Failure:
        return Failure(
            f"{self.reader.name} has lost records, to retention, deletion or truncation, so its tallies "
            f"can't be trusted: {RESTORE}"
        )
