"""How long it takes to start, against `python -c "import numpy, numba"`. Prints one JSON line a case.

Run: python -m benchmarks.interfaces.start [--rounds N]. Each of our processes is followed by the peer's, and
each figure is the median of the rounds. A first run has an empty folder for its kernels.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.interfaces.commands import BETARANK, cost, write_votes

PEER = [sys.executable, "-c", "import numpy, numba"]

# What `betarank run` imports and loads before it talks to Kafka.
WORKER = """
import gc, os
gc.disable()
import betarank.stream.worker, betarank.web.routes, betarank.web.server
from betarank.settings import Settings
from betarank.stream.warm_up import warm_up
warm_up(Settings())
os._exit(0)
"""


def race(case, command, rounds, first_run=False):
    pairs = []
    for _ in range(rounds + 1):
        with tempfile.TemporaryDirectory() as empty:
            variables = os.environ | ({"NUMBA_CACHE_DIR": empty} if first_run else {})
            pairs.append((cost(command, variables), cost(PEER)))
    del pairs[0]  # It has filled the caches, the system's and Python's too.
    for unit in ("s", "CPU s"):
        ours, peer = (
            round(statistics.median(run[unit] for run in side), 3) for side in zip(*pairs, strict=True)
        )
        ratios = [round(own[unit] / other[unit], 2) for own, other in pairs]
        spread = {"ratio": statistics.median(ratios), "range": [min(ratios), max(ratios)]}
        print(json.dumps({"case": case, "ours": ours, "peer": peer, "unit": unit} | spread), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "votes.csv")
        path.write_text("comment,up,down\na,3,0\nb,99,1\nc,5,5\n")
        race("rank 3 rows, the first run", [BETARANK, "rank", path], rounds, first_run=True)
        race("rank 3 rows, later runs", [BETARANK, "rank", path], rounds)
        for votes in (100, 200, 201, 20_000):  # On both sides of the size from which kernels are compiled.
            write_votes(path, votes, seed=1)
            race(f"rank {votes} votes, later runs", [BETARANK, "rank", path], rounds)
    race("a worker's imports and kernels", [sys.executable, "-c", WORKER], rounds)


if __name__ == "__main__":
    main()
