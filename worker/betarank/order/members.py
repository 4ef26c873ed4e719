"""A group's members: moving a row from one tally to another, and listing rows in the published order."""

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts, compare_texts
from betarank.order import tree
from betarank.order.forest import Forest
from betarank.order.keys import PAIRWISE, sort_radius
from betarank.order.tallies import drop, find_or_add, set_radius
from betarank.order.tree import AFTER, BEFORE, NONE, Node, Side
from betarank.order.upsets import COMING, GOING, count_upsets


@lean_kernel
def move(
    forest: Forest, ids: Texts, row: int, group: int, up: int, down: int, pinned: bool, created: int
) -> None:
    """Give a row its group (-1 for none) and tally. Call `deal_queued` before reading the order."""
    head, node = forest.head[0], Node(row + 1)
    old, new = forest.rows[node]["tally"], NONE
    if group >= 0:
        new = find_or_add(forest, group, pinned, up + head["prior_up"], down + head["prior_down"])
    if old == new and forest.rows[node]["created"] == created:
        return
    if old:
        _leave(forest, node)
    forest.rows[node]["created"] = created
    if old != new:
        _change_tally(forest, old, new)
    if new:
        _join(forest, ids, row, new)


@lean_kernel
def _change_tally(forest: Forest, old: Node, new: Node) -> None:
    """A row has left one tally, and is about to join another. Either may be NONE."""
    head = forest.head[0]
    for tally, change in ((new, COMING), (old, GOING)):
        own = forest.tallies[tally]
        # A tally with no rows is new or is about to be dropped, so its upsets are added or taken away. Those
        # with up == down are skipped: they all tie with each other, and are in no upset.
        if tally and not own["rows"] and head["method"] == PAIRWISE and own["up"] != own["down"]:
            set_radius(forest.tallies, tally, sort_radius(PAIRWISE, own["key"], own["up"], own["down"]))
            count_upsets(forest, tally, change)
    if old and not forest.tallies[old]["rows"]:
        drop(forest, old)


@lean_kernel
def write_best(forest: Forest, group: int, out: Ints, at: int, stop: int) -> int:
    """Write a group's rows to `out[at:stop]` in the published order, and return where they end.

    It stops early at a row that is flagged `stale`.
    """
    tallies = forest.tallies
    for pinned in (1, 0):
        place = tree.end(tallies, forest.groups[group]["root"][pinned], BEFORE)
        while place and at < stop:
            at, whole = write_rows(forest, tallies[place]["holder"], out, at, stop)
            if not whole:
                return at
            place = tree.neighbour(tallies, place, AFTER)
    return at


@lean_kernel
def write_rows(forest: Forest, tally: Node, out: Ints, at: int, stop: int) -> tuple[int, bool]:
    """Like `write_best`, for the rows of one tally. It also returns whether it wrote them all."""
    rows = forest.rows
    node = tree.end(rows, forest.tallies[tally]["rows"], BEFORE)
    while node and at < stop and not rows[node]["stale"]:
        out[at] = node - 1
        at += 1
        node = tree.neighbour(rows, node, AFTER)
    return at, not node


@lean_kernel
def _join(forest: Forest, ids: Texts, row: int, tally: Node) -> None:
    """Insert a row into a tally's tree, by age and then id."""
    rows, own, node = forest.rows, forest.tallies[tally], Node(row + 1)
    other, parent, side = own["rows"], NONE, BEFORE
    while other:
        younger_by = rows[node]["created"] - rows[other]["created"]
        side = Side(younger_by > 0 if younger_by else compare_texts(ids, row, ids, other - 1) > 0)
        parent, other = other, rows[other]["child"][side]
    tree.attach(rows, node, parent, side)
    while tree.outranks_parent(rows, node):
        tree.rise(rows, node)
    if not rows[node]["parent"]:
        own["rows"] = node
    rows[node]["tally"] = tally
    forest.groups[own["group"]]["size"] += 1


@lean_kernel
def _leave(forest: Forest, node: Node) -> None:
    """Remove a row from its tally's tree."""
    rows, tally = forest.rows, forest.rows[node]["tally"]
    own = forest.tallies[tally]
    while tree.heir(rows, node):
        child = tree.heir(rows, node)
        tree.rise(rows, child)
        if not rows[child]["parent"]:
            own["rows"] = child
    child = tree.detach(rows, node)
    if not rows[node]["parent"]:
        own["rows"] = child
    rows[node]["tally"] = NONE
    forest.groups[own["group"]]["size"] -= 1
