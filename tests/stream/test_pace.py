from betarank.stream.memory import FIXED_BYTES, Memory
from betarank.stream.pace import CHECKPOINT_BYTES_MAX, CHECKPOINT_BYTES_MIN, Pace
from betarank.stream.status import PartitionStatus, Status


def after(pace, checkpoints, seconds, wanted_more=True):
    for _ in range(checkpoints):
        pace.adjust(seconds, wanted_more=wanted_more)
    return pace.budget


def test_the_budget_grows_only_under_a_backlog_and_falls_when_kafka_is_slow():
    pace = Pace(Memory(2**32, Status()), top=100)
    assert after(pace, 20, 0.01, wanted_more=False) == CHECKPOINT_BYTES_MIN
    assert after(pace, 20, 0.01) == CHECKPOINT_BYTES_MAX
    assert after(pace, 4, 20) == CHECKPOINT_BYTES_MIN


def test_the_partitions_with_a_backlog_share_the_workers_memory():
    def budget(busy):
        held = {number: PartitionStatus("active", lag=int(number < busy)) for number in range(64)}
        return after(Pace(Memory(2**30, Status(partitions=held)), top=100), 20, 0.01)

    assert budget(32) == budget(2) // 16
    assert 64 * budget(64) < (2**30 - FIXED_BYTES) / 8
