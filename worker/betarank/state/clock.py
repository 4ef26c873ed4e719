"""Event times, which order an erasure or a ban among the votes and closings of other partitions.

A time is a record's timestamp in 1,024ths of a millisecond, raised where needed so that times never fall
within a partition of the votes topic. So they agree with its offsets, whatever the producers' clocks say.
Rows that release 0.1.0 stored have the time 0.
"""

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel
from betarank.events.batch import Kind

TICKS_A_MILLISECOND = 1024


@kernel
def event_times(timestamps: Ints, kinds: Ints, clock: int, now_ms: int) -> tuple[Ints, int]:
    """Each event's time, and the clock after them, which is the least time that a later event can get.

    A timestamp that is missing or in the future counts as `now_ms`. Otherwise one producer's mistake would
    hold the clock in the future.
    """
    times = np.empty(len(kinds), np.int64)
    for i in range(len(kinds)):
        about_voter = kinds[i] == Kind.ERASE or kinds[i] == Kind.VOTER
        # An erasure or a ban gets half a millisecond more, so that it follows other partitions' events of the
        # same millisecond. It also moves the clock on, so that this partition's next event comes strictly
        # after it.
        milliseconds = timestamps[i] if 0 < timestamps[i] < now_ms else now_ms
        ticks = milliseconds * TICKS_A_MILLISECOND + about_voter * TICKS_A_MILLISECOND // 2
        times[i] = max(clock, ticks)
        clock = times[i] + about_voter
    return times, clock
