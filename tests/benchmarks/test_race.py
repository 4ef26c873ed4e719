from collections import defaultdict

from benchmarks.race import bulk, loads
from benchmarks.race.ratios import ratios
from tests import servers
from tests.integration.site import Site


def test_a_bulk_send_writes_what_a_producer_would(brokers, tmp_path, monkeypatch):
    monkeypatch.setattr(loads, "CHUNK_VOTES", 12_000)
    load = loads.make("replies", votes=20_000, seed=1)

    def written(send):
        with servers.fresh_prefix(brokers) as prefix:
            site, partitions = Site(brokers, prefix, tmp_path), defaultdict(list)
            for partition in range(site.partitions):  # A new partition may have no leader yet.
                site.send([b"first"], partition=partition)
            send(site.producer(), site.topic("votes"))
            for record in site.records("votes"):
                partitions[record.partition()].append((record.offset(), record.key(), record.value()))
            return partitions

    def one_by_one(producer, topic):
        for key, value in load.records():
            producer.produce(topic, value, key)
        producer.flush()

    expected = written(one_by_one)
    assert max(map(len, expected.values())) > 2 * bulk.BATCH_RECORDS
    assert written(lambda _, topic: bulk.send(brokers, topic, load.chunks())) == expected


def test_ratios_pair_the_runs_of_one_seed():
    rates = {"betarank": (10, 60, 30), "streams": (10, 10, 15)}
    lines = [
        {"runner": runner, "seed": seed, "votes_per_s": rate}
        for runner, each in rates.items()
        for seed, rate in enumerate(each, 1)
    ]
    assert ratios(lines) == ["betarank / streams, votes_per_s: 2.00 (1.00 to 6.00)"]
