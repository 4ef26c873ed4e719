"""Readers that share a `FetchMemory`, each with one fetch of made-up batches."""

import asyncio
import tracemalloc

import pytest

from betarank.kafka import fetch_memory as limits
from betarank.kafka.compression import UNPACKED_BYTES_MAX
from betarank.kafka.fetch_memory import FetchMemory
from betarank.kafka.records import Fetched
from tests.kafka.test_records import batch

ZSTD = 4


def packed(count, size):
    return batch(0, [(None, bytes([number]) * size, []) for number in range(count)], ZSTD)


async def step(fetch_memory, fetched):
    """The first byte of the next value."""
    while not len((records := fetch_memory.take(fetched, 1, 1)).offset):
        await fetch_memory.admit(fetched)
    return int(records.value.data[records.value.start[0]])


async def read_all(fetch_memory, data):
    fetched, found = Fetched(data, 0, []), []
    while not fetched.exhausted:
        found.append(await step(fetch_memory, fetched))
        await asyncio.sleep(0)
    return found


@pytest.mark.parametrize("turn_seconds", [0, 100])
@pytest.mark.parametrize(
    ("readers", "size", "most"), [(100, 2**18, limits.ALL_UNPACKED_BYTES), (10, 2**22, UNPACKED_BYTES_MAX)]
)
def test_any_number_of_readers_get_every_record_in_bounded_memory(
    monkeypatch, turn_seconds, readers, size, most
):
    async def read_side_by_side():
        fetch_memory = FetchMemory()
        return await asyncio.gather(*(read_all(fetch_memory, data) for _ in range(readers)))

    monkeypatch.setattr(limits, "LARGE_TURN_SECONDS", turn_seconds)
    data = packed(5, size)
    Fetched(b"", 0, []).take()  # Loading its kernel takes memory too.
    tracemalloc.start()
    try:
        assert asyncio.run(read_side_by_side()) == [[0, 1, 2, 3, 4]] * readers
        assert tracemalloc.get_traced_memory()[1] < most + 4 * 2**20
    finally:
        tracemalloc.stop()


def test_a_reader_that_stalls_in_a_large_batch_holds_up_nobody(monkeypatch):
    async def read():
        fetch_memory, large = FetchMemory(), packed(3, 2**20)
        stalled = Fetched(large, 0, [])
        assert await step(fetch_memory, stalled) == 0
        assert await read_all(fetch_memory, packed(3, 10)) == [0, 1, 2] and stalled.unpacked_bytes
        assert await read_all(fetch_memory, large) == [0, 1, 2] and not stalled.unpacked_bytes
        assert await step(fetch_memory, stalled) == 1

    monkeypatch.setattr(limits, "LARGE_TURN_SECONDS", 0.01)
    asyncio.run(read())
