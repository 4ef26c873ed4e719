"""Rank comments by their votes in the exact pairwise Bayesian order.

Every command imports this package, so each public name is imported only when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from betarank.errors import BadInput

if TYPE_CHECKING:
    from betarank.beta.chance import chance
    from betarank.beta.coin import likeliest_chance, predictive_chance
    from betarank.beta.cycles import find_cycles
    from betarank.beta.verdict import compare
    from betarank.order.ranking import Ranking, rank

    __version__: str

__all__ = [
    "BadInput",
    "Ranking",
    "chance",
    "compare",
    "find_cycles",
    "likeliest_chance",
    "predictive_chance",
    "rank",
]

_MODULES = {
    "Ranking": "order.ranking",
    "chance": "beta.chance",
    "compare": "beta.verdict",
    "find_cycles": "beta.cycles",
    "likeliest_chance": "beta.coin",
    "predictive_chance": "beta.coin",
    "rank": "order.ranking",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
