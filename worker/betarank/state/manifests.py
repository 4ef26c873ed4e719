"""A thread's own record. It lists the thread's runs, and holds the changes that are too few to make one.

A run is a set of voters' entries, or of comments, that one checkpoint wrote. It is cut into parts of one
record each. A small thread has no runs, so its manifest is its only record.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Bytes, Flags, Ints, Records, as_table
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts, copy_text
from betarank.columns.varints import VARINT_BYTES_MAX, get_fields, get_varint, put_fields, put_varint
from betarank.state.changelog import Changelog
from betarank.state.hot import STORED_FIELDS, STORED_THREAD
from betarank.state.record_keys import MANIFEST

OF_VOTERS, OF_COMMENTS = range(2)
"""The kinds of run."""

RUN = np.dtype(
    [
        ("owner", "i8"),  # The index of its thread among the manifests. It is not stored.
        ("kind", "i8"),
        ("id", "i8"),  # See `run_id`.
        ("count", "i8"),  # The entries or comments that it was written with.
        ("parts", "i8"),
        ("checksums", "i8"),  # The sum of its parts' checksums.
    ]
)

# The rows of the table that unpacking fills, which has a column for each manifest.
_RUN_COUNT, _RUNS_AT, _COMMENTS_AT, _COMMENT_BYTES, _ENTRIES_AT, _ENTRY_BYTES, _SPAN_ROWS = range(7)


class Manifests(NamedTuple):
    """The manifests of several threads, in columns."""

    ids: list[bytes]
    threads: Records
    runs: Records
    """The runs of all these threads, by thread, and those of each kind with the oldest first."""
    comments: Texts
    """For each thread, the packed comments that changed after its last run of them."""
    entries: Texts
    """For each thread, the bytes of the entries that came after its last run of them."""
    checksums: Ints
    """The checksums that they had when they were read, or 0 for a thread that has never been stored."""
    totals: tuple[int, int]
    """How many comments and voters' records they had when they were read, to update the head's counts."""

    @staticmethod
    def read(changelog: Changelog, ids: list[bytes], stored: Flags | None = None) -> "Manifests":
        """These threads' manifests. Where `stored` is false, nothing is read and the manifest is empty."""
        return Manifests.unpack(ids, *changelog.read([MANIFEST + each for each in ids], stored))

    @staticmethod
    def find(changelog: Changelog, ids: list[bytes]) -> "Manifests | None":
        """As `read`, when it is not known which threads are stored. It gives None if none is."""
        found = changelog.find([MANIFEST + each for each in ids])
        return found and Manifests.unpack(ids, *found)

    @staticmethod
    def unpack(ids: list[bytes], payloads: Texts, checksums: Ints) -> "Manifests":
        threads, spans = np.zeros(len(ids), STORED_THREAD), np.zeros((_SPAN_ROWS, len(ids)), np.int64)
        runs = np.empty(_unpack_threads(payloads, as_table(threads), spans), RUN)
        _unpack_runs(payloads, as_table(runs), spans)
        comments = Texts(payloads.data, spans[_COMMENTS_AT], spans[_COMMENT_BYTES])
        entries = Texts(payloads.data, spans[_ENTRIES_AT], spans[_ENTRY_BYTES])
        return Manifests(ids, threads, runs, comments, entries, checksums, _totals(threads))

    def write(self, changelog: Changelog) -> None:
        """Stage them in place of those that were read, and update the head's counts."""
        fields = len(self.ids) * (STORED_FIELDS + 3) + self.runs.nbytes // 8
        out = np.empty(
            fields * VARINT_BYTES_MAX + self.comments.size.sum() + self.entries.size.sum(), np.uint8
        )
        sizes = np.empty(len(self.ids), np.int64)
        _pack(as_table(self.threads), as_table(self.runs), self.comments, self.entries, out, sizes)
        changelog.replace([MANIFEST + each for each in self.ids], Texts.cut(out, sizes), self.checksums)
        comments, voter_records = _totals(self.threads)
        changelog.head.comments += comments - self.totals[0]
        changelog.head.voter_records += voter_records - self.totals[1]

    def remove(self, changelog: Changelog) -> None:
        """Stage their tombstones. Their runs stay."""
        changelog.remove([MANIFEST + each for each in self.ids])
        changelog.head.comments -= self.totals[0]
        changelog.head.voter_records -= self.totals[1]

    def take(self, rows: Ints) -> "Manifests":
        """The manifests at these indices, which must rise."""
        index = np.full(len(self.ids), -1)
        index[rows] = np.arange(len(rows))
        runs, threads = self.runs.compress(index[self.runs["owner"]] >= 0), self.threads.take(rows)
        runs["owner"] = index[runs["owner"]]
        ids = [self.ids[row] for row in rows.tolist()]
        comments, entries = self.comments.take(rows), self.entries.take(rows)
        return Manifests(ids, threads, runs, comments, entries, self.checksums[rows], _totals(threads))

    def runs_of(self, kind: int) -> Records:
        return self.runs.compress(self.runs["kind"] == kind)

    def with_runs(self, *runs: Records) -> "Manifests":
        """With these runs in place of their own. Each thread's must be given oldest first."""
        joined = np.concatenate([each.view(np.int64) for each in runs]).view(RUN)
        return self._replace(runs=joined.take(joined["owner"].argsort(kind="stable")))


