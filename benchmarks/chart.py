"""Draw the medians of the backlog race: python -m benchmarks.chart docs/race.png < the race's JSON lines."""

import json
import statistics
import sys
from collections import defaultdict

from matplotlib.figure import Figure

LOADS = ("site", "hot", "anonymous")
RUNNERS = {"betarank": ("betarank", "#2456c4"), "streams": ("Kafka Streams", "#9a9a9a")}
PANELS = {
    "votes_per_s": ("Thousand votes a second", 1000),
    "votes_per_cpu_s": ("Thousand votes a CPU second", 1000),
    "peak_mb": ("Peak memory in MiB (less is better)", 1),
}


def draw(results):
    figure = Figure((11, 2.9), layout="constrained")
    for axes, (measure, (title, unit)) in zip(
        figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True
    ):
        for shift, (runner, (label, colour)) in zip((-0.2, 0.2), RUNNERS.items(), strict=True):
            values = [
                statistics.median(run[measure] for run in results[runner, load]) / unit for load in LOADS
            ]
            bars = axes.barh(
                [row + shift for row in range(len(values))], values, 0.38, color=colour, label=label
            )
            axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set(yticks=range(len(LOADS)), yticklabels=LOADS, xticks=[], ylim=(len(LOADS) - 0.5, -0.5))
        axes.set_title(title, loc="left", fontsize=11)
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    lines = [json.loads(line) for line in sys.stdin if "votes_per_s" in line]
    runs = defaultdict(list)
    for line in lines:
        runs[line["runner"].removesuffix("-rocksdb"), line["load"]].append(line)
    draw(runs).savefig(sys.argv[1], dpi=100)
