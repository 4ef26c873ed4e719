"""Junk is rejected in bounded memory, and the good votes around it count. benchmarks/floods.py times it."""

import sys

import pytest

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
