"""A race's summary."""

import statistics
from collections import defaultdict
from itertools import product

from benchmarks.race.runners import BETARANKS

NOT_FIGURES = {"runner", "load", "votes", "seed", "partitions", "probes", "bytes_per_vote"}


def ratios(lines):
    """A row for each figure of betarank over a peer's on the same seed, with the median and the range."""
    found = defaultdict(list)
    for ours, peer in product(lines, lines):
        if ours["runner"] in BETARANKS and peer["runner"] not in BETARANKS and ours["seed"] == peer["seed"]:
            for figure in ours:
                if figure not in NOT_FIGURES and peer.get(figure):
                    found[f"{ours['runner']} / {peer['runner']}, {figure}"].append(
                        ours[figure] / peer[figure]
                    )
    return [
        f"{name}: {statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"
        for name, each in found.items()
    ]
