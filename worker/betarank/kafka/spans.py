"""Which offsets each partition of a topic holds, as far as its leaders tell."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from betarank.kafka.cluster import GREETING_SECONDS, Cluster, Topic
from betarank.kafka.errors import Transient, raise_for
from betarank.kafka.requests import EARLIEST, LATEST, READ_COMMITTED, READ_UNCOMMITTED, offsets_at


class Span(NamedTuple):
    first: int
    stable: int
    """Where the first open transaction starts, or else the end."""
    end: int


async def spans(cluster: Cluster, topic: Topic) -> dict[int, Span]:
    """In order. A partition is left out if it has no leader, or none that answers."""
    found: dict[int, Span] = {}

    async def ask(leader: tuple[str, int], time: int, isolation: int) -> dict[int, int]:
        request = offsets_at(topic.name, topic.led_by(leader), time, isolation)
        [(_, answers)], offsets = (await cluster.ask_broker(leader, request, GREETING_SECONDS)).topics, {}
        for number, code, _, offset in answers:
            with suppress(Transient):
                raise_for(code, topic.name)
                offsets[number] = offset
        return offsets

    async def add_those_of(leader: tuple[str, int]) -> None:
        with suppress(Transient):
            first = await ask(leader, EARLIEST, READ_UNCOMMITTED)
            stable = await ask(leader, LATEST, READ_COMMITTED)
            end = await ask(leader, LATEST, READ_UNCOMMITTED)
            for number in first.keys() & stable.keys() & end.keys():
                found[number] = Span(first[number], stable[number], end[number])

    await asyncio.gather(*map(add_those_of, set(filter(None, topic.leaders))))
    return dict(sorted(found.items()))
