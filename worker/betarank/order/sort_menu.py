"""The orders that sites offer beside "best". They estimate nothing, so no prior applies."""

import numpy as np

from betarank.columns.arrays import Floats, Ints
from betarank.order.created import UNDATED

# Milliseconds of age that weigh as much as a tenfold net score: 12.5 hours, as at Reddit.
HOT_MILLISECONDS = 45_000_000


def menu_keys(name: str, up: Ints, down: Ints, created: Ints) -> Floats:
    """Each row's key under the method `name`, which is one of `SORT_MENU`. A higher key stands first.

    >>> menu_keys("controversial", np.array([6, 9]), np.array([3, 0]), np.array([0, 0]))
    array([3., 0.])
    """
    dated = created != UNDATED
    if name == "new":
        return np.where(dated, created, -np.inf)
    if name == "old":
        return np.where(dated, -created, -np.inf)
    if name == "hot":
        net = up - down
        key: Floats = np.sign(net) * np.log10(np.maximum(np.abs(net), 1)) + created * dated / HOT_MILLISECONDS
        return key
    fewer, more = np.minimum(up, down), np.maximum(up, down)
    return np.where(fewer > 0, (up + down) ** (fewer / np.maximum(more, 1)), 0.0)
