"""A producer that goes on where another process stopped."""

from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import TopicPartition

from betarank.kafka.patches import transaction_state
from betarank.kafka.producer import Producer


class Identity(NamedTuple):
    """What Kafka knows an idempotent producer by."""

    id: int
    epoch: int


class ResumableProducer(Producer):
    """Kafka numbers each producer's records on each partition, and appends only the next in the sequence.

    So if two processes write the same records under one identity, each record is appended once. That holds
    even if a write of the first is still on its way, or the first is still running.
    """

    @property
    def identity(self) -> Identity:
        """Known after `start`."""
        state = transaction_state(self._producer)
        return Identity(state.producer_id, state.producer_epoch)

    def succeed(self, identity: Identity, topic: str, written: Sequence[int]) -> None:
        """Take over the identity of a producer that has written so many records to each partition.

        Call it before `start`.
        """
        state = transaction_state(self._producer)
        state.set_pid_and_epoch(*identity)
        for partition, count in enumerate(written):
            state.increment_sequence_number(TopicPartition(topic, partition), count)
