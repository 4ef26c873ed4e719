"""The forwarded topic can hold parcels of the last release while its workers are replaced."""

import msgspec
import numpy as np

from betarank.state.clock import TICKS_A_MILLISECOND
from betarank.stream import parcels
from tests.stream.test_trail import records


def test_a_parcel_keeps_its_records_times_and_one_without_any_gets_its_own():
    [parcel] = parcels.pack(3, records([1, 2], "vote"), np.array([10, 20]))
    origin, unpacked, times = parcels.unpack(parcel, 99)
    assert (origin, unpacked.value.strings(), times.tolist()) == (3, ["vote", "vote"], [10, 20])
    fields = msgspec.msgpack.decode(parcel)
    del fields["times"]
    assert parcels.unpack(msgspec.msgpack.encode(fields), 99)[2].tolist() == [99 * TICKS_A_MILLISECOND] * 2
