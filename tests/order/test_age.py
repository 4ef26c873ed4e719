"""`created` and the sort menu in the library, against their definitions."""

import math
import pickle
import random
from datetime import UTC, datetime

import pytest

from betarank import BadInput, Ranking, rank
from betarank.order.methods import METHODS
from tests.order.crowds import pool
from tests.reference_order import published_order


def comments(seed, tallies):
    rng = random.Random(seed)
    named = {f"c{n}": rng.choice(tallies) for n in range(200)}
    return named, {name: 1767225600000 + 10**6 * rng.randrange(90) for name in rng.sample(list(named), 150)}


def hot(up, down, created):
    net = up - down
    return math.copysign(math.log10(max(abs(net), 1)), net) + (created or 0) / 1000 / 45_000


KEYS = {
    "new": lambda up, down, created: (created or -math.inf, 0),
    "old": lambda up, down, created: (-(created or math.inf), 0),
    "hot": lambda up, down, created: (round(hot(up, down, created), 9), up + down if up else -down),
    "controversial": lambda up, down, created: (
        (up + down) ** (min(up, down) / max(up, down)) if up and down else 0,
        up + down if up else -down,
    ),
}


@pytest.mark.parametrize("method", KEYS)
@pytest.mark.parametrize("seed", range(3))
def test_the_sort_menu_follows_its_formulas_under_any_prior(method, seed):
    tallies, created = comments(seed, [(up, down) for up in (0, 1, 2, 7, 300) for down in (0, 1, 2, 41)])
    expected = sorted(tallies, key=lambda name: (created.get(name, math.inf), name))
    expected.sort(key=lambda name: KEYS[method](*tallies[name], created.get(name)), reverse=True)
    assert rank(tallies, method, prior=(1 + seed, 1), created=created) == expected


@pytest.mark.parametrize("seed", range(3))
def test_rank_and_a_ranking_put_the_older_of_equal_tallies_first(seed):
    (tallies, created), ranking = comments(seed, pool(seed)), Ranking()
    for name, tally in tallies.items():
        ranking.set(name, 5, 5, created.get(name) and created[name] + 1)
        ranking.set(name, *tally)
        ranking.set(name, *tally, created=created.get(name))
    copy = pickle.loads(pickle.dumps(ranking))
    assert rank(tallies, created=created) == list(ranking) == list(copy) == published_order(tallies, created)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"thompson"}))
def test_a_time_may_be_a_number_a_datetime_or_iso_text(method):
    created = {"c": "1970-01-01T01:00:00+01:00", "b": datetime(1970, 1, 2, tzinfo=UTC), "d": 1, "a": None}
    assert rank(dict.fromkeys("abcd", (1, 0)), method, created=created) == ["c", "d", "b", "a"]


def test_a_removed_comment_forgets_its_time():
    ranking = Ranking()
    ranking.set("z", 0, 0, created=1)
    ranking.remove("z")
    ranking.set("b", 0, 0)
    ranking.set("a", 0, 0)
    assert list(ranking) == ["a", "b"]


@pytest.mark.parametrize("time", [-1, 1.5, True, 10**15, "1", "2026-01-01T00:00", datetime(2026, 1, 1)])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(BadInput, match="comment 'a': `created` must be milliseconds"):
        rank({"a": (0, 0)}, created={"a": time})
    with pytest.raises(BadInput, match="`created` must be"):
        (ranking := Ranking()).set("a", 0, 0, time)
    assert not len(ranking)
