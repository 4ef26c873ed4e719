"""Expected rank: order by the chance of beating a comment picked at random from the group.

That chance is the integral of a comment's density times the group's distribution function, so no pair
need be looked at. But posteriors differ in width a millionfold, and no one grid suits them all. So the axis
of log odds is halved level by level, each tally is sampled on the level whose cells are about as wide as it
is, and the levels exchange their sums as polynomials, as in a multigrid method. The cost is linear.

The levels can have millions of cells between them, so they are walked depth first, in batches of cells.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from betarank.beta.chance import chances
from betarank.beta.tally import UNIFORM
from betarank.columns.arrays import Flags, Floats, Ints

# Comments in a group up to which its pairs take less time than setting up the levels.
_PAIRED_MAX = 32
# A pair's chance is rounded to whole multiples of 1 / _UNITS, so that sums don't depend on their order.
_UNITS = 2.0**46
# Level 0 is one cell this wide, centred on even odds. It holds every posterior.
_AXIS = 256.0
# A posterior is cut off where its density has fallen by e to this power.
_TAIL = 27.0
# Keys are rounded to this, so that true ties are ties and the tie rule decides them.
_RESOLUTION = 2.0**-32
# Samples taken at once, and cells of one level that are halved at once. Both bound the memory.
_SAMPLES_AT_ONCE, _CELLS_AT_ONCE = 2**15, 512

# A cell holds a polynomial density as its masses at the nodes of a Gauss rule on [-1, 1].
_ORDER = 12
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_BASIS = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))  # Column k is 1 at node k and 0 at the others.
_AT_HALVES = legendre.legval(np.concatenate([_NODES - 1, _NODES + 1]) / 2, _BASIS)
_MERGE = _AT_HALVES.T
_SPLIT = _AT_HALVES / _WEIGHTS[:, None] * np.tile(_WEIGHTS, 2) / 2
_ACCUMULATE = legendre.legval(_NODES, legendre.legint(_BASIS, lbnd=-1)) / _WEIGHTS[:, None]


def expected_rank_keys(group: Ints, up: Ints, down: Ints) -> Floats:
    """Each comment's mean chance of beating its group's comments, itself included; higher is better.

    A key is within 1e-9 of the true mean, and equal tallies get equal keys. With n comments, the expected
    rank is n (1 - key) + 1/2.

    >>> zeros = np.zeros(2, np.int64)
    >>> expected_rank_keys(zeros, np.array([1, 0]), zeros).round(6)  # (2/3 + 1/2) / 2, and the reverse.
    array([0.583333, 0.416667])
    """
    keys, order = np.empty(len(up)), np.lexsort((down, up, group))
    _, starts, sizes = np.unique(group[order], return_index=True, return_counts=True)
    small = sizes <= _PAIRED_MAX
    rows = order[small.repeat(sizes)]
    keys[rows] = _by_pairs(sizes[small], up[rows], down[rows])
    for start, size in zip(starts[~small], sizes[~small], strict=True):
        rows = order[start : start + size]
        keys[rows] = _by_integration(up[rows], down[rows])
    return np.round(keys / _RESOLUTION) * _RESOLUTION


def _by_pairs(sizes: Ints, up: Ints, down: Ints) -> Floats:
    """The keys from every pair's chance, for groups that are laid end to end and each sorted by tally."""
    leads, first, ends = np.zeros(len(up)), np.arange(len(up)), np.cumsum(sizes).repeat(sizes)
    for apart in range(1, sizes.max(initial=0)):
        first = first[first + apart < ends[first]]
        second = first + apart
        lead = np.round((chances(up[first], down[first], up[second], down[second], UNIFORM) - 0.5) * _UNITS)
        leads[first] += lead
        leads[second] -= lead
    return 0.5 + leads / _UNITS / sizes.repeat(sizes)


def _by_integration(up: Ints, down: Ints) -> Floats:
    """The keys by integration, for one group that is sorted by tally."""
    starts = np.flatnonzero(np.diff(up, prepend=-1) | np.diff(down, prepend=-1))
    copies = np.diff(starts, append=len(up))
    a, b = up[starts].astype(np.float64) + 1, down[starts].astype(np.float64) + 1
    tallies = _Tallies(a, b, copies / len(up), np.zeros(len(starts)))
    widths = np.minimum(2 * np.sqrt(1 / a + 1 / b), 1)
    depths = np.ceil(np.log2(_AXIS / widths)).astype(np.int8)
    levels = [_Level(depth, tallies, depths == depth) for depth in range(1, int(depths.max()) + 1)]
    _descend(levels, np.zeros(1, np.int64), np.zeros((1, _ORDER)), np.zeros(1))
    return tallies.keys.repeat(copies)


