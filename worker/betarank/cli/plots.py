"""The pictures behind `--plot`. They need the extra `plot`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from betarank.cli.extras import require
from betarank.cli.numbers import tally_text
from betarank.errors import BadInput

# Flips in a plot of strategies. Each adds a curve, and more would merge into one smear.
PLOT_FLIPS_MAX = 200

_ENDINGS = (".png", ".svg", ".pdf")
_STYLES = ({"color": "#0072b2", "linestyle": "-"}, {"color": "#d55e00", "linestyle": "--"})
_POINTS = 600


def plot_option(subject: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("--plot", type=file, help=f"Draw {subject} to this file: {', '.join(_ENDINGS)}.")


def plot_densities(
    path: Path, title: str, tallies: list[tuple[int, int]], prior: tuple[Fraction, Fraction]
) -> None:
    with _chart(path, title, "True approval rate", "Posterior density") as axes:
        import numpy as np
        from scipy.stats import beta

        posteriors = [beta(up + float(prior[0]), down + float(prior[1])) for up, down in tallies]
        # Each gets points across its own bulk, or a narrow peak would fall between those of a wide one.
        low, high = np.transpose([each.interval(0.9995) for each in posteriors])
        rates = np.sort(np.linspace(low, high, _POINTS), axis=None)
        rates = rates.clip(1e-100, 1 - 2**-53)  # Under a weak prior the density is infinite at the ends.
        for tally, posterior, style in zip(tallies, posteriors, _STYLES, strict=True):
            label = f"{tally_text(tally)}, median {posterior.median():.6g}"
            axes.plot(rates, posterior.pdf(rates), label=label, linewidth=2, **style)
            axes.fill_between(rates, posterior.pdf(rates), color=style["color"], alpha=0.15, linewidth=0)
        peak = max(each.pdf(each.ppf([0.1, 0.5, 0.9]).clip(rates[0], rates[-1])).max() for each in posteriors)
        axes.set_ylim(0, 1.2 * peak)
        axes.margins(x=0)


def plot_strategies(path: Path, flips: int, named: Mapping[str, int]) -> None:
    """`named` are the two strategies that stand out."""
    if flips > PLOT_FLIPS_MAX:
        raise BadInput(f"--plot draws a curve for each strategy, and takes at most {PLOT_FLIPS_MAX} flips")
    title = f"Betting on two more heads after {flips} flips: $f_k$ bets on from $k$ heads"
    with _chart(path, title, "True chance of heads", "Chance of winning the bet") as axes:
        import numpy as np

        from betarank.beta.coin import winning_chance

        bias = np.linspace(0, 1, _POINTS)
        for (name, least), style in zip(named.items(), _STYLES, strict=True):
            label = f"$f_{{{least}}}$: {name}"
            axes.plot(bias, winning_chance(least, flips, bias), label=label, linewidth=2.5, zorder=3, **style)
        others = [winning_chance(k, flips, bias) for k in range(flips + 2) if k not in named.values()]
        lines = axes.plot(bias, np.transpose(others), color="0.65", linewidth=0.8)
        lines[0].set_label(f"The others of $f_0$ (always on) to $f_{{{flips + 1}}}$ (never)")
        axes.set(xlim=(0, 1), ylim=(0, 1.01))


@contextmanager
def _chart(path: Path, title: str, x: str, y: str) -> Iterator[Any]:
    if path.suffix.lower() not in _ENDINGS:
        raise BadInput(f"--plot takes a file that ends in one of {', '.join(_ENDINGS)}, not {str(path)!r}")
    require("plot")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, wrap=True)
    yield axes
    figure.legend(loc="outside lower center", frameon=False)
    figure.savefig(path)
