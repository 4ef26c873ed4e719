"""How much one checkpoint may write."""

from betarank.kafka.records import STEP_BYTES, STEP_RECORDS
from betarank.state.partition import CHECKPOINT_BYTES_MAX
from betarank.stream.memory import Memory

# Bytes that a checkpoint may always write. They get through under any sensible quota.
CHECKPOINT_BYTES_MIN = 2**18
# Seconds to write a checkpoint and wait out its throttle, past which the next is smaller.
SLOW_SECONDS = 5
# The same, below which the next may be much larger.
QUICK_SECONDS = 0.25
# Bytes that one event can add to a checkpoint, as a rule: a manifest, and a ranking of up to 100.
_EVENT_BYTES = 1024


class Pace:
    """A budget of bytes. It starts small, grows while Kafka keeps up, and falls when a quota slows us."""

    def __init__(self, memory: Memory, top: int) -> None:
        self._event_bytes = max(_EVENT_BYTES, top * _EVENT_BYTES // 100)
        self._memory, self._for_kafka = memory, CHECKPOINT_BYTES_MIN

    @property
    def budget(self) -> int:
        return max(CHECKPOINT_BYTES_MIN, min(self._for_kafka, self._memory.checkpoint_bytes))

    @property
    def step(self) -> tuple[int, int]:
        """The records, and bytes of them, to take in between two looks at the budget."""
        return min(STEP_RECORDS, self.budget // self._event_bytes), min(STEP_BYTES, self.budget // 8)

    @property
    def share(self) -> float:
        """The budget, as a share of the largest."""
        return self.budget / CHECKPOINT_BYTES_MAX

    @property
    def kafka_keeps_up(self) -> bool:
        return self._for_kafka == CHECKPOINT_BYTES_MAX

    def adjust(self, seconds: float, *, wanted_more: bool) -> None:
        """After a checkpoint whose writing took this long."""
        if seconds > SLOW_SECONDS:
            self._for_kafka = max(self.budget // 4, CHECKPOINT_BYTES_MIN)
        elif wanted_more:
            self._for_kafka = min(
                self._for_kafka * (4 if seconds < QUICK_SECONDS else 2), CHECKPOINT_BYTES_MAX
            )