def _descend(levels: list["_Level"], parents: Ints, wider: Floats, wider_before: Floats) -> Floats:
    """Add to the keys of these levels' tallies what they gain within some cells of the level above.

    `wider` is the mass of all levels above in each of those cells, and `wider_before` is their mass to its
    left. Returns the mass of these levels there. Calls for one level must go from left to right.
    """
    level, *below = levels
    cells = np.column_stack([2 * parents, 2 * parents + 1]).ravel()
    own, narrower = level.masses(cells), np.zeros((len(cells), _ORDER))
    wider, wider_before = (wider @ _SPLIT).reshape(-1, _ORDER), wider_before.repeat(2)
    wider_before[1::2] += wider[::2].sum(axis=1)
    wider, wider_before = wider + own, wider_before + level.own_total.before(own)

    touched = np.zeros(len(cells), bool)
    for each in below:
        if len(each.rows):
            touched |= each.touches(cells, level.depth)
    places = np.flatnonzero(touched)
    for start in range(0, len(places), _CELLS_AT_ONCE):
        batch = places[start : start + _CELLS_AT_ONCE]
        narrower[batch] = _descend(below, cells[batch], wider[batch], wider_before[batch])

    before = wider_before + level.narrower_total.before(narrower)
    level.add_to_keys(cells, before[:, None] + (wider + narrower) @ _ACCUMULATE)
    merged: Floats = (own + narrower).reshape(-1, 2 * _ORDER) @ _MERGE
    return merged


class _Tallies(NamedTuple):
    """A group's distinct tallies, as the parameters of their Beta distributions."""

    a: Floats
    b: Floats
    shares: Floats
    """The share of the group's comments that have each tally."""
    keys: Floats


class _RunningTotal:
    def __init__(self) -> None:
        self._total = 0.0

    def before(self, masses: Floats) -> Floats:
        """Add the next cells' masses, and return the total to the left of each cell."""
        totals: Floats = np.cumsum(np.concatenate([[self._total], masses.sum(axis=1)]))
        self._total = totals[-1]
        return totals[:-1]


class _Level:
    """The tallies of one depth, from left to right. Each is sampled on the same number of cells."""

    def __init__(self, depth: int, tallies: _Tallies, chosen: Flags) -> None:
        self.depth, self._tallies, self._width = depth, tallies, _AXIS / 2**depth
        self.own_total, self.narrower_total = _RunningTotal(), _RunningTotal()
        """Its own mass, and that of the levels below, in the cells that have been visited."""
        a, b = tallies.a[chosen], tallies.b[chosen]
        mode, bell = _AXIS / 2 + np.log(a / b), np.sqrt(2 * _TAIL * (1 / a + 1 / b))
        first = ((mode - bell - _TAIL / a) // self._width).astype(np.int64)
        self._span = int(((mode + bell + _TAIL / b) // self._width - first).max(initial=0)) + 1
        order = np.argsort(first, kind="stable")
        self.rows, self._first = np.flatnonzero(chosen)[order], first[order]

    def touches(self, cells: Ints, depth: int) -> Flags:
        """Which of these cells of a level above hold a part of one of its tallies."""
        shift = self.depth - depth
        starts, ends = self._within(cells << shift, (cells + 1) << shift)
        return starts < ends

    def masses(self, cells: Ints) -> Floats:
        found = np.zeros((len(cells), _ORDER))
        for rows, nodes, masses in self._samples(cells):
            np.add.at(found.reshape(-1), nodes.ravel(), (masses * self._tallies.shares[rows, None]).ravel())
        return found

    def add_to_keys(self, cells: Ints, beaten: Floats) -> None:
        """`beaten` is the group's distribution function at the nodes of these cells."""
        for rows, nodes, masses in self._samples(cells):
            self._tallies.keys[rows] += (masses * beaten.ravel()[nodes]).sum(axis=1)

    def _within(self, start: Ints, end: Ints) -> tuple[Ints, Ints]:
        """The range of its tallies that reach into each range of its cells."""
        return self._first.searchsorted(start - self._span, "right"), self._first.searchsorted(end)

    def _samples(self, cells: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
        """For some tallies at a time: their rows, their nodes among these cells', and their masses there."""
        if not len(self.rows):
            return
        [begin], [end] = self._within(cells[:1], cells[-1:] + 1)
        offsets = (np.arange(self._span)[:, None] + (_NODES + 1) / 2).ravel() * self._width
        at_once = _SAMPLES_AT_ONCE // len(offsets)
        for start in range(begin, end, at_once):
            chunk = slice(start, min(start + at_once, end))
            rows, first = self.rows[chunk], self._first[chunk, None]
            a, b = self._tallies.a[rows, None], self._tallies.b[rows, None]
            from_mode = first * self._width - _AXIS / 2 - np.log(a / b) + offsets
            # Written from the minority's side, the two large terms of the log density cancel least.
            minority, t = np.minimum(a, b), np.where(a < b, from_mode, -from_mode)
            masses = np.exp(minority * t - (a + b) * np.log1p(minority / (a + b) * np.expm1(t)))
            masses *= np.tile(_WEIGHTS, self._span)
            masses /= masses.sum(axis=1, keepdims=True)
            # A tally at the edge has some of its cells in another batch.
            own_cells = first + np.arange(self._span)
            places = np.minimum(cells.searchsorted(own_cells), len(cells) - 1)
            masses.reshape(-1, _ORDER)[(cells[places] != own_cells).ravel()] = 0
            yield rows, (places[:, :, None] * _ORDER + np.arange(_ORDER)).reshape(len(rows), -1), masses
