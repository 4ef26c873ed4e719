"""The ranking methods by name, with their parameters."""

from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real

from betarank.errors import BadInput

KEYED = ("pairwise", "wilson", "average", "net")
"""The methods that give each tally a sort key, so that their lists can be kept incrementally."""

METHODS = (*KEYED, "thompson", "expected-rank")
"""Those that try to put the best comments first."""

SORT_MENU = ("new", "old", "controversial", "hot")

ALL_METHODS = (*METHODS, *SORT_MENU)


@dataclass(frozen=True)
class Method:
    """How to rank. Only `wilson` uses `confidence`, only `thompson` `seed`, and only `METHODS` the prior.

    >>> Method("wilsen")
    Traceback (most recent call last):
    betarank.errors.BadInput: there is no method 'wilsen': did you mean wilson?
    """

    name: str = "pairwise"
    prior: tuple[int, int] = (1, 1)
    confidence: float = 0.8
    seed: int | None = None

    def __post_init__(self) -> None:
        from betarank.beta.tally import prior_votes  # Imported late, so that `--help` needs no numpy.

        if self.name not in ALL_METHODS:
            close = get_close_matches(str(self.name).lower(), ALL_METHODS, 1)
            advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(ALL_METHODS)}"
            raise BadInput(f"there is no method {self.name!r}: {advice}")
        if not (isinstance(self.confidence, Real) and 0 < self.confidence < 1):
            raise BadInput(f"a confidence lies between 0 and 1, such as 0.8 for 80%, not {self.confidence!r}")
        if self.seed is not None and (isinstance(self.seed, bool) or not isinstance(self.seed, Integral)):
            raise BadInput(f"a seed is a whole number, not {self.seed!r}")
        up, down = prior_votes(self.prior)
        object.__setattr__(self, "prior", (up + 1, down + 1))  # Equal priors, however spelt, compare equal.
