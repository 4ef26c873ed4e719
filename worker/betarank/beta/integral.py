"""g = P(Beta(a, b) > Beta(c, e)) for any positive parameters, in bounded time at any size.

The parameters form a 2 x 2 table. Everything here is written in terms of `lead`, the amount by which `a`
exceeds what the table's margins predict: (a e - b c) / (a + b + c + e). The caller finds it without
cancellation, and that keeps the result precise where log-gamma functions of 10^12 would lose every digit.
"""

import cmath
import math

from betarank.columns.jit import lean_kernel

# With b and c this large, their poles lie far from the path of the integral wherever g is not 0 as a float.
_POLES_CLEAR = 2000.0
# The logarithm of a chance that is 0 as a float.
_LOG_NOTHING = -800.0
_NEGLIGIBLE = 2.0**-64


@lean_kernel
def trailing_chance(a: float, b: float, c: float, e: float, lead: float) -> float:
    """g for `lead` <= 0.

    Each step of Cook's recurrence adds 1 to b and c, and takes a known term off g. The terms are summed until
    they are negligible, or until b and c are large enough for the integral to give the rest.
    """
    size = a + b + c + e
    margins = _remainder(a + b) + _remainder(c + e) + _remainder(a + c) + _remainder(b + e) - _remainder(size)
    log_h = (margins - _log_gammas(a, b, c, e, lead, 0j)).real
    if log_h < _LOG_NOTHING:
        return 0.0
    h, total, cross = math.exp(log_h), 0.0, lead * size
    while min(b, c) < _POLES_CLEAR:
        term = h / b
        h = term * (b + e) * (a + b) / size
        term += h / c
        h = h / c * (a + c) * (c + e) / (size + 1)
        total += term
        if term <= total * _NEGLIGIBLE:
            return total
        b, c, size, cross = b + 1, c + 1, size + 2, cross - (b + c + 1)
    return total + _integral(a, b, c, e, cross / size)


@lean_kernel
def _integral(a: float, b: float, c: float, e: float, lead: float) -> float:
    """Invert M(s), the moment generating function of the gap between the two log odds.

    M(s) is proportional to G(a + s) G(b - s) G(c - s) G(e + s), with G the gamma function, and g is the
    integral of M(s) / (2 pi i s) up a vertical line. Through the saddle point, the trapezoid rule needs only
    some tens of nodes.
    """
    width = 1 / math.sqrt(1 / (a - lead) + 1 / (b + lead) + 1 / (c + lead) + 1 / (e - lead))
    line = max(-lead, width + 1)
    log_scale = _log_gammas(a, b, c, e, lead, 0j)
    log_peak = (_log_gammas(a, b, c, e, lead, line + 0j) - log_scale).real
    if log_peak < _LOG_NOTHING:
        return 0.0
    step = 2 * math.pi / ((40 - log_peak) / line + 10 / width)  # The rule then errs by under e^-40 of g.
    term = 1 / line + 0j
    total, nodes = term.real / 2, 0
    while abs(term) > _NEGLIGIBLE / line:
        nodes += 1
        s = complex(line, nodes * step)
        term = cmath.exp(_log_gammas(a, b, c, e, lead, s) - log_scale - log_peak) / s
        total += term.real
    return total * step / math.pi * math.exp(log_peak)


@lean_kernel
def _log_gammas(a: float, b: float, c: float, e: float, lead: float, s: complex) -> complex:
    """log(G(a + s) G(b - s) G(c - s) G(e + s)), less a huge part that depends on the margins alone."""
    size, total = a + b + c + e, 0j
    for cell, row, column, sign in (
        (a, a + b, a + c, 1.0),
        (b, a + b, b + e, -1.0),
        (c, c + e, a + c, -1.0),
        (e, c + e, b + e, 1.0),
    ):
        x, predicted, surplus = cell + sign * s, row * column / size, sign * (lead + s)
        # x log(x / predicted) - surplus, rearranged so that nothing cancels.
        deviance = surplus / (x + predicted) * (surplus + 2 * x * _log_excess(x, predicted + 0j, surplus))
        total += deviance + _remainder(x)
    return total


@lean_kernel
def _remainder(x: complex) -> complex:
    """log G(x) - (x log x - x), by Stirling's series."""
    z = x + 0j
    total = cmath.log(2 * math.pi / z) / 2
    while abs(z) < 15:
        total += _log_excess(z + 1, z, 1 + 0j)
        z += 1
    w = 1 / (z * z)
    return total + (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w * (1 / 1188 - w / 521.5))))) / z


@lean_kernel
def _log_excess(x: complex, y: complex, difference: complex) -> complex:
    """log(x / y) / (2 v) - 1, where v = (x - y) / (x + y)."""
    v = difference / (x + y)
    if abs(v) > 0.5:
        return cmath.log(x / y) / (2 * v) - 1
    power, total, odd = v * v, 0j, 3.0
    while abs(power.real) + abs(power.imag) > _NEGLIGIBLE * abs(total.real):
        total += power * (1 / odd)
        power, odd = power * v * v, odd + 2
    return total
