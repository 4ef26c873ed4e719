"""The stored records: they check themselves, and the kernels that pack them agree with plain Python."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from betarank.columns.varints import get_fields, put_fields
from betarank.order.methods import Method
from betarank.state import bloom
from betarank.state.audit import audit
from betarank.state.changelog import MemoryStore
from betarank.state.checksums import Damaged
from betarank.state.entries import ENTRY
from betarank.state.partition import PartitionState
from tests.reference_threads import random_events
from tests.state.driver import Driver, as_batch


@pytest.fixture(scope="module")
def versions():
    """The changelog after each of two checkpoints. It has records of every kind."""
    rng, driver, kept = random.Random(1), Driver(), []
    for _ in range(2):
        driver.apply(list(random_events(rng, 600, threads=4, comments=40, voters=300, ending=0)))
        driver.apply([{"type": "thread", "thread": "t0", "status": "closed"}])
        driver.checkpoint(tidy=False)
        kept.append(dict(driver.changelog))
    kinds = {key.partition(b"/")[0] for key in driver.changelog}
    assert kinds == {b"head", b"thread", b"voters", b"filter", b"tallies", b"chore", b"roster"}
    return kept


def refusal(records):
    with pytest.raises(Damaged) as damage:
        audit(MemoryStore(records.items()), runs=True)
    return str(damage.value)


def test_any_missing_or_damaged_record_is_named(versions):
    rng, records = random.Random(1), versions[-1]
    for key, value in records.items():
        at = rng.randrange(len(value))
        flipped = value[:at] + bytes([value[at] ^ 1 << rng.randrange(8)]) + value[at + 1 :]
        assert refusal(records | {key: None}) == f"the record {key.decode()!r} is missing"
        for damaged in (flipped, value[:at], value + b"\0"):
            assert refusal(records | {key: damaged}) == f"the record {key.decode()!r} is damaged"


def test_an_outdated_or_misplaced_record_is_found(versions):
    old, new = versions
    changed = [key for key in old.keys() & new.keys() if old[key] != new[key]]
    assert len(changed) > 3
    for key in changed:
        assert refusal(new | {key: old[key]})
    assert "'thread/t1' is damaged" in refusal(new | {b"thread/t1": new[b"thread/t2"]})


@pytest.mark.parametrize("kind", [b"voters/t1", b"filter/t1", b"tallies/t1"])
def test_a_part_that_is_lost_later_stops_the_checkpoint_that_needs_it(versions, kind):
    records = {key: value for key, value in versions[-1].items() if not key.startswith(kind)}
    state = PartitionState(MemoryStore(records.items()), Method())
    with pytest.raises(Damaged, match=kind.decode()):
        state.apply(
            as_batch(random_events(random.Random(1), 600, threads=4, comments=40, voters=300, ending=0))
        )
        state.take_changes()


def plain_varint(number):
    value, out = 2 * number if number >= 0 else -2 * number - 1, b""
    while value >= 128:
        value, out = value >> 7, out + bytes([value & 127 | 128])
    return out + bytes([value])


@given(st.lists(st.just(0) | st.integers(-(2**63), 2**63 - 1), max_size=20))
def test_fields_are_packed_as_documented_and_later_ones_read_as_zero(fields):
    out, read = np.zeros(300, np.uint8), np.ones(len(fields) + 2, np.int64)
    end = put_fields(out, 0, np.array(fields, np.int64))
    mask = sum(bool(field) << bit for bit, field in enumerate(fields))
    assert out[:end].tobytes() == b"".join(map(plain_varint, [mask, *filter(None, fields)]))
    assert (get_fields(out, 0, read), read.tolist()) == (end, [*fields, 0, 0])


def test_a_filter_passes_all_its_entries_and_few_others():
    rng, entries, blocks = np.random.default_rng(1), np.zeros(12_000, ENTRY), 2000 // bloom.BLOCK_ENTRIES
    entries["voter"], entries["comment"] = rng.integers(-(2**63), 2**63, 12_000), rng.integers(9, size=12_000)
    words = np.zeros(blocks * bloom.BLOCK_WORDS, np.uint32)
    for entry in entries[:2000]:
        bloom.add_to_filter(words, bloom.block_of(entry, blocks), entry)
    passed = [bloom.may_hold(words, bloom.block_of(entry, blocks), entry) for entry in entries]
    assert all(passed[:2000]) and sum(passed[2000:]) < 30
