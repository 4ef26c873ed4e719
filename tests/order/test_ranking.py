import copy
import csv
import doctest
import pickle
import random
import subprocess
import sys
from fractions import Fraction
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import betarank
from betarank import BadInput, Ranking, rank
from betarank.columns.texts import Texts
from betarank.order.groups import Places
from betarank.order.keys import WILSON, sort_key, wilson_z
from betarank.order.methods import KEYED, METHODS, Method
from betarank.order.ranking import arrange
from tests.order.crowds import KNOT, pool
from tests.order.invariants import check
from tests.reference_order import chance, published_order

DETERMINISTIC = [*KEYED, "expected-rank"]


def named(tallies):
    return {f"c{number}": tally for number, tally in enumerate(tallies)}


def ranked(tallies, **how):
    by_id = named(tallies)
    return [by_id[comment] for comment in rank(by_id, **how)]


def kept(tallies, **how):
    ranking = Ranking(**how)
    for comment, tally in tallies.items():
        ranking.set(comment, *tally)
    return ranking


@pytest.mark.parametrize(
    "order",
    [
        [(24, 3), (4, 0)],
        [(4, 0), (71, 10), (24, 3)],
        [(5, 0), (70, 8), (13, 1)],
        [(5, 5), (1, 1), (0, 0)],
        [(1, 0), (70, 30)],
    ],
)
def test_known_orders_come_out_whatever_the_arrival_order(order):
    for arrival in permutations(order):
        tallies = named(arrival)
        for comments in rank(tallies), list(kept(tallies)), published_order(tallies):
            assert [tallies[comment] for comment in comments] == order


def test_every_part_of_a_knot_of_ties_and_upsets_comes_out_right():
    for count in range(3, 9):
        for part in combinations([*KNOT, (13, 5), (83, 34), (153, 63)], count):
            assert list(kept(named(part))) == published_order(named(part))


@pytest.mark.parametrize("method", DETERMINISTIC)
def test_unvoted_comments_stand_above_downvoted_ones(method):
    assert ranked([(0, 5), (0, 19), (0, 0), (0, 1)], method=method) == [(0, 0), (0, 1), (0, 5), (0, 19)]


def test_known_orders_under_the_other_methods():
    assert ranked([(99, 1), (3, 0)], method="average") == [(3, 0), (99, 1)]
    assert ranked([(0, 1), (1, 3)], method="expected-rank") == [(1, 3), (0, 1)]
    assert ranked([(0, 1), (1, 3), (7, 3)], method="expected-rank") == [(7, 3), (0, 1), (1, 3)]
    assert ranked([(1, 0), (70, 30)], prior=(3, 3)) == [(70, 30), (1, 0)]


def test_known_wilson_scores():
    tallies = (1, 0), (1, 1), (2, 1), (40, 10)
    assert [round(sort_key(WILSON, wilson_z(0.8), *tally), 2) for tally in tallies] == [
        0.38,
        0.16,
        0.32,
        0.72,
    ]


def wilson(up, down, confidence):
    return binomtest(up, up + down).proportion_ci(confidence, "wilson").low if up else 0


@pytest.mark.parametrize(
    ("how", "score"),
    [
        ({"method": "net"}, lambda up, down: up - down),
        ({"method": "average"}, lambda up, down: Fraction(up, up + down or 1)),
        ({"method": "wilson"}, lambda up, down: wilson(up, down, 0.8)),
        ({"method": "wilson", "confidence": 0.99}, lambda up, down: wilson(up, down, 0.99)),
    ],
)
def test_scored_methods_sort_by_score_then_votes_then_id(how, score):
    tallies = named(2 * [(up, down) for up in range(9) for down in range(9)])

    def merit(comment):
        up, down = tallies[comment]
        return -score(up, down), -(up + down) if up else down, comment

    assert rank(tallies, **how) == list(kept(tallies, **how)) == sorted(tallies, key=merit)


@pytest.mark.parametrize("method", METHODS)
def test_a_prior_only_shifts_the_tallies(method):
    tallies = named([(up, down) for up in range(12) for down in range(12)] + [(22, 3), (69, 10)])
    shifted = {comment: (up + 2, down) for comment, (up, down) in tallies.items()}
    assert rank(tallies, method, prior=(3, 1), seed=1) == rank(shifted, method, seed=1)
    if method in KEYED:
        ranking = kept(tallies, method=method, prior=(3, 1))
        assert list(ranking) == rank(shifted, method)
        assert {comment: ranking[comment] for comment in ranking} == tallies


def test_thompson_puts_one_first_as_often_as_it_is_better():
    tallies = {"a": (16, 7), "b": (21, 11)}
    firsts = [rank(tallies, "thompson", seed=seed)[0] for seed in range(1000)]
    assert firsts.count("a") / 1000 == pytest.approx(float(chance(*tallies.values())), abs=0.05)


@given(
    st.sets(st.builds(str.__add__, st.sampled_from(["", "a" * 20]), st.text("\0\nab\uffff😀", max_size=9)))
)
def test_equal_tallies_go_by_id_in_code_point_order(ids):
    tallies = dict.fromkeys(ids, (2, 1))
    assert rank(tallies) == list(kept(tallies)) == sorted(ids)


