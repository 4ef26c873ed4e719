"""Looking at parts that may be down: each look is short, and one that fails is a finding like any other."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from betarank.admin.status.report import Findings
from betarank.errors import Failure
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange
from betarank.state.checksums import Damaged
from betarank.store.engines import Unavailable
from betarank.stream.layout import PARTITIONS_AT_ONCE

# Seconds for one look. It is just over the time to connect to Kafka or SQL, whose errors say more.
LOOK_SECONDS = 5

T = TypeVar("T")


@asynccontextmanager
async def looking_at(
    what: str, problems: Findings, seconds: float | None = LOOK_SECONDS
) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        problems.add(f"cannot see {what}: no answer in {seconds} s")
    except (Failure, Transient, Unavailable, OutOfRange, Damaged) as error:
        problems.add(f"cannot see {what}: {error}")


async def look_at_each(items: Iterable[T], look: Callable[[T], Awaitable[None]]) -> None:
    """A few at a time. An item that Kafka can't give just now is passed over."""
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
