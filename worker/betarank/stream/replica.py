"""A copy of one changelog partition: what a standby keeps, and what recovery opens."""

import asyncio
import logging
import time

from betarank.errors import Failure
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.topics import NEW_PREFIX
from betarank.state.pages import Stored
from betarank.state.state import Head
from betarank.state.threads import HEAD
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)


class Stale(Exception):
    """The copy may lack records, such as a null that Kafka has since dropped: read the changelog anew."""


class Replica:
    def __init__(self, reader: Reader, nulls_kept_seconds: float, status: PartitionStatus) -> None:
        self.reader, self.stored, self._status = reader, Stored(), status
        self.timestamp = 0
        """That of the last record read."""
        self._nulls_kept, self._caught_up = nulls_kept_seconds, time.time()  # Wall time counts suspension.

    async def follow(self, until: asyncio.Event) -> None:
        waiting = asyncio.create_task(until.wait())
        try:
            while not until.is_set():
                await asyncio.wait([self.reader.fetching(), waiting], return_when=asyncio.FIRST_COMPLETED)
                if not until.is_set():
                    await self.read()
                    if not self.reader.behind:  # Larger fetches are cheaper, and this is soon made up.
                        await asyncio.wait([waiting], timeout=0.2)
        finally:
            waiting.cancel()

    async def catch_up(self, until: int | None = None) -> None:
        """Read to the high watermark, or only to the end of one checkpoint.

        The last stable offset won't do, as a broker can lose a commit marker. While an owner writes, the
        watermark can lie inside a checkpoint, so reading goes on until nothing committed is left.
        """
        _, end = await self.reader.bounds()
        while (position := self.reader.position) < end or self.reader.behind:
            if await self.read(until):
                return
            if self.reader.position == position:
                log.error(
                    "%s has a transaction hanging at offset %d. Its votes wait until it ends: see "
                    '"A hanging transaction" in docs/operating.md',
                    *(self.reader.name, position),
                )

    async def read(self, until: int | None = None) -> bool:
        """Returns whether it stopped at the end of that checkpoint."""
        first_read = self.reader.position == 0
        try:
            records = await self.reader.read()
        except OutOfRange:
            raise Failure(
                f"{self.reader.name} has lost records, to retention, deletion or truncation, so its tallies "
                f"can't be trusted: {NEW_PREFIX}"
            ) from None
        if not first_read and time.time() - self._caught_up > self._nulls_kept:
            raise Stale(self.reader.name)
        if first_read or not self.reader.behind:
            self._caught_up = time.time()
        if len(records.offset):
            self.timestamp = int(records.timestamp[-1])
        for key, value in records.pairs():
            if value is None:
                self.stored.pop(key, None)
            else:
                self.stored[key] = value
                if key == HEAD and Head.load(value).checkpoint == until:  # It is a checkpoint's last record.
                    return True
        self._status.lag = self.reader.lag
        return False
