"""What release 0.1.0 stored becomes format 2, through a restart at any point."""

import base64
import gzip
import json
import math
import random
from pathlib import Path

import pytest

from betarank.columns.texts import Texts
from betarank.events.partitioner import partitions_of
from betarank.state.checksums import Damaged
from betarank.state.record_keys import FORMAT_1
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver, assert_no_stray_records

FOLDER = Path(__file__).parents[1] / "formats/1"


def read(name):
    return json.loads(gzip.decompress((FOLDER / name).read_bytes()))


def stored(partition):
    records = read("changelog.json.gz")
    return {
        key.encode(): base64.b64decode(value) for home, key, value in records if value and home == partition
    }


def of_partition(events, partition):
    homes = partitions_of(Texts.of([event.get("thread", "") for event in events]), 2)
    return [
        event for event, home in zip(events, homes, strict=True) if home == partition or "thread" not in event
    ]


@pytest.mark.parametrize("partition", [0, 1])
@pytest.mark.parametrize(("share", "memory"), [(1, math.inf), (2**-13, math.inf), (1, 1)])
def test_voters_statuses_and_erasures_survive(partition, share, memory):
    driver, events = Driver(memory=memory, changelog=stored(partition).items()), read("events.json.gz")
    while driver.state.head.migration:
        driver.state.take_changes(share)  # It is killed before this commits.
        driver.restart()
        assert not driver.checkpoint(share).rankings
        assert json.loads(driver.changelog[b"head"])["format"] == 2
        driver.restart()
    assert not any(map(FORMAT_1.fullmatch, driver.changelog))
    assert json.loads(bytes(driver.state.head.position)) == json.loads(stored(partition)[b"position"])

    driver.state.head.republish_from = ""  # The driver's topic starts empty.
    assert driver.settle() == Model(of_partition(events, partition)).groups()
    later = of_partition(list(random_events(random.Random(2), 900, threads=12, ending=0)), partition)
    driver.apply(later)
    assert driver.settle() == Model(of_partition(events, partition) + later).groups()
    assert_no_stray_records(driver)


@pytest.mark.parametrize("key", [b"threads/0", b"comments/0", b"votes/1", b"erased/0"])
def test_a_missing_page_is_named(key):
    driver = Driver(changelog=(stored(0) | {key: None}).items())
    with pytest.raises(Damaged, match=f"'{key.decode()}' is missing"):
        driver.checkpoint()
