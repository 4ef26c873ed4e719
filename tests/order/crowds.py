"""Tallies that lie close enough to tie, upset each other and form cycles."""

import random
from functools import cache

from scipy.special import betaincinv

from tests.reference_order import verdict

TIES = [(1, 0), (13, 5), (83, 34), (5, 0), (13, 1), (70, 8), (34, 0), (83, 1), (0, 0), (1, 1), (5, 5)]
CYCLE = [(24, 3), (4, 0), (71, 10)]
# (1, 0) ties with (491, 203), and if that tie had a winner all five would lie on cycles.
KNOT = [(1, 0), (252, 104), (491, 203), (561, 232), (631, 261)]


def odds(tally):
    median = betaincinv(tally[0] + 1, tally[1] + 1, 0.5)
    return median / (1 - median)


@cache
def crowd_around(centre):
    """The tally and those nearest to it among the many with up to 150 downvotes."""
    near = [(round(odds(centre) * (down + 2 / 3) - 2 / 3), down) for down in range(150)]
    return sorted(near, key=lambda tally: abs(odds(tally) / odds(centre) - 1))[:16]


def pool(seed):
    """A few crowds, or their mirror images, among known ties, a cycle and a knot."""
    chooser = random.Random(seed)
    tallies = chooser.sample(TIES, 4) + CYCLE * chooser.randrange(2)
    for centre in chooser.sample([(1, 0), (5, 0), (34, 0), (4, 0), (83, 1), (13, 1)], 2):
        tallies += crowd_around(centre) + [tally for tally in TIES if verdict(tally, centre) == 0] * 3
    if seed % 2:
        tallies += 6 * [*KNOT, (13, 5), (83, 34)] + [(153, 63), (223, 92), (293, 121), (322, 133), (392, 162)]
    return [tally[::-1] for tally in tallies] if chooser.random() < 0.3 else tallies
