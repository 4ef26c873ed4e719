"""Writing and reading whole runs of voters' entries.

The range of slots is divided evenly among a run's parts, and among the blocks of its filter. So the part and
the block to look in follow from a vote's slot and the run's size, and no index is needed.
"""

import numpy as np

from betarank.columns.arrays import Ints, Records, divided_up, numbered, sums
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.state.bloom import BLOCK_BYTES, BLOCK_ENTRIES, BLOCK_WORDS, Words, add_to_filter, block_of
from betarank.state.changelog import Changelog
from betarank.state.entries import ENTRY, SLOT_BITS, Entries, slot_of
from betarank.state.entry_order import merge
from betarank.state.manifests import OF_COMMENTS, OF_VOTERS, Manifests
from betarank.state.record_keys import FILTER, VOTERS
from betarank.state.runs import FILTER_ENTRIES, Merging, delete_runs, keys_of, new_runs, pieces, read_runs

# The most entries that a manifest holds itself. Every checkpoint that touches the thread rewrites them.
MANIFEST_ENTRIES_MAX = 32
# The entries in a part, on average. That is 8 KiB, all of which a changed vote has to read.
PART_ENTRIES = 256
FILTER_BLOCKS = FILTER_ENTRIES // BLOCK_ENTRIES


def blocks_of(runs: Records) -> Ints:
    """How many blocks each run's filter has."""
    return divided_up(runs["count"], BLOCK_ENTRIES)


def read_entries(changelog: Changelog, ids: list[bytes], runs: Records) -> Entries:
    """All entries of these runs. Each entry's owner is the index of its run."""
    packed = read_runs(changelog, OF_VOTERS, ids, runs)
    return Entries(packed.data.view(ENTRY), np.arange(len(runs)).repeat(packed.size // ENTRY.itemsize))


def write_entries(
    changelog: Changelog, ids: list[bytes], runs: Records, packed: Texts, *, again: bool
) -> None:
    """Stage the parts and filters of the runs, and set their `checksums`.

    `packed` has each run's entries, in slot order. A run that a sweep writes `again` keeps its number of
    parts, and only its records that have changed are staged.
    """
    blocks, (run, number) = blocks_of(runs), numbered(runs["parts"])
    words, spans = np.zeros(blocks.sum() * BLOCK_WORDS, np.uint32), np.zeros((2, len(run)), np.int64)
    _lay_out(packed.data.view(ENTRY), packed, runs, blocks, words, spans)
    parts = Texts(packed.data, spans[0], spans[1])
    checksums = changelog.write(keys_of(VOTERS, ids, runs, run, number), parts, only_changed=again)
    runs["checksums"] = sums(run, checksums, len(runs))
    filters = Texts.cut(words.view(np.uint8), blocks * BLOCK_BYTES)
    records, run, number = pieces(filters, FILTER_BLOCKS * BLOCK_BYTES)
    changelog.write(keys_of(FILTER, ids, runs, run, number), records, only_changed=again)


def add_entries(
    changelog: Changelog, manifests: Manifests, new: Entries, run_id: int, horizon: int, merging: Merging
) -> Manifests:
    """Add new entries to their threads' manifests, and return the manifests.

    Where they become too many for that, they spill into a new run, which is staged. `merging` may have older
    runs merged into it.
    """
    ids, held = manifests.ids, Entries.of(manifests.entries)
    counts = manifests.entries.size // ENTRY.itemsize + new.counts(len(ids))
    spills = counts > MANIFEST_ENTRIES_MAX
    if not np.count_nonzero(spills):
        return manifests._replace(entries=merge(held, new, horizon).packed(len(ids)))
    runs = manifests.runs_of(OF_VOTERS)
    chosen = merging.choose(runs, counts * spills, ENTRY.itemsize)
    merged, owners = runs.compress(chosen), np.flatnonzero(spills)
    old = read_entries(changelog, ids, merged)
    packed = merge(Entries(old.rows, merged["owner"][old.owner]).followed_by(held), new, horizon).packed(
        len(ids)
    )
    counts = packed.size[owners] // ENTRY.itemsize
    added = new_runs(OF_VOTERS, run_id, owners, counts, divided_up(counts, PART_ENTRIES))
    delete_runs(changelog, ids, merged)
    write_entries(changelog, ids, added, packed.take(owners), again=False)
    manifests = manifests.with_runs(manifests.runs_of(OF_COMMENTS), runs.compress(~chosen), added)
    return manifests._replace(entries=packed._replace(size=packed.size * ~spills))


@lean_kernel
def part_of(entry: Records, run: Records) -> int:
    return int(slot_of(entry) * run["parts"] >> SLOT_BITS)


@lean_kernel
def _lay_out(rows: Records, packed: Texts, runs: Records, blocks: Ints, words: Words, spans: Ints) -> None:
    """Fill `words` with the runs' filters, and `spans` with the start and the size of each of their parts."""
    first_block = first_part = 0
    for at, run in enumerate(runs):
        first = packed.start[at] // rows.itemsize
        for row in range(first + packed.size[at] // rows.itemsize - 1, first - 1, -1):
            add_to_filter(words, first_block + block_of(rows[row], blocks[at]), rows[row])
            part = first_part + part_of(rows[row], run)
            spans[0, part] = row * rows.itemsize
            spans[1, part] += rows.itemsize
        first_block, first_part = first_block + blocks[at], first_part + run["parts"]
