"""The forwarded topic can hold parcels of the last release while its workers are replaced."""

import msgspec
import numpy as np

from betarank.state.clock import TICKS_A_MILLISECOND
from betarank.stream import parcels
from tests.stream.test_trail import records


def test_a_parcel_keeps_its_records_times_and_one_without_any_gets_its_own():
    [parcel] = parcels.pack(parcels.Parcel(3, 7, records([1, 2], "vote"), np.array([10, 20])), np.arange(2))
    origin, checkpoint, unpacked, times = parcels.unpack(parcel, 99)
    assert (origin, checkpoint, unpacked.value.strings(), times.tolist()) == (
        3,
        7,
        ["vote", "vote"],
        [10, 20],
    )
    fields = msgspec.msgpack.decode(parcel)
    del fields["times"], fields["checkpoint"]
    assert parcels.unpack(msgspec.msgpack.encode(fields), 99).times.tolist() == [99 * TICKS_A_MILLISECOND] * 2
