from fractions import Fraction

import numpy as np
import pytest

from betarank import BadInput
from betarank.beta.chance import chance
from betarank.beta.verdict import compare

NAN, INF = float("nan"), float("inf")
NOT_PAIRS = [None, 5, (1,), (1, 2, 3), "12", b"12", {1, 2}, {"up": 1, "down": 2}, [(5, 0), (24, 3)]]
NOT_NUMBERS = [(True, 1), ("1", 1), (1, None), (NAN, 1), (1, INF), (1j, 1), (-1, 1), (10**12 + 1, 1)]


@pytest.mark.parametrize("function", [compare, chance])
@pytest.mark.parametrize("tally", [*NOT_PAIRS, *NOT_NUMBERS, (1.5, 0), (10**400, 0)], ids=lambda _: "")
def test_a_bad_tally_is_refused(function, tally):
    with pytest.raises(BadInput, match=r"a tally is a pair|a count is a whole number"):
        function((1, 1), tally)


@pytest.mark.parametrize("function", [compare, chance])
@pytest.mark.parametrize("prior", [*NOT_PAIRS, *NOT_NUMBERS, (0, 1), (10**400, 1)], ids=lambda _: "")
def test_a_bad_prior_is_refused(function, prior):
    with pytest.raises(BadInput, match="a prior is"):
        function((1, 1), (2, 1), prior=prior)


@pytest.mark.parametrize("counts", [[1, -1], [0.5], [NAN], [INF], [True], ["1"], [2**63], [10**30], [None]])
def test_a_bad_count_in_an_array_is_refused(counts):
    with pytest.raises(BadInput, match="a count is a whole number"):
        chance((np.array(counts), 0), (1, 1))


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(BadInput, match="rows"):
        chance(np.ones((2, 3)), (1, 1))
    with pytest.raises(BadInput, match="differ in shape"):
        chance(np.ones((2, 2)), np.ones((3, 2)))


@pytest.mark.parametrize("kind", [float, Fraction, np.uint8, np.int32, np.uint64, np.float16])
def test_whole_numbers_of_any_type_count_alike(kind):
    tally, prior = (kind(250), kind(30)), (kind(9), kind(2))
    assert compare(tally, (4, 0), prior) == compare((250, 30), (4, 0), (9, 2))
    assert chance(tally, (4, 0), prior=prior) == chance((250, 30), (4, 0), prior=(9, 2))
    assert chance(np.array([tally]), (4, 0)).tolist() == [chance((250, 30), (4, 0))]


def test_a_verdict_needs_a_whole_prior():
    with pytest.raises(BadInput, match="whole numbers"):
        compare((1, 0), (2, 0), (0.5, 0.5))
