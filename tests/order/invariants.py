"""A linear-time check of everything that the trees promise, for tests to call after each change."""

import math
from itertools import accumulate, pairwise

from betarank.order.stretches import deal_queued


def check(owner, ids):
    """`owner` is a Groups or a Ranking, and `ids` its ids by row."""
    forest, listed = owner._forest, 0
    deal_queued(forest)  # A Ranking leaves that until it is read.
    tallies, rows = _records(forest.tallies), _records(forest.rows)
    for number, group in enumerate(forest.groups):
        size = 0
        for pinned, root in enumerate(group["root"].tolist()):
            nodes = _in_order(tallies, root)
            _check_tallies(tallies, nodes)
            for node in nodes:
                assert (tallies[node]["group"], tallies[node]["pinned"]) == (number, pinned)
                members = _in_order(rows, tallies[node]["rows"])
                assert {rows[member]["tally"] for member in members} == {node}
                ties = [(rows[member]["created"], ids[member - 1]) for member in members]
                assert all(a < b for a, b in pairwise(ties))
                size += len(members)
            listed += len(nodes)
        assert group["size"] == size
    free = int(forest.head["free"][0])
    while free:
        free, listed = tallies[free]["parent"], listed + 1
    assert listed + 1 == forest.head["used"][0]
    assert not (
        forest.tallies["queued"].any() or forest.rows["stale"].any() or forest.groups["touched"].any()
    )


def _records(array):
    columns = [array[name].tolist() for name in array.dtype.names]
    return [dict(zip(array.dtype.names, values, strict=True)) for values in zip(*columns, strict=True)]


def _in_order(records, node, parent=0):
    if not node:
        return []
    assert records[node]["parent"] == parent
    assert not parent or records[node]["priority"] <= records[parent]["priority"]
    before, after = records[node]["child"]
    return [*_in_order(records, before, node), node, *_in_order(records, after, node)]


def _check_tallies(tallies, nodes):
    assert all(tallies[a]["key"] >= tallies[b]["key"] for a, b in pairwise(nodes))
    assert len({(tallies[node]["up"], tallies[node]["down"]) for node in nodes}) == len(nodes)
    spanning = [0, *accumulate(tallies[node]["net"] for node in nodes)]
    assert min(spanning) == spanning[-1] == 0
    for node, (behind, ahead) in zip(nodes, pairwise(spanning), strict=True):
        own, children = tallies[node], [tallies[child] for child in tallies[node]["child"] if child]
        assert own["low"] == min([own["key"] - 2 * own["radius"], *(child["low"] for child in children)])
        assert own["high"] == max([own["key"] + 2 * own["radius"], *(child["high"] for child in children)])
        assert own["spanning"] == ahead
        assert math.isfinite(own["key"]) and tallies[own["place"]]["holder"] == node
        assert (own["in_stretch"], own["joins_next"]) == (behind + ahead > 0, ahead > 0)
        assert own["in_stretch"] or own["place"] == node
