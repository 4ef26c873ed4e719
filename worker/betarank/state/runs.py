"""What runs of voters and runs of comments have in common: their parts, and when to merge them."""

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, divided_up, numbered, sums
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.state.changelog import Changelog
from betarank.state.checksums import Damaged
from betarank.state.manifests import OF_COMMENTS, OF_VOTERS, RUN
from betarank.state.record_keys import FILTER, TALLIES, VOTERS, part_keys

PREFIXES = {OF_VOTERS: VOTERS, OF_COMMENTS: TALLIES}

# The most entries in a run of voters. Merging and erasing hold a whole run in memory, and this is 16 MiB.
RUN_ENTRIES_MAX = 2**19
# The entries that one record of a run's filter covers, which makes it 4 KiB.
FILTER_ENTRIES = 2048
# A run of voters is merged with the newer ones once those together are some times its size: once for each
# 1,024 of its entries, but from 1 to 8 times. More runs cost each vote more look-ups, and more merges more
# writing.
_GROWTH_MAX, _GROWTH_ENTRIES = 8, 1024
# The same factor for runs of comments. So outdated copies take at most this many times the others' room.
_COMMENTS_GROWTH = 2


def new_runs(kind: int, run_id: int, owners: Ints, counts: Ints, parts: Ints) -> Records:
    runs = np.zeros(len(owners), RUN)
    runs["owner"], runs["kind"], runs["id"] = owners, kind, run_id
    runs["count"], runs["parts"] = counts, parts
    return runs


def keys_of(prefix: bytes, ids: list[bytes], runs: Records, run: Ints, number: Ints) -> list[bytes]:
    """The key of part `number[i]` of `runs[run[i]]`, for each i."""
    return part_keys(prefix, ids, runs["owner"][run], runs["id"][run], number)


def filter_records(runs: Records) -> Ints:
    """How many records each run's filter has. A run of comments has no filter."""
    return divided_up(runs["count"] * (runs["kind"] == OF_VOTERS), FILTER_ENTRIES)


def read_runs(changelog: Changelog, kind: int, ids: list[bytes], runs: Records) -> Texts:
    """The bytes of each run. Raises `Damaged` unless its parts' checksums add up as its manifest says."""
    run, number = numbered(runs["parts"])
    keys = keys_of(PREFIXES[kind], ids, runs, run, number)
    parts, checksums = changelog.read(keys)
    if len(wrong := np.flatnonzero(sums(run, checksums, len(runs)) != runs["checksums"])):
        raise Damaged.record(keys[run.searchsorted(wrong[0])], "out of date, or another part of its run is")
    return Texts.cut(parts.data, sums(run, parts.size, len(runs)))


def pieces(whole: Texts, size_max: int) -> tuple[Texts, Ints, Ints]:
    """Cut each text into pieces of at most this size.

    Returns the pieces, the index of each one's text, and its number within that text.
    """
    text, number = numbered(divided_up(whole.size, size_max))
    sizes = np.minimum(size_max, whole.size[text] - number * size_max)
    return Texts(whole.data, whole.start[text] + number * size_max, sizes), text, number


def delete_runs(changelog: Changelog, ids: list[bytes], runs: Records) -> None:
    """Stage tombstones for the runs' parts and filters."""
    if len(runs):
        for kind, prefix in PREFIXES.items():
            changelog.delete(keys_of(prefix, ids, runs, *numbered(runs["parts"] * (runs["kind"] == kind))))
        changelog.delete(keys_of(FILTER, ids, runs, *numbered(filter_records(runs))))


class Merging:
    """Chooses the runs that a checkpoint merges, within what it may write."""

    def __init__(self, bytes_max: float, *, any_size: bool = False) -> None:
        """With `any_size`, one merge of comments may exceed the limit, as a huge thread's always would."""
        self._bytes_left, self._any_size = bytes_max, any_size
        self.deferred = False
        """Whether a merge that was due did not fit."""

    def choose(self, runs: Records, new: Ints, row_bytes: int) -> Flags:
        """Which of these runs, all of one kind, are to be merged into their thread's new run.

        `new` has the size of each thread's new run, or 0 if it gets none.
        """
        chosen = np.zeros(len(runs), np.bool_)
        _choose_due(runs, new, chosen)
        if chosen.any():
            sizes = sums(runs["owner"], runs["count"] * chosen * row_bytes, len(new))
            total = sizes.cumsum()
            is_free = self._any_size and runs["kind"][0] == OF_COMMENTS
            fits = (total <= self._bytes_left) | (is_free & (total == sizes))
            self.deferred |= not fits.all()
            self._bytes_left, self._any_size = self._bytes_left - sizes[fits].sum(), False
            chosen &= fits[runs["owner"]]
        return chosen


@lean_kernel
def _choose_due(runs: Records, new: Ints, chosen: Flags) -> None:
    """In each thread with a new run, choose the oldest run that the newer ones have outgrown, and those."""
    newer, owner, chosen_from = 0, -1, 0
    for at in range(len(runs) - 1, -1, -1):
        run = runs[at]
        if run["owner"] != owner:
            owner, newer, chosen_from = run["owner"], new[run["owner"]], at + 1
        growth, fits = _COMMENTS_GROWTH, True
        if run["kind"] == OF_VOTERS:
            growth = max(1, min(run["count"] // _GROWTH_ENTRIES, _GROWTH_MAX))
            fits = newer + run["count"] <= RUN_ENTRIES_MAX
        if new[owner] and fits and newer >= growth * run["count"]:
            chosen[at:chosen_from], chosen_from = True, at
        newer += run["count"]
