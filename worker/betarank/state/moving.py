"""Putting stored threads on the partitions of another count, for a resize or a restore.

A *source* is a partition as it was, and a *target* one as it will be. Each step is the records of one
transaction. It ends every partition that it touches with its head, so the state stays whole between steps.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.texts import Texts
from betarank.events.partitioner import homes_of, overlapping
from betarank.state.changelog import Changelog, MemoryStore, Record, Store, in_batches
from betarank.state.head import Head, Move
from betarank.state.manifests import Manifests
from betarank.state.record_keys import CHORE, FILTER, HEAD, MANIFEST, TALLIES, VOTERS, thread_of
from betarank.state.roster import DONE, ROSTER_ROW, WAITING, Roster, are_erasures, read_roster

Step = dict[int, list[Record]]


def empty_head(sources: list[Head], partition: int, move: Move) -> Head:
    """The head of a target that has no threads yet.

    A target with a source's number keeps that source's identity, which is what SQL's mark has.
    """
    like = sources[partition % len(sources)]
    identity = like.identity if partition < len(sources) else f"{sources[0].identity}-{partition}"
    head = Head(like.method, like.prior, like.top, identity=identity, secret=like.secret, moving=move)
    for source in sources[partition :: move.partitions]:
        head.rejects = dict(Counter(head.rejects) + Counter(source.rejects))
        head.drops = dict(Counter(head.drops) + Counter(source.drops))
    return head


class Family:
    """Sources and targets that have threads in common with each other, and with no others.

    Going from 4 partitions to 8, source 1 and targets 1 and 5 are a family. A target needs the hash keys and
    the rosters of its own family's sources, and of no others.
    """

    def __init__(self, sources: list[Head], targets: list[Head], member: int, *, in_place: bool) -> None:
        """`member` is one of its sources. With `in_place`, each source is also the target of its number."""
        self._all_sources, self._all_targets, self._in_place = sources, targets, in_place
        self.targets = overlapping(member, len(sources), len(targets))
        self.sources = overlapping(self.targets[0], len(targets), len(sources))
        self._heads = [sources[number] for number in self.sources]
        self._settled = min(head.settled for head in self._heads)
        self._roster, self._roster_checksums = np.zeros(0, ROSTER_ROW), dict[int, Ints]()
        keys = [key for head in self._heads for key in head.keys]
        for head in (targets[number] for number in self.targets):
            # New keys go at the end, because the target's manifests name its keys by their places.
            head.other_secrets = list(dict.fromkeys(head.keys + keys))[1:]

    @staticmethod
    def all(sources: list[Head], targets: list[Head], *, in_place: bool) -> Iterator["Family"]:
        for member in range(overlapping(0, len(sources), len(targets)).step):
            yield Family(sources, targets, member, in_place=in_place)

    @property
    def lacking_roster(self) -> list[int]:
        """The targets that have yet to get their roster. That comes last, so with none, all has moved."""
        moves = {number: self._all_targets[number].moving for number in self.targets}
        return [number for number, move in moves.items() if move and not move.has_roster]

    def thread_steps(self, source: int, store: Store, size: Callable[[], int]) -> Iterator[Step]:
        """Move a source's threads, about `size()` bytes at a time. After a crash it can be begun again.

        The parts are copied first, then the manifests are handed over, and then the old parts are deleted. So
        a manifest is always on exactly one partition, and that has all its parts.
        """
        old = Changelog(store, self._all_sources[source])
        rows, self._roster_checksums[source] = read_roster(old)
        self._roster = _merged(self._roster, rows)

        def leaving(*prefixes: bytes) -> Iterator[dict[int, list[tuple[bytes, bytes]]]]:
            for prefix in prefixes:
                for records in in_batches(store, prefix, size):
                    if by_target := self._by_target(records, source if self._in_place else None):
                        yield by_target

        for parts in leaving(VOTERS, FILTER, TALLIES):
            yield {target: [*own, self._head_of(target)] for target, own in parts.items()}
        for records in leaving(MANIFEST, CHORE):
            step = {target: self._hand_over(old, target, own) for target, own in records.items()}
            yield step | ({source: old.take_staged()} if self._in_place else {})
        for parts in leaving(VOTERS, FILTER, TALLIES) if self._in_place else ():
            tombstones = [(key, None) for own in parts.values() for key, _ in own]
            yield {source: [*tombstones, self._head_of(source)]}

    def roster_steps(self) -> Iterator[Step]:
        """Give each target the voters that any source has erased or banned. Call it after `thread_steps`."""
        rows = self._roster
        # An erasure or a ban that not all sources had settled may have missed some threads, so it gets a new
        # walk.
        rows["stage"][(rows["stage"] != DONE) | (rows["time"] > self._settled)] = WAITING
        for target in self.lacking_roster:
            head, roster = self._all_targets[target], Roster.of(rows)
            assert head.moving
            head.moving.has_roster, changelog = True, Changelog(MemoryStore(), head)
            roster.set_dirty(np.arange(len(rows)))
            replaced = np.zeros(np.count_nonzero(roster.dirty), np.int64)
            if self._in_place and target in self.sources:
                replaced[: len(self._roster_checksums[target])] = self._roster_checksums[target]
            roster.store(changelog, replaced)
            yield {target: changelog.take_staged()}

    def finish(self, checkpoint: int, *, republish: bool) -> None:
        """Make the targets' heads ready for workers. `checkpoint` must be above all that came before."""
        first, last_to_settle = self._heads[0], max(head.last_to_settle for head in self._heads)
        republish |= any(
            head.republish_from is not None or (head.flags, head.top) != (first.flags, first.top)
            for head in self._heads
        )
        for head in (self._all_targets[number] for number in self.targets):
            # This makes the workers write all of SQL's rows again.
            head.checkpoint = head.changed = head.reranked = checkpoint
            head.settled, head.last_to_settle = self._settled, last_to_settle
            head.republish_from, head.sweep_from, head.moving = "" if republish else None, None, None

    def _by_target(
        self, records: list[tuple[bytes, bytes]], but: int | None
    ) -> dict[int, list[tuple[bytes, bytes]]]:
        """Sort records by their threads' targets, and leave out those for the target `but`."""
        homes = homes_of([thread_of(key) for key, _ in records], len(self._all_targets))
        by_target = defaultdict(list)
        for record, home in zip(records, homes, strict=True):
            if home != but:
                by_target[home].append(record)
        return by_target

    def _hand_over(self, old: Changelog, target: int, records: list[tuple[bytes, bytes]]) -> list[Record]:
        """Move manifests or chores, and update both heads' sums. Returns the target's records."""
        new, keys = Changelog(MemoryStore(), self._all_targets[target]), [key for key, _ in records]
        none_before = np.zeros(len(keys), np.int64)
        if keys[0].startswith(CHORE):
            new.replace(keys, Texts.of_bytes([b""] * len(keys)), none_before)
            if self._in_place:
                old.remove(keys)
            return new.take_staged()
        manifests = Manifests.read(old, [thread_of(key) for key in keys])
        if self._in_place:
            manifests.remove(old)
        places = np.array([new.head.keys.index(key) for key in old.head.keys])
        manifests.threads["key"] = places[manifests.threads["key"]]
        manifests._replace(checksums=none_before, totals=(0, 0)).write(new)
        return new.take_staged()

    def _head_of(self, partition: int) -> Record:
        return HEAD, self._all_targets[partition].dump()


def _merged(rows: Records, more: Records) -> Records:
    """Two rosters as one: each voter's first erasure, and one status for each time.

    A row that is in both keeps the earlier of its stages.
    """
    rows = np.concatenate([rows, more])
    keys = (
        rows["voter"],
        rows["voter_rest"],
        are_erasures(rows),
        rows["time"],
        ~rows["version"],
        rows["stage"],
    )
    rows = rows[np.lexsort(keys[::-1])]
    erases, is_first = are_erasures(rows), np.ones(len(rows), np.bool_)
    is_first[1:] = (
        (np.diff(rows["voter"]) != 0) | (np.diff(rows["voter_rest"]) != 0) | (erases[1:] != erases[:-1])
    )
    is_first[1:] |= ~erases[1:] & (np.diff(rows["time"]) != 0)
    return rows.compress(is_first)
