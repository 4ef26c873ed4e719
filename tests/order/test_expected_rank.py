import tracemalloc

import numpy as np
import pytest

from betarank.beta.chance import chance
from betarank.order.expected_rank import expected_rank_keys


def one_group(up, down):
    return expected_rank_keys(np.zeros_like(up), up, down)


def keys(*tallies):
    return one_group(*np.array(tallies, np.int64).reshape(-1, 2).T).tolist()


def test_a_third_comment_can_swap_two_others():
    first, second = keys((1, 3), (0, 1))
    assert first > second
    first, second, third = keys((7, 3), (0, 1), (1, 3))
    assert first > second > third


def test_true_ties_get_equal_keys():
    assert keys() == []
    assert keys((0, 0), (1, 1), (5, 5), (10**6, 10**6)) == [0.5] * 4
    assert keys((5, 0), (13, 1)) == [0.5] * 2
    assert len(set(keys((9, 2), (3, 3), (9, 2), (0, 70), (9, 2))[::2])) == 1


@pytest.mark.parametrize("digits", [0.7, 2, 6, 12])
@pytest.mark.parametrize("size", [2, 32, 40])
def test_keys_are_within_the_stated_error_of_the_sum_over_pairs(digits, size):
    generator = np.random.default_rng(size)
    for odds in (None, None, 1, 2, 1000, 10**6):
        up, down = (10 ** generator.uniform(0, digits, (2, size))).astype(np.int64) - 1
        if odds:  # Narrow and wide posteriors on top of each other.
            down = generator.binomial(up, 1 / odds)
        truth = chance((up[:, None], down[:, None]), (up, down)).mean(axis=1)
        assert abs(one_group(up, down) - truth).max() < 1e-9


@pytest.mark.parametrize(("digits", "size"), [(5, 50_000), (12, 10_000)])
def test_the_error_holds_among_many_comments(digits, size):
    generator = np.random.default_rng(1)
    up, down = (10 ** generator.uniform(0, digits, (2, size))).astype(np.int64) - 1
    found = one_group(up, down)
    for row in (0, found.argmax(), found.argmin(), (up + down).argmax(), (up + down).argmin()):
        assert abs(found[row] - chance((up[row], down[row]), (up, down)).mean()) < 1e-9


def test_narrow_posteriors_far_apart_take_little_memory():
    """All their cells at once would take 250 MiB."""
    up, down = (10 ** np.random.default_rng(1).uniform(9, 12, (2, 50_000))).astype(np.int64)
    tracemalloc.start()
    try:
        one_group(up, down)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_groups_of_all_sizes_are_kept_apart():
    generator = np.random.default_rng(2)
    group = generator.permutation(np.arange(50).repeat(np.arange(50)))
    up, down = generator.integers(0, 9, (2, len(group)))
    found = expected_rank_keys(group, up, down)
    for number in range(1, 50):
        u, d = up[group == number], down[group == number]
        assert (
            abs(found[group == number] - chance((u[:, None], d[:, None]), (u, d)).mean(axis=1)).max() < 1e-9
        )
