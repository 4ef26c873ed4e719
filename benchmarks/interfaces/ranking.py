"""`Ranking` and `rank` against Wilson-keyed sorting in plain Python. Prints one JSON line a case.

Run: python -m benchmarks.interfaces.ranking SEED. Times are CPU time, and `ratio` is ours over the peer's.
"""

import argparse
import json
import math
import time

import numpy as np
from sortedcontainers import SortedList

import betarank

Z = 1.281551565545
VOTES = 20_000
ROUNDS = 5


def wilson(up, down):
    if not up:
        return 0.0
    votes = up + down
    return (up + Z * Z / 2 - Z * math.sqrt(up * down / votes + Z * Z / 4)) / (votes + Z * Z)


class WilsonList:
    def __init__(self):
        self.entries, self.order = {}, SortedList()

    def set(self, comment, up, down):
        if comment in self.entries:
            self.order.remove(self.entries[comment])
        self.entries[comment] = entry = -wilson(up, down), comment
        self.order.add(entry)

    def top(self, count):
        return [comment for _, comment in self.order[:count]]


def long_tail(random, count):
    """As on real sites: most comments have a few votes and a few have thousands."""
    votes = random.lognormal(1.5, 1.5, count).astype(int)
    up = random.binomial(votes, random.beta(4, 1.5, count))
    return up, votes - up


def spread(random, count):
    """The hard case for the exact order: most tallies are distinct, and many are nearly tied."""
    return random.integers(0, 1000, (2, count))


def tallies_of(shape, random, count):
    pairs = zip(*(column.tolist() for column in shape(random, count)), strict=True)
    return dict(zip((f"c{number}" for number in random.permutation(count)), pairs, strict=True))


def next_votes(random, tallies):
    """One more vote at a time, each on any comment."""
    comments, changes = list(tallies), []
    for at, is_up in zip(random.integers(0, len(comments), VOTES), random.random(VOTES) < 0.75, strict=True):
        up, down = tallies[comments[at]]
        tallies[comments[at]] = (up + 1, down) if is_up else (up, down + 1)
        changes.append((comments[at], *tallies[comments[at]]))
    return changes


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def vote_and_read(ranking, changes):
    for comment, up, down in changes:
        ranking.set(comment, up, down)
        ranking.top(10)


def sort_by_wilson(tallies):
    return sorted(tallies, key=lambda comment: wilson(*tallies[comment]), reverse=True)


def report(case, rounds, unit, scale=1):
    ours, peer = np.median(rounds, axis=0) * scale
    figures = {"ours": round(ours, 3), "peer": round(peer, 3), "unit": unit, "ratio": round(ours / peer, 2)}
    print(json.dumps({"case": case, **figures}), flush=True)


def main(seed):
    random = np.random.default_rng(seed)
    for count in (100, 10_000, 1_000_000):
        tallies, rankings = tallies_of(long_tail, random, count), (betarank.Ranking(), WilsonList())
        for ranking in rankings:
            for comment, (up, down) in tallies.items():
                ranking.set(comment, up, down)
        batches = [next_votes(random, tallies) for _ in range(ROUNDS)]
        rounds = [[seconds(vote_and_read, ranking, batch) for ranking in rankings] for batch in batches]
        report(f"Ranking.set then top(10), {count:,} comments", rounds, "µs", 1e6 / VOTES)
    for shape, name in ((long_tail, "long-tailed"), (spread, "evenly spread")):
        tallies = tallies_of(shape, random, 1_000_000)
        rounds = [[seconds(work, tallies) for work in (betarank.rank, sort_by_wilson)] for _ in range(3)]
        report(f"rank(), 1,000,000 {name} tallies", rounds, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    main(parser.parse_args().seed)
