"""Where a comment's true approval rate probably lies."""

from betarank.beta.tally import STORED_COUNT_MAX, UNIFORM, Prior, checked_counts, checked_prior
from betarank.columns.arrays import Floats, Ints
from betarank.errors import BadInput


def credible_interval(
    up: Ints | int, down: Ints | int, prior: Prior = UNIFORM, mass: float = 0.9
) -> tuple[Floats, Floats]:
    """The low and high ends of the central interval that holds `mass` of each posterior.

    >>> import numpy as np
    >>> low, high = credible_interval(np.array([0, 24]), np.array([0, 3]))
    >>> low.round(3), high.round(3)
    (array([0.05 , 0.746]), array([0.95, 0.95]))
    """
    from scipy.special import betaincinv  # Slow to load, and the worker starts without it.

    if not 0 < mass < 1:
        raise BadInput(f"an interval's mass is between 0 and 1, not {mass!r}")
    alpha, beta = map(float, checked_prior(prior))
    a, b = checked_counts(up, STORED_COUNT_MAX) + alpha, checked_counts(down, STORED_COUNT_MAX) + beta
    return betaincinv(a, b, (1 - mass) / 2), betaincinv(a, b, (1 + mass) / 2)