def run_id(checkpoint: int, nonce: int) -> int:
    """A run's id: its checkpoint, above 16 random bits.

    A local store may have kept a checkpoint that Kafka has lost. The random bits keep its runs from passing
    for those of the later checkpoint that gets the same number.
    """
    return checkpoint << 16 | nonce


def checkpoints_of(runs: Records) -> Ints:
    ids: Ints = runs["id"]
    return ids >> 16


def _totals(threads: Records) -> tuple[int, int]:
    return int(threads["comments"].sum()), int(threads["voter_records"].sum())


@lean_kernel
def _pack(threads: Ints, runs: Ints, comments: Texts, entries: Texts, out: Bytes, sizes: Ints) -> None:
    """Write the manifests as docs/storage.md lays them out. A run's first column, its owner, is left out."""
    at = run = 0
    for thread in range(len(threads)):
        start, end = at, run
        while end < len(runs) and runs[end, 0] == thread:
            end += 1
        at = put_fields(out, at, threads[thread])
        at = put_varint(out, put_varint(out, at, end - run), entries.size[thread])
        while run < end:
            at, run = put_fields(out, at, runs[run, 1:]), run + 1
        at = copy_text(entries, thread, out, copy_text(comments, thread, out, at))
        sizes[thread] = at - start


@lean_kernel
def _unpack_threads(payloads: Texts, threads: Ints, spans: Ints) -> int:
    """Read each manifest up to its runs, and return how many runs they have together."""
    total = 0
    for thread in range(len(threads)):
        if payloads.size[thread] > 0:
            at = get_fields(payloads.data, payloads.start[thread], threads[thread])
            spans[_RUN_COUNT, thread], at = get_varint(payloads.data, at)
            entry_bytes, spans[_RUNS_AT, thread] = get_varint(payloads.data, at)
            spans[_ENTRIES_AT, thread] = payloads.start[thread] + payloads.size[thread] - entry_bytes
            spans[_ENTRY_BYTES, thread] = entry_bytes
            total += spans[_RUN_COUNT, thread]
    return total


@lean_kernel
def _unpack_runs(payloads: Texts, runs: Ints, spans: Ints) -> None:
    """Read each manifest's runs. Its comments lie between those and its entries."""
    run = 0
    for thread in range(len(payloads.size)):
        at = spans[_RUNS_AT, thread]
        for _ in range(spans[_RUN_COUNT, thread]):
            runs[run, 0] = thread
            at, run = get_fields(payloads.data, at, runs[run, 1:]), run + 1
        spans[_COMMENTS_AT, thread], spans[_COMMENT_BYTES, thread] = at, spans[_ENTRIES_AT, thread] - at
