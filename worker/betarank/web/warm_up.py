"""Calling the kernels that the read API needs, so that no request has to compile one."""

import numpy as np

from betarank.beta.chance import chances
from betarank.beta.median import median_odds
from betarank.beta.tally import UNIFORM
from betarank.columns.texts import Texts
from betarank.order.arrange import arrange
from betarank.order.groups import Places
from betarank.order.methods import Method


def warm_up() -> None:
    ids, up, down = Texts.of(["a", "b"]), np.array([24, 3]), np.array([3, 0])
    for name in ("pairwise", "thompson"):  # The other methods have no kernels of their own.
        arrange(Method(name), ids, Places(np.zeros_like(up), up, down, np.zeros(2, bool), np.zeros_like(up)))
    chances(up, down, down, up, UNIFORM)
    median_odds(24, 3)