@pytest.mark.parametrize("seed", range(10))
def test_a_ranking_follows_any_history(seed):
    chooser, choices, ranking, tallies = random.Random(seed), pool(seed), Ranking(), {}
    for _ in range(200):
        comment = "é" * chooser.randrange(3) + str(chooser.randrange(12))
        if comment in tallies and chooser.random() < 0.4:
            ranking.remove(comment)
            del tallies[comment]
        else:
            tallies[comment] = chooser.choice(choices)
            ranking.set(comment, *tallies[comment])
        check(ranking, ranking._names)
        order = published_order(tallies)
        assert (list(ranking), ranking.top(3), len(ranking)) == (order, order[:3], len(order))
        assert (comment in ranking) == (comment in tallies)
    assert rank(tallies) == order


def test_comments_that_came_and_went_leave_no_memory_behind():
    ranking, sizes = kept({"stays": (1, 0)}), []
    for number in range(5000):
        sizes.append(sum(array.nbytes for array in (*ranking._forest, *ranking._ids)))
        ranking.set(f"c{number}", number, 1)
        ranking.remove(f"c{number}")
    assert list(ranking) == ["stays"]
    assert max(sizes) < 1.1 * max(sizes[:500])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda ranking: pickle.loads(pickle.dumps(ranking))])
def test_a_copied_ranking_goes_its_own_way(clone):
    first = kept({"a": (4, 0), "b": (24, 3)})
    second = clone(first)
    second.set("c", 71, 10)
    assert (list(first), list(second)) == (["b", "a"], ["a", "c", "b"])


@pytest.mark.parametrize("method", METHODS)
def test_arrange_ranks_each_group_and_its_pinned_rows_apart(method):
    chooser = random.Random(1)
    tallies = named(chooser.choices(pool(1), k=300))
    ids, (up, down) = list(tallies), np.array(list(tallies.values())).T
    group, pinned = np.array(chooser.choices([0, 5, 10**9], k=300)), np.arange(300) % 4 == 0
    expected = []
    for number in (0, 5, 10**9):
        for pin in (True, False):
            rows = np.flatnonzero((group == number) & (pinned == pin))
            expected += rank({ids[row]: tallies[ids[row]] for row in rows}, method, seed=7)
    places = Places(group, up, down, pinned, np.zeros_like(up))
    assert [ids[row] for row in arrange(Method(method, seed=7), Texts.of(ids), places)] == expected
    assert rank({}, method) == []


def test_steam_ratings_come_out_in_the_reference_order(data):
    with (data / "counts/steam.csv").open() as file:
        tallies = {game: (int(up), int(down)) for game, up, down in list(csv.reader(file))[1:]}
    assert (
        rank(tallies) == list(kept(tallies)) == (data / "counts/steam-expected-order.txt").read_text().split()
    )


def test_whole_numbers_of_any_type_are_counts():
    assert rank({"a": np.array([3, 0]), "b": [99.0, np.int8(1)]}) == ["b", "a"]
    assert kept({"a": (np.int64(3), 10.0**12)})["a"] == (3, 10**12)


@pytest.mark.parametrize("count", [-1, 10**12 + 1, 10**30, 1.5, "3", True, None, float("nan")])
def test_a_bad_count_is_refused_and_changes_nothing(count):
    with pytest.raises(BadInput, match="comment 'b': a count is a whole number"):
        rank({"a": (1, 0), "b": (1, count)})
    ranking = Ranking()
    with pytest.raises(BadInput, match="a count is a whole number"):
        ranking.set("b", count, 0)
    assert list(ranking) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rank({"a": (1, 2, 3), "b": (1,)}), "a tally is a pair"),
        (lambda: rank([(1, 0)]), "takes a mapping"),
        (lambda: rank({7: (1, 0)}), "an id is a string"),
        (lambda: rank({"\ud800": (1, 0)}), "lone surrogate"),
        (lambda: Ranking().set(["a"], 1, 0), "an id is a string"),
        (lambda: Ranking().top(-1), "from 0 up"),
        (lambda: Ranking("thompson"), "can't be kept incrementally"),
        (lambda: rank({}, "expected_rank"), "did you mean expected-rank"),
        (lambda: rank({}, "zzz"), "choose from pairwise"),
        (lambda: rank({}, prior=(0.5, 0.5)), "whole numbers"),
        (lambda: rank({}, confidence=80), "between 0 and 1"),
        (lambda: rank({}, seed="x"), "a seed is a whole number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(BadInput, match=message):
        call()


def test_importing_the_package_loads_nothing_heavy():
    code = "import betarank, sys; print({'numpy', 'numba', 'faust', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_library_page_shows_every_public_name_and_its_examples_hold():
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    assert [name for name in betarank.__all__ if name not in page or not getattr(betarank, name)] == []
    examples = doctest.DocTestParser().get_doctest(page.replace("```", ""), {}, "library.md", None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0 < len(examples.examples)
