"""Using Kafka from a command. A worker retries without end, but here someone waits for a clear error."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager

from betarank.admin.progress import Progress
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange, Reader

# Seconds to wait behind an open transaction. Kafka aborts that of a dead worker after a minute.
TRANSACTION_SECONDS = 90
# Seconds between two looks at a reader's progress.
_LOOK_SECONDS = 0.2


async def find_topics(cluster: Cluster, *roles: str) -> list[Topic]:
    """Check the connection, and return the topics of these roles, which must exist."""
    await cluster.greet()
    names = [f"{cluster.settings.prefix}.{role}" for role in roles]
    topics = await cluster.describe(names)
    if missing := [name for name in names if name not in topics]:
        raise Failure(f"{missing[0]} does not exist: check --prefix, and that a worker has run")
    return [topics[name] for name in names]


@contextmanager
def kafka_faults(advice: str) -> Iterator[None]:
    """Turn a transient error into a `Failure` whose message ends with this advice."""
    try:
        yield
    except Transient as error:
        raise Failure(f"cannot use Kafka: {error}. {advice}") from None
    except OutOfRange as error:
        raise Failure(f"Kafka removed records while they were read: {error}. {advice}") from None


class StallDetector:
    """For a reader that has records ahead. `check` fails if an open transaction holds it up for too long."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._position, self._moved_at = reader, reader.position, time.monotonic()

    def check(self) -> None:
        if self._reader.position != self._position:
            self._position, self._moved_at = self._reader.position, time.monotonic()
        elif time.monotonic() - self._moved_at > TRANSACTION_SECONDS:
            raise Failure(
                f"{self._reader.name} has a transaction hanging at offset {self._position}: see "
                '"A hanging transaction" in docs/operating.md'
            )


async def unless_stuck(
    reader: Reader, reading: Coroutine[None, None, None], progress: Progress = lambda _: None
) -> None:
    """Run `reading`, which uses this reader, and report its progress. Fail if the reader stalls."""
    with closing(reader):
        task, stall = asyncio.create_task(reading), StallDetector(reader)
        try:
            while not (await asyncio.wait([task], timeout=_LOOK_SECONDS))[0]:
                progress(min(reader.position / max(reader.end, 1), 1))
                stall.check()
        finally:
            task.cancel()
        task.result()
