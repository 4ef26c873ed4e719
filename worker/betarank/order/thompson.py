"""Thompson sampling: rank by a random draw from each comment's posterior."""

import hashlib
import secrets
import struct

import numpy as np

from betarank.columns.arrays import Floats, Ints
from betarank.columns.jit import lean_kernel
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts


def thompson_keys(up: Ints, down: Ints, ids: Texts, seed: int | None) -> Floats:
    """A draw from Beta(up + 1, down + 1) for each comment; higher is better. No seed means a fresh one.

    The seed and the id fix a quantile. So a reader's draw stays put while other comments come and go,
    and an upvote can only raise it.
    """
    from scipy.special import betaincinv  # Slow to load, and the worker starts without it.

    secret = secrets.token_bytes(16) if seed is None else hashlib.sha256(hex(seed).encode()).digest()
    quantiles = np.empty(len(up))
    _fill_quantiles(struct.unpack_from("<qq", secret), ids, quantiles)
    draws: Floats = betaincinv(up + 1.0, down + 1.0, quantiles)
    return draws


@lean_kernel
def _fill_quantiles(secret: tuple[int, int], ids: Texts, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = (siphash(secret, ids, row)[0] % 2**52 + 0.5) / 2**52
