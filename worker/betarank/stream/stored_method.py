"""Checking --method and --prior against every partition at the start, whichever this worker will get."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress

from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange
from betarank.kafka.tail import last_value
from betarank.state.checksums import Damaged
from betarank.state.head import Head, other_method
from betarank.state.keys import HEAD

log = logging.getLogger(__name__)

# Partitions read at once. Each takes a connection.
PARTITIONS_AT_ONCE = 16
# Seconds for all of them. One broker that is down must not keep a worker from the other partitions.
CHECK_SECONDS = 10


async def check_stored_method(cluster: Cluster, changelog: Topic) -> None:
    settings = cluster.settings
    if settings.rerank:
        return
    partitions: dict[str, list[int]] = defaultdict(list)
    for partition, value in sorted((await _last_heads(cluster, changelog)).items()):
        with suppress(Damaged):  # Its owner will say so.
            partitions[Head.load(value).flags].append(partition)
    if len(partitions) > 1:
        found = ", but ".join(f"{flags} on partitions {numbers}" for flags, numbers in partitions.items())
        raise Failure(
            f"the stored rankings use {found}, as a --rerank has not reached them all: stop every worker, "
            "then start them all with the method and prior that you want, and --rerank"
        )
    for flags in partitions.keys() - {Head(settings.method, settings.prior, settings.top).flags}:
        raise other_method(flags)


async def _last_heads(cluster: Cluster, changelog: Topic) -> dict[int, bytes]:
    """Of the partitions that have one and can be read. Each partition's owner checks it again."""
    heads, waiting = {}, iter(range(len(changelog.leaders)))

    async def read_some() -> None:
        for partition in waiting:
            with suppress(Transient, OutOfRange):
                if value := await last_value(cluster, changelog, partition, HEAD):
                    heads[partition] = value

    try:
        async with asyncio.timeout(CHECK_SECONDS), asyncio.TaskGroup() as tasks:
            for _ in range(PARTITIONS_AT_ONCE):
                tasks.create_task(read_some())
    except TimeoutError:
        log.info("Kafka is slow, so the method and prior are checked on %d partitions for now", len(heads))
    return heads
