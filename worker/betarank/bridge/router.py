"""Giving each event its thread, or keeping it until its comment comes."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec

from betarank.bridge.state import State
from betarank.bridge.translate import Home, Translation
from betarank.events.partitioner import homes_of
from betarank.events.types import Comment, Voter
from betarank.kafka.producer import Message

log = logging.getLogger(__name__)


class Outbox:
    """The events of the next checkpoint, for each partition of the votes topic."""

    def __init__(self) -> None:
        self._keys: list[bytes] = []
        self._values: list[bytes] = []

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, keys: list[Any], events: list[Any]) -> None:
        self._keys += map(str.encode, keys)
        self._values += map(msgspec.json.encode, events)

    def take(self, partitions: int) -> dict[int, list[Message]]:
        messages, placed = zip(self._keys, self._values, repeat(())), defaultdict[int, list[Message]](list)
        for home, message in zip(homes_of(self._keys, partitions), messages, strict=True):
            placed[home].append(message)
        self._keys, self._values = [], []
        return placed


class Router:
    def __init__(self, state: State, has_comments_table: bool) -> None:
        self.state, self.outbox, self._has_comments_table = state, Outbox(), has_comments_table
        self._has_warned, self.moves = False, 0
        """How many comments have gone to another thread since the last checkpoint."""

    def route(self, translation: Translation) -> Iterator[None]:
        """Fill the outbox. It pauses wherever a checkpoint may be made, as very many events can be waiting.

        Such a checkpoint must not yet count these changes as read.
        """
        events = translation.events
        unplaced = [event for event in events if not event.thread]
        asked = {comment for comment, _ in translation.homes} | {str(event.comment) for event in unplaced}
        known = self.state.threads_of(asked)
        # The waiting events go first, so no checkpoint knows a comment's thread while some still wait.
        for comment, home in dict(translation.homes).items():
            if comment not in known:
                for lot in self.state.take_waiting(comment):
                    self.outbox.add(
                        [home.thread] * len(lot), [each | {"thread": home.thread} for each in lot]
                    )
                    yield
        for comment, home in translation.homes:
            if known.get(comment) != home.thread:
                self._learn(comment, home, known)
        for event in unplaced:
            comment = str(event.comment)
            if comment in known:
                event.thread = known[comment]
            else:
                self.state.add_waiting(comment, event)
        placed = [event for event in events if event.thread]
        self.outbox.add([event.thread for event in placed], placed)
        self._route_bans(translation.voters)

    def _learn(self, comment: str, home: Home, known: dict[str, str]) -> None:
        if comment in known and home.may_move:
            self.outbox.add(
                [known[comment]], [Comment(known[comment], comment, status="hidden", version=home.version)]
            )
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    'comment %r has moved from thread %r to %r without its earlier votes: see "Limits" in '
                    "docs/bridge.md. More moves are only counted",
                    *(comment, known[comment], home.thread),
                )
            self.moves += 1
        elif comment in known and self._has_comments_table:
            return  # That table knows better than a vote.
        known[comment] = home.thread
        self.state.set_thread(comment, home.thread)

    def _route_bans(self, voters: list[tuple[Voter, bool]]) -> None:
        """Workers keep each voter that an event names in memory, so only bans and their ends are sent.

        A snapshot repeats the bans, since it may be filling a worker that has lost them.
        """
        banned, news = self.state.banned_among({str(event.voter) for event, _ in voters}), []
        for event, from_snapshot in voters:
            voter, is_banned = str(event.voter), event.status == "banned"
            if is_banned != (voter in banned) or (is_banned and from_snapshot):
                (banned.add if is_banned else banned.remove)(voter)
                self.state.set_banned(voter, is_banned)
                news.append(event)
        self.outbox.add([event.voter for event in news], news)
