"""All that a partition's owner and its SQL copier have in common.

The owner changes the state in memory before Kafka has committed the change, and SQL must only ever get what
is committed. So the two take turns.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from betarank.state.head import Head
from betarank.state.partition import PartitionState


class Abandoned(Exception):
    """A checkpoint has failed, so the state in memory may be ahead of Kafka: copy nothing more from it."""


class CommittedState:
    def __init__(self, state: PartitionState, wake_owner: asyncio.Event) -> None:
        self._state, self._wake_owner, self._turn = state, wake_owner, asyncio.Lock()
        self._is_abandoned = False
        self.changed = asyncio.Event()
        """Set when the owner has committed something that SQL lacks. The copier clears it."""
        self.has_backlog = False
        """Whether the owner has more votes to read, so that the rows are about to change again."""
        self.sql_checkpoint = 0
        """The highest checkpoint that the copier has found in SQL beyond the state's own."""

    @property
    def head(self) -> Head:
        """Outside a turn, its checkpoint may be one that is still being committed."""
        return self._state.head

    @property
    def has_unsent(self) -> bool:
        return bool(self._state.unsent)

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[PartitionState]:
        """The owner's turn. It must commit whatever it changes, or else leave with an exception."""
        async with self._turn:
            self._is_abandoned = True  # Until the turn has ended well.
            yield self._state
            self._is_abandoned = False
        if self.has_unsent:
            self.changed.set()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[PartitionState]:
        """The copier's turn."""
        async with self._turn:
            if self._is_abandoned:
                raise Abandoned
            yield self._state

    def report_sql_ahead(self, checkpoint: int) -> None:
        """Only the owner can find out whether a later owner wrote that checkpoint, or Kafka has lost it."""
        self.sql_checkpoint = checkpoint
        self._wake_owner.set()
