"""The sums of tails.py again, to about 28 digits: each number is a float plus its rounding error."""

from betarank.columns.jit import lean_kernel

Doubled = tuple[float, float]

_NEGLIGIBLE = 2.0**-110
# A step multiplies twice, divides twice and adds, each within a few times 2^-106.
_STEP_ERROR = 2.0**-100


@lean_kernel
def doubled_margin(u1: int, d1: int, u2: int, d2: int) -> tuple[float, float]:
    """A number that is positive if A beats B, and a bound on its error. O(sqrt(votes)) steps."""
    (wins, wins_error), (losses, losses_error) = _weight(u1, d1, u2, d2), _weight(u2, d2, u1, d1)
    return (wins[0] - losses[0]) + (wins[1] - losses[1]), wins_error + losses_error


@lean_kernel
def _weight(u1: int, d1: int, u2: int, d2: int) -> tuple[Doubled, float]:
    term = total = _product(u1 + 1.0, d2 + 1.0)
    step = 0.0
    while term[0] > total[0] * _NEGLIGIBLE:
        term = _over(_over(_times(_times(term, u1 - step), d2 - step), u2 + 2 + step), d1 + 2 + step)
        high, low = _sum(total[0], term[0])
        total, step = _sum(high, low + total[1] + term[1]), step + 1
    return total, total[0] * step * _STEP_ERROR


@lean_kernel
def _times(x: Doubled, y: float) -> Doubled:
    high, low = _product(x[0], y)
    return _sum(high, low + x[1] * y)


@lean_kernel
def _over(x: Doubled, y: float) -> Doubled:
    quotient = x[0] / y
    high, low = _product(quotient, y)
    return _sum(quotient, (x[0] - high - low + x[1]) / y)


@lean_kernel
def _sum(x: float, y: float) -> Doubled:
    """Exact (Knuth)."""
    high = x + y
    part = high - x
    return high, (x - (high - part)) + (y - part)


@lean_kernel
def _product(x: float, y: float) -> Doubled:
    """Exact (Dekker): each factor is split into halves whose products fit a float."""
    x1, y1 = x * (2.0**27 + 1), y * (2.0**27 + 1)
    x1, y1 = x1 - (x1 - x), y1 - (y1 - y)
    x2, y2 = x - x1, y - y1
    return x * y, x1 * y1 - x * y + x1 * y2 + x2 * y1 + x2 * y2
