"""Probing parts that may be down. Each probe has a timeout, and its failure is reported as a problem."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from betarank.admin.status.report import Findings
from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange
from betarank.settings import Settings
from betarank.state.checksums import Damaged
from betarank.store.engines import Unavailable
from betarank.stream.layout import PARTITIONS_AT_ONCE

# Seconds for one probe. It is just over the timeouts for connecting to Kafka and SQL, whose errors say more.
LOOK_SECONDS = 5
# Seconds for which a topic's leaders are taken as known.
_METADATA_SECONDS = 2

T = TypeVar("T")


class CachingCluster(Cluster):
    """Caches metadata briefly. Each new reader asks for its topic's, which is slow with many partitions."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._described: dict[tuple[str, ...], tuple[float, dict[str, Topic]]] = {}

    async def describe(self, names: list[str], seconds: float = REQUEST_SECONDS) -> dict[str, Topic]:
        key, now = tuple(names), time.monotonic()
        if key not in self._described or now > self._described[key][0]:
            self._described[key] = now + _METADATA_SECONDS, await super().describe(names, seconds)
        return self._described[key][1]


@asynccontextmanager
async def looking_at(
    what: str, problems: Findings, seconds: float | None = LOOK_SECONDS
) -> AsyncIterator[None]:
    """If the block fails or times out, add "cannot see `what`" to the problems and go on after it."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        problems.add(f"cannot see {what}: no answer in {seconds} s")
    except (Failure, Transient, Unavailable, OutOfRange, Damaged) as error:
        problems.add(f"cannot see {what}: {error}")


async def look_at_each(items: Iterable[T], look: Callable[[T], Awaitable[None]]) -> None:
    """Call `look` on each item, a few at a time. An item is skipped if Kafka gives a transient error."""
    waiting = iter(items)

    async def look_at_some() -> None:
        for item in waiting:
            with suppress(Transient, OutOfRange):
                await look(item)

    tasks = [asyncio.create_task(look_at_some()) for _ in range(PARTITIONS_AT_ONCE)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
