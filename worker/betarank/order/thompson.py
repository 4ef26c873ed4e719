"""Thompson sampling: rank by a random draw from each comment's posterior."""

import hashlib
import secrets
import struct

import numpy as np

from betarank.columns.arrays import Floats, Ints
from betarank.columns.jit import lean_kernel
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts

# Votes each way from which a series is right to nine digits. Inverting the distribution exactly gets slow:
# 65 microseconds at 10^12.
_SERIES_FROM = 10**5


def thompson_keys(up: Ints, down: Ints, ids: Texts, seed: int | None) -> Floats:
    """A draw from Beta(up + 1, down + 1) for each comment; higher is better. No seed means a fresh one.

    The seed and the id fix a quantile. So a reader's draw stays put while other comments come and go,
    and an upvote can only raise it.
    """
    from scipy.special import betaincinv, ndtri  # Slow to load, and the worker starts without it.

    secret = secrets.token_bytes(16) if seed is None else hashlib.sha256(hex(seed).encode()).digest()
    quantiles = np.empty(len(up))
    _fill_quantiles(struct.unpack_from("<qq", secret), ids, quantiles)
    a, b, draws = up.astype(np.float64) + 1, down.astype(np.float64) + 1, np.empty(len(up))
    many = np.minimum(up, down) >= _SERIES_FROM
    draws[~many] = betaincinv(a[~many], b[~many], quantiles[~many])
    draws[many] = _by_series(a[many], b[many], ndtri(quantiles[many]))
    return draws


def _by_series(a: Floats, b: Floats, z: Floats) -> Floats:
    """The quantile of Beta(a, b) that matches the normal one `z`, by Cornish and Fisher's series."""
    p, q = 1 / (a - 0.5), 1 / (b - 0.5)
    variance = p + q  # This, the skew and the kurtosis are those of the log odds.
    skew, kurtosis = (q * q - p * p) / variance**1.5, 2 * (p**3 + q**3) / variance**2
    shift = z + skew * (z * z - 1) / 6 + kurtosis * z * (z * z - 3) / 24 - skew**2 * z * (2 * z * z - 5) / 36
    draws: Floats = q / (q + p * np.exp(-shift * np.sqrt(variance)))
    return draws


@lean_kernel
def _fill_quantiles(secret: tuple[int, int], ids: Texts, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = (siphash(secret, ids, row)[0] % 2**52 + 0.5) / 2**52
