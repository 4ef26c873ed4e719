"""What we assume of the private parts of aiokafka and Faust."""

import asyncio
import os
import random
import time
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.metadata import MetadataRequest
from faust.assignor.partition_assignor import PartitionAssignor

from betarank.cli.library_variables import library_variables_hidden
from betarank.disk.folder import Folder
from betarank.disk.local_store import Bookmark
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.topics import Topics
from betarank.settings import Settings
from betarank.stream.app import TABLE, App
from tests.stream.variables import faust_variables


def test_sequence_numbers_wrap_as_kafkas_do():
    async def wrapped():
        transactions, partition = TransactionManager("id", 1000), TopicPartition("topic", 0)
        transactions.increment_sequence_number(partition, 2**31 - 2)
        transactions.increment_sequence_number(partition, 5)
        return transactions.sequence_number(partition)

    assert asyncio.run(wrapped()) == 3


def test_asking_about_a_topic_does_not_create_it():
    assert MetadataRequest(["topic"]).prepare({3: (0, 12)}).allow_auto_topic_creation is False


def app(folder=None, count=1):
    topics = Topics(*(Topic(role, "", [None] * count) for role in Topics._fields))
    return App(Cluster(Settings()), topics, count, folder)


def test_the_faust_table_holds_the_records_of_the_partitions_that_are_open(tmp_path):
    async def read():
        table = app(Folder(tmp_path, "id")).tables[TABLE]
        with table.data.partition(0) as first, table.data.partition(1) as second:
            first.write([(b"thread/t", b"one")], Bookmark(7, 0))
            second.write([(b"thread/u", b"two")], Bookmark(8, 0))
            assert table[b"thread/u"] == b"two" and len(table) == 2
            assert dict(table) == {b"thread/t": b"one", b"thread/u": b"two"}
            assert table.persisted_offset(TopicPartition("changelog", 1)) == 8
            with pytest.raises(KeyError):
                table[b"thread/v"]
            with pytest.raises(NotImplementedError):
                table.data[b"thread/v"] = b"three"
        assert b"thread/t" not in table

    asyncio.run(read())


def test_our_assignor_and_fausts_can_lead_one_group_in_turn():
    """Release 0.1.0 has Faust's, and both are in the group during a rolling upgrade."""

    async def rebalance_often():
        rng, members, topics = random.Random(0), {}, {"votes", "changelog"}
        cluster = SimpleNamespace(partitions_for_topic=lambda _: set(range(12)))
        for step in range(60):
            if len(members) > rng.randint(1, 8):
                del members[rng.choice(list(members))]
            else:
                faust = app(count=12)
                members[f"m{step}"] = rng.choice([faust.assignor, PartitionAssignor(faust, replicas=1)])
            assert len({(member.name, member.version) for member in members.values()}) == 1
            claims = {name: member.metadata(topics) for name, member in members.items()}
            for name, answer in rng.choice(list(members.values())).assign(cluster, claims).items():
                members[name].on_assignment(answer)
            owned = [place for member in members.values() for place in member.assigned_actives()]
            assert sorted(owned) == [(topic, number) for topic in sorted(topics) for number in range(12)]

    asyncio.run(rebalance_often())


def test_faust_does_not_mind_that_its_consumer_never_fetches(caplog):
    async def check_after_an_hour():
        consumer = app().consumer
        consumer._thread.time_started = time.monotonic() - 3600
        consumer.verify_event_path(time.monotonic(), TopicPartition("votes", 0))

    asyncio.run(check_after_an_hour())
    assert not caplog.text


def test_hiding_variables_leaves_the_environment_as_it_was(monkeypatch):
    for name, value in faust_variables().items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    with library_variables_hidden():
        assert "F_LOOP" not in os.environ and "PATH" in os.environ
    assert os.environ == before
