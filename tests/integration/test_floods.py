"""Junk is rejected in bounded memory, and the good votes around it count. benchmarks/floods.py times it."""

import asyncio
import sys
import tracemalloc

import pytest

from betarank.kafka import fetch_memory
from betarank.kafka.cluster import Cluster
from betarank.kafka.reader import Reader
from betarank.kafka.records import Fetched
from betarank.settings import Settings
from tests.integration.floods import peak_bytes, send_batches
from tests.integration.operating import HOME, counted, metrics, upvotes
from tests.integration.site import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def test_a_flood_of_empty_records_is_taken_in_steps(site):
    worker, records = site.worker(), 250_000
    before = peak_bytes(worker)
    send_batches(site, range(site.partitions), [b""] * records)
    site.send(upvotes(3))
    site.settles_on(counted(3))
    eventually(lambda: metrics(worker)["betarank_rejects_total"] == site.partitions * records)
    assert peak_bytes(worker) - before < 300 * 2**20  # All at once they would take twice that.
    assert worker.output().count("as no-value") == 1


def test_large_batches_are_unpacked_one_at_a_time(site):
    site.partitions = 8
    worker, records = site.worker(), 4
    before = peak_bytes(worker)
    send_batches(site, range(site.partitions), [bytes(7 * 2**20)] * records)
    site.send(upvotes(3))
    site.settles_on(counted(3))
    eventually(lambda: metrics(worker)["betarank_rejects_total"] == site.partitions * records)
    assert peak_bytes(worker) - before < 90 * 2**20  # All at once they would take 224 MiB.


def test_more_readers_with_a_backlog_fetch_less_each(site, monkeypatch):
    async def held_by_readers():
        cluster, name = Cluster(Settings(brokers=site.brokers)), site.topic("votes")
        topic = (await cluster.describe([name]))[name]
        readers = [Reader(cluster, topic, 0) for _ in range(32)]
        before = tracemalloc.get_traced_memory()[0]
        try:
            await asyncio.gather(*(reader.read(1) for reader in readers))
            await asyncio.sleep(0.5)  # For any second fetches.
            return tracemalloc.get_traced_memory()[0] - before
        finally:
            for reader in readers:
                reader.close()

    monkeypatch.setattr(fetch_memory, "ALL_FETCHES_BYTES", 2**23)
    monkeypatch.setattr(fetch_memory, "ALL_UNPACKED_BYTES", 2**20)
    site.send([bytes(1000)] * 3000, {"batch.size": 20_000}, partition=0)
    Fetched(b"", 0, []).take()  # Loading its kernel takes memory too.
    tracemalloc.start()
    try:
        assert 2**23 < asyncio.run(held_by_readers()) < 12 * 2**20
    finally:
        tracemalloc.stop()


def test_a_bomb_is_rejected_with_its_offsets(site):
    site.partitions = 2
    site.send(upvotes(1))
    send_batches(site, [HOME], [bytes(2**20)] * 100)
    site.send(upvotes(1))
    site.worker()
    site.settles_on(counted(2))
    [(batch, headers)] = site.rejected()
    assert len(batch) < 10_000 and "more than 32 MiB" in headers.pop("betarank.message")
    assert headers == {
        "betarank.reason": "batch-too-large",
        "betarank.partition": str(HOME),
        "betarank.offset": "1",
        "betarank.last-offset": "100",
    }
