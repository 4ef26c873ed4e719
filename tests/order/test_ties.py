"""Real ties are too few to form every shape of graph, so the graph steps get random ones."""

import numpy as np
import pytest

from betarank.order.ties import _bits, _blocks, _in_turn


@pytest.mark.parametrize("seed", range(40))
def test_blocks_come_in_the_order_of_beats_and_then_of_their_best_member(seed):
    random, count = np.random.default_rng(seed), 12
    results = np.triu(random.choice([1, 0, -1], (count, count), p=[0.12, 0.76, 0.12]), 1)
    beats = (results - results.T) > 0
    reaches = np.linalg.matrix_power(beats | np.eye(count, dtype=bool), count)
    left, expected = list(range(count)), []
    while left:
        best = next(one for one in left if all(reaches[one, other] for other in left if reaches[other, one]))
        expected.append([other for other in left if reaches[other, best]])
        left = [other for other in left if other not in expected[-1]]

    below, above = (dict(enumerate(map(_bits, edges))) for edges in (beats, beats.T))
    assert [sorted(block) for block in _in_turn(_blocks(below, above), above)] == expected
