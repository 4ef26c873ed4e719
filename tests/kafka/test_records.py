"""Batches that aiokafka writes unpack to the same records."""

import struct

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from betarank.errors import Failure
from betarank.kafka.compression import UNPACKED_BYTES_MAX
from betarank.kafka.errors import Transient
from betarank.kafka.patches import crc32c
from betarank.kafka.records import BatchTooLarge, Fetched, as_bytes, parse_headers

BLOBS = st.none() | st.binary(max_size=200)
RECORDS = st.tuples(BLOBS, BLOBS, st.lists(st.tuples(st.text(max_size=5), BLOBS), max_size=2))


def batch(base, records, codec=0, producer=-1):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 2**30)
    for delta, (key, value, headers) in enumerate(records):
        builder.append(delta, 1000 * delta, key, value, headers)
    return struct.pack(">q", base) + builder.build()[8:]


def sealed(data):
    data[8:12], data[17:21] = struct.pack(">i", len(data) - 12), struct.pack(">I", crc32c(bytes(data[21:])))
    return bytes(data)


def marker(offset, producer, kind):
    data = bytearray(batch(offset, [(struct.pack(">hh", 0, kind == "commit"), bytes(6), [])], 0, producer))
    data[22] |= 0x20
    if kind == "abort with a delete horizon":  # As a broker's cleaner rewrote it.
        data[61:64] = bytes.fromhex("26 00 e989b352")
    return sealed(data[:57] + bytes(4) if kind == "emptied" else data)


def admit(fetched):
    """Come to a large batch, and let it be unpacked."""
    assert not len(fetched.take().offset) and fetched.waiting
    fetched.admitted = True


def read_all(data, position=0, aborted=(), count=3000):
    """The offset, key, value and headers of each record, and the position after them."""
    fetched, found = Fetched(data, position, list(aborted)), []
    while not fetched.exhausted:
        records = fetched.take(count)
        assert len(records.offset) <= count
        columns = records.offset.tolist(), as_bytes(records.key), as_bytes(records.value)
        found += zip(*columns, map(parse_headers, as_bytes(records.headers)), strict=True)
        if len(found) % 3 == 0:
            fetched.drop()
        assert not found or fetched.position > found[-1][0]
    return found, fetched.position


@given(st.lists(st.tuples(st.lists(RECORDS, min_size=1), st.integers(0, 4)), min_size=1), st.data())
def test_records_from_any_position_of_batches_in_any_codec_in_any_steps(batches, data):
    fetched, expected = b"", []
    for records, codec in batches:
        fetched += batch(len(expected), records, codec)
        expected += [(len(expected) + delta, *record) for delta, record in enumerate(records)]
    position, count = data.draw(st.integers(0, len(expected) - 1)), data.draw(st.integers(1, 20))
    cut = batch(len(expected), [(b"k", b"v", [])])[: data.draw(st.integers(0, 68))]
    assert read_all(fetched + cut, position, count=count) == (expected[position:], len(expected))


@pytest.mark.parametrize("abort", ["abort", "abort with a delete horizon"])
def test_aborted_records_and_markers_are_passed_over_whatever_compaction_made_of_them(abort):
    def value(offset, producer):
        return batch(offset, [(None, b"%d" % offset, [])], producer=producer)

    fetched = marker(0, 7, "emptied") + value(1, 7) + value(2, 8) + marker(3, 7, abort) + value(4, 7)
    records, end = read_all(fetched + marker(5, 7, "commit") + marker(6, 8, "commit"), 0, [(7, 1)])
    assert ([record[0] for record in records], end) == ([2, 4], 7)


def test_a_step_ends_at_its_size():
    fetched = Fetched(batch(0, [(None, bytes(1000), [])] * 10), 0, [])
    assert (fetched.take(size=2500).offset.tolist(), fetched.position) == ([0, 1, 2], 3)


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_that_unpacks_past_the_limit_is_passed_over_alone(codec):
    small, half = [(None, b"v", [])], (None, bytes(UNPACKED_BYTES_MAX // 2), [])
    bomb = batch(1, [half, half], codec)
    fetched = Fetched(batch(0, small) + bomb + batch(3, [half], codec), 0, [])
    assert fetched.take().offset.tolist() == [0]
    admit(fetched)
    with pytest.raises(BatchTooLarge, match="offsets 1 to 2 unpacks to more than 32 MiB") as raised:
        fetched.take()
    assert (raised.value.batch, fetched.position) == (bomb, 3)
    admit(fetched)
    assert fetched.take().offset.tolist() == [3] and fetched.exhausted


@pytest.mark.parametrize("codec", [0, 4])
def test_the_records_of_one_step_do_not_keep_a_large_batch_in_memory(codec):
    sent = [(b"%d" % number, bytes([number]) * 2**19, [("name", b"x")]) for number in range(6)]
    fetched = Fetched(batch(0, sent, codec), 0, [])
    admit(fetched)
    for key, value, headers in sent:
        records = fetched.take(1)
        assert list(records.pairs()) == [(key, value)] and parse_headers(records.headers.at(0)) == headers
        assert records.value.data.base is None and len(records.value.data) < 2**20
    assert fetched.exhausted


def test_a_header_name_that_is_not_utf8_is_no_poison():
    data = bytearray(batch(0, [(None, b"v", [("name", b"x")])]).replace(b"name", b"na\xffe"))
    assert read_all(sealed(data))[0] == [(0, None, b"v", [("na\ufffde", b"x")])]


def test_a_damaged_batch_is_refused():
    with pytest.raises(Transient, match="checksum"):
        read_all(batch(0, [(None, b"value", [])]).replace(b"value", b"vaIue"))


def test_an_old_message_format_is_named_however_short_its_message():
    with pytest.raises(Failure, match="message format 1"):
        read_all(struct.pack(">qiib", 0, 22, 0, 1) + bytes(17))
