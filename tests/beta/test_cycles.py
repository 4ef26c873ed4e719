import numpy as np

from betarank.beta.cycles import find_cycles, links
from betarank.beta.verdict import compare

from .reference import verdict


def test_the_first_cycle_and_its_mirror_image_need_81_votes():
    assert find_cycles(0) == find_cycles(80) == []
    assert [set(cycle) for cycle in find_cycles(81)] == [
        {(24, 3), (4, 0), (71, 10)},
        {(3, 24), (0, 4), (10, 71)},
    ]


def test_the_search_reaches_300_votes_and_each_find_is_a_cycle():
    cycles = find_cycles(300)
    assert len(set(map(frozenset, cycles))) == len(cycles) == 32
    assert all(verdict(a, b) == 1 for cycle in cycles for a, b in links(cycle))


def test_the_search_misses_none_that_a_matrix_of_all_verdicts_holds():
    tallies = [(up, down) for down in range(25) for up in range(6 * down + 1, min(9 * down + 9, 171 - down))]
    beats = np.array([[compare(a, b) == 1 for b in tallies] for a in tallies], np.float32)
    found = [cycle for cycle in find_cycles(170) if set(cycle) <= set(tallies)]
    assert 3 * len(found) == (beats @ beats * beats.T).sum() > 3
