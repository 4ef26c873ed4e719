"""`compare` and `chance` on one close pair, against the faster of mpmath's hyp3f2 and scipy's hypergeom.sf.

Run: python -m benchmarks.interfaces.probability SEED. Prints one JSON line a case. Times are CPU time,
and `ratio` is ours over the peer's.
"""

import argparse
import json
import random
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial

import mpmath
from scipy.stats import hypergeom

from betarank.beta.chance import chance
from betarank.beta.verdict import compare

Tally = tuple[int, int]

VOTES = (10, 100, 1_000, 10_000, 100_000)
PAIRS = 5
# Beyond this many votes hyp3f2 is far behind scipy, and then fails to converge.
HYP3F2_VOTES_MAX = 1_000


def by_scipy(a: Tally, b: Tally) -> float:
    (u1, d1), (u2, d2) = a, b
    return float(hypergeom.sf(u2, u1 + d1 + u2 + d2 + 2, u2 + d2 + 1, u1 + u2 + 1))


def by_mpmath(a: Tally, b: Tally) -> float:
    (u1, d1), (u2, d2) = a, b
    series = mpmath.hyp3f2(-d2, u2 + 1, u1 + u2 + 2, u2 + 2, u1 + u2 + d1 + 3, 1)
    above = mpmath.fprod(map(mpmath.factorial, (u1 + u2 + 1, u1 + d1 + 1, u2 + d2 + 1)))
    return float(series * above / mpmath.fprod(map(mpmath.factorial, (u1, u2 + 1, d2, u1 + u2 + d1 + 2))))


def close_pair(votes: int, generator: random.Random) -> tuple[Tally, Tally]:
    """A pair that no integer test settles, so that the sums must be done."""
    while True:
        rate, more = generator.uniform(0.55, 0.9), round(votes * generator.uniform(1.1, 1.5))
        (u1, d1), (u2, d2) = ((round(rate * size), size - round(rate * size)) for size in (votes, more))
        if u1 < u2 and d1 < d2 and u1 * d2 <= (u2 + 1) * (d1 + 1) and u2 * d1 <= (u1 + 1) * (d2 + 1):
            return (u1, d1), (u2, d2)


def microseconds(function: Callable[[Tally, Tally], float], pairs: list[tuple[Tally, Tally]]) -> float:
    """CPU time for one call: the best of some runs on each pair, averaged over the pairs."""
    times = []
    for pair in pairs:
        timer = timeit.Timer(partial(function, *pair), timer=time.process_time)
        calls = max(1, round(0.005 / min(timer.repeat(3, 1))))
        times.append(min(timer.repeat(5, calls)) / calls)
    return statistics.fmean(times) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    generator = random.Random(parser.parse_args().seed)
    for votes in VOTES:
        pairs = [close_pair(votes, generator) for _ in range(PAIRS)]
        assert all(abs(chance(*pair) - by_scipy(*pair)) < 1e-9 for pair in pairs)
        peers = (by_scipy, by_mpmath) if votes <= HYP3F2_VOTES_MAX else (by_scipy,)
        peer = min(microseconds(function, pairs) for function in peers)
        for function in (compare, chance):
            ours = microseconds(function, pairs)
            case = f"{function.__name__}, {votes:,} votes"
            figures = {"ours": round(ours, 2), "peer": round(peer, 2), "unit": "microseconds"}
            print(json.dumps({"case": case, **figures, "ratio": round(ours / peer, 3)}))


if __name__ == "__main__":
    main()
