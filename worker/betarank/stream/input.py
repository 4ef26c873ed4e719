"""A partition of the votes topic or the forwarded topic, read so that no record counts twice."""

import logging
import time

from betarank.errors import Failure
from betarank.kafka.reader import Reader
from betarank.kafka.records import BatchTooLarge, Records
from betarank.kafka.topics import SEND_AGAIN
from betarank.stream.position import Place
from betarank.stream.trail import CannotTell, Trail

log = logging.getLogger(__name__)


class Input:
    def __init__(self, reader: Reader, place: Place) -> None:
        self.reader, self.place = reader, place
        self._trail = Trail()
        self._sought: Trail | None = None
        """Where we had come to in an earlier topic of this name. It is kept until we are past its copies."""

    @property
    def has_moved(self) -> bool:
        """Whether anything has been read since the last `save`."""
        return self.reader.position != self.place.offset

    async def read(self, count: int, size: int) -> Records:
        """As `Reader.poll`, but it leaves out copies of records that we counted in an earlier topic."""
        records, copies = await self.reader.poll(count, size), 0
        if self._sought and len(records.offset):
            try:
                copies, found = self._trail.copies_up_to(self._sought, records)
            except CannotTell as error:
                raise self._undecided(str(error)) from None
            if found:
                self._sought = None
                start = records.offset[copies] if copies < len(records.offset) else self.reader.position
                log.info("%s has new records from offset %d on", self.reader.name, start)
        self._trail = self._trail.after(records)
        return records.take(slice(copies, None))

    def save(self) -> None:
        place = self.place
        place.offset, place.epoch = self.reader.position, self.reader.fetched.epoch
        place.trail, place.sought = self._trail, self._sought

    async def resume(
        self, recreated: bool = False, written: int = 0, restamped: bool = False, new_key: bytes | None = None
    ) -> None:
        """Go on from the place, if Kafka still holds what comes next.

        `written` is the timestamp of the place's record. For a topic that was `recreated` since, `restamped`
        says that copies probably have new timestamps, and `new_key` is a key that no copy has.
        """
        reader, settings, place = self.reader, self.reader.cluster.settings, self.place
        offset, self._sought = place.offset, place.sought
        self._trail = place.trail or (Trail(written) if offset else Trail())
        first, end = await reader.bounds()
        gap: str | None
        if recreated:
            gap = "was deleted and created again, so votes that were never counted may be lost"
            self._sought, self._trail = self._sought or (self._trail if offset else None), Trail()
            reader.seek(first)
        else:
            gap = await reader.resume(offset, place.epoch, first, end)
        if gap and not settings.accept_gap:
            raise Failure(
                f"{reader.name} {gap}: start once with --accept-gap to go on without them, and {SEND_AGAIN}"
            )
        if self._sought and settings.resume_from is not None:
            chosen = await reader.offset_at(settings.resume_from)
            await self._skip(first, end if chosen < 0 else chosen, new_key)
        elif self._sought and recreated:
            await self._trust_timestamps(self._sought, first, end, restamped, new_key)
        if gap:
            if recreated or reader.position < offset:  # Other records have those offsets now.
                place.applied = []
            skipping = ", past any copies of records that were counted" if self._sought else ""
            log.warning("%s %s: going on from offset %d%s", reader.name, gap, reader.position, skipping)

    async def _skip(self, first: int, chosen: int, new_key: bytes | None) -> None:
        """Go to where the operator says that new records begin, unless one is known to come before."""
        self.reader.seek(first)
        while new_key and self.reader.position < chosen:
            records = await self.reader.read()
            keys = zip(records.offset.tolist(), records.pairs(), strict=True)
            chosen = min([chosen, *(offset for offset, (key, _) in keys if key == new_key)])
        self.reader.seek(chosen)
        self._sought, self._trail = None, Trail(time.time_ns() // 10**6)

    async def _trust_timestamps(
        self, sought: Trail, first: int, end: int, restamped: bool, new_key: bytes | None
    ) -> None:
        """Stop if the first record looks new, but may be a copy that was given a new timestamp."""
        if sought.newest > 1000 * time.time():
            raise self._undecided("that time has yet to come")
        while self.reader.position < end:
            try:
                records = await self.reader.read(1)
            except BatchTooLarge:
                continue
            if len(records.offset):
                looks_new = records.timestamp[0] > sought.newest and records.key.at(0) != new_key
                if looks_new and (restamped or self.reader.fetched.broker_timestamps):
                    raise self._undecided("a copy may have got new timestamps")
                break
        self.reader.seek(first)

    def _undecided(self, why: str) -> Failure:
        assert self._sought
        return Failure(
            f"{self.reader.name} was created again, and may hold copies of records that were counted up to "
            f"{self._sought.time}. Its timestamps don't tell, as {why}. Say where the new records begin: "
            "start once with --accept-gap and --resume-from start, end or a time"
        )
