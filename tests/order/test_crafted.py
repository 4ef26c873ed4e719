"""Groups built to be costly. A slow path would show as the suite's timeout."""

import random
from itertools import pairwise

import pytest

from betarank import Ranking, compare, rank
from betarank.beta.median import median_odds
from tests import reference_order
from tests.order.crowds import CRAFTED, KNOT, PELL, between
from tests.order.invariants import check


def merit(tally):
    return median_odds(*tally), sum(tally)


@pytest.fixture
def by_definition(monkeypatch):
    """The reference order on the product's verdicts and medians: fractions this large would take hours."""
    monkeypatch.setattr(reference_order, "verdict", compare)
    monkeypatch.setattr(reference_order, "_merit", merit)
    monkeypatch.setattr(reference_order, "_positions", reference_order._positions.__wrapped__)
    return reference_order.published_order


@pytest.mark.parametrize("name", CRAFTED)
def test_a_small_crafted_group_follows_the_definition_as_tallies_leave(name, by_definition):
    tallies, ranking = {str(tally): tally for tally in CRAFTED[name](100)}, Ranking()
    for comment, tally in tallies.items():
        ranking.set(comment, *tally)
    for comment in list(tallies)[:6]:
        assert list(ranking) == rank(tallies) == by_definition(tallies)
        ranking.remove(comment)
        del tallies[comment]
        check(ranking, ranking._names)


@pytest.mark.parametrize("seed", range(30))
def test_huge_tallies_among_ties_and_upsets_follow_the_definition(seed, by_definition):
    chooser, small = random.Random(seed), KNOT + PELL[:5]
    huge = [tally for _ in range(4) for tally in between(*chooser.sample(small, 2), 3)]
    tallies = {str(tally): tally for tally in chooser.sample(small, 8) + huge}
    assert rank(tallies) == by_definition(tallies)


@pytest.mark.parametrize("name", CRAFTED)
def test_none_of_10_000_crafted_tallies_loses_to_the_next_unless_it_has_more_merit(name):
    tallies = {str(tally): tally for tally in CRAFTED[name](10_000)}
    order = [tallies[comment] for comment in rank(tallies)]
    assert len(order) == 10_000
    assert all(compare(a, b) >= 0 or merit(a) > merit(b) for a, b in pairwise(order))
    if name in (
        "ray from 0",
        "ray from 10^5",
        "all but even",
    ):  # The same lead counts more among fewer votes.
        assert order == sorted(order) or order == sorted(order, reverse=True)
        assert compare(order[0], order[-1]) == 1
