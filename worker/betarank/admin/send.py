"""Producing checked events to the votes topic."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import repeat

from betarank.admin.resume import AnonymousVotes, Token, end_offsets, find_written, header_of
from betarank.admin.routing import Step, steps
from betarank.errors import BadInput, Failure
from betarank.events.batch import Batch
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.records import Header
from betarank.kafka.resumable import ResumableProducer
from betarank.kafka.topics import ensure_topics
from betarank.settings import Settings

# Seconds from the acknowledgement of an erasure or a ban to the next write, even another command's.
# Workers order it against other partitions' records by timestamp, and count a record of the same millisecond
# as earlier. So the next record must get a later one.
VOTER_PAUSE_SECONDS = 0.002


def send(settings: Settings, batches: Iterable[Batch], *, create: bool = True) -> None:
    """May create the votes topic. Returns once Kafka has acknowledged every event."""

    async def run() -> None:
        async with _connected(settings, create) as (_, votes, producer):
            await producer.start()
            for step in steps(batches, len(votes.leaders)):
                await _write(producer, votes, step, [])

    asyncio.run(run())


def send_file(
    settings: Settings, batches: Iterable[Batch], checksum: int | None, announce: Callable[[Token], None]
) -> None:
    """Like `send`, but before the first write it announces a token with which `resume` can finish."""

    async def run() -> None:
        async with _connected(settings, create=True) as (cluster, votes, producer):
            await producer.start()
            announce(Token(votes.id, producer.identity, checksum, await end_offsets(cluster, votes)))
            for step in steps(batches, len(votes.leaders)):
                await _write(producer, votes, step, [header_of(producer.identity)])

    asyncio.run(run())


def resume(
    settings: Settings,
    batches: Callable[[], Iterable[Batch]],
    checksum: int | None,
    token: Token,
    announce: Callable[[Token], None],
) -> int:
    """Write those of the events that the votes topic lacks. Returns how many were left out."""
    is_query = checksum is None

    async def run() -> int:
        async with _connected(settings, create=False) as (cluster, votes, producer):

            def all_steps() -> Iterator[Step]:
                return steps(batches(), len(votes.leaders))

            written, anonymous, left_out = await find_written(cluster, votes, token), None, 0
            if is_query and not written.is_start_of(all_steps()):
                anonymous = AnonymousVotes()
                written = await find_written(cluster, votes, token, anonymous.add)
                anonymous.check_all_among(all_steps())
            producer.succeed(token.producer, votes.name, written.counts)
            await producer.start()
            announce(token)
            for step in all_steps():
                rest = (anonymous or written).rest_of(step)
                await _write(producer, votes, rest, [header_of(token.producer)])
                written.add(rest)
                left_out += sum(map(len, step.values.values())) - sum(map(len, rest.values.values()))
            if is_query:
                written.check_against(await find_written(cluster, votes, token))
            else:
                written.check_all_skipped()
            return left_out

    if checksum != token.file_checksum:
        what = "query" if is_query else "file"
        raise BadInput(f"the {what} differs from what this send began with, so nothing was sent")
    return asyncio.run(run())


@asynccontextmanager
async def _connected(
    settings: Settings, create: bool
) -> AsyncIterator[tuple[Cluster, Topic, ResumableProducer]]:
    cluster, name = Cluster(settings), f"{settings.prefix}.votes"
    await cluster.greet()
    producer = ResumableProducer(cluster)
    try:
        if not create and not await cluster.describe([name]):
            raise Failure(f"{name} does not exist: check --prefix and --brokers")
        [votes] = await ensure_topics(cluster, ("votes",))
        yield cluster, votes, producer
    except Transient as error:
        raise Failure(f"cannot write to {name}: {error}") from None
    finally:
        await producer.close()


async def _write(producer: ResumableProducer, votes: Topic, step: Step, headers: list[Header]) -> None:
    await producer.write(
        {
            (votes.name, partition): zip(step.keys[partition], values, repeat(headers))
            for partition, values in step.values.items()
        }
    )
    # Even a sleep of 0 lets a Ctrl-C through while steps are being skipped.
    await asyncio.sleep(VOTER_PAUSE_SECONDS if step.about_voters and step.values else 0)
