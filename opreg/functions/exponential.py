"""Exponentials, logarithms and powers.

Here and in the sibling modules, each polynomial is a minimax fit over the range on which it is used,
and each bound holds even when every primitive errs as far as its own bound allows.
"""

import numpy as np

from opreg.dtypes import Array
from opreg.functions.table import Function


def _integer_power(x: Array, y: Array) -> Array:
    """A negative power truncates to zero, unless the base is 1 or -1."""
    return np.where(y < 0, x ** (y & 1) * (np.abs(x) == 1), x ** np.maximum(y, 0))


# Steps that stand in for bit casts and for a wider float.
_STEPS = (
    Function(
        "_leading_half(x)",
        # Veltkamp's split: 12 bits, so that two such halves multiply exactly. The product below is
        # exact too, so a compiler that fuses it into the addition changes nothing.
        floats="""
            spread = x * 4096 + x
            return spread - (spread - x)
        """,
    ),
    # The error of `exp` lies far below the twelfth bit, so rounding there leaves the exact power.
    Function("_power_of_two(n)", floats="return _leading_half(exp(n * 0.6931472))"),
    Function(
        "_exp_of_sum(high, low)",
        floats="""
            total = high + low
            return exp(total) * (high - total + low + 1)
        """,
    ),
    Function(
        "_log_residue(x, estimate)",
        # log(x) - estimate, to about 32 bits of the logarithm. With x = m 2^k and s = (m - 1) / (m + 1),
        # log(m) is 2 atanh(s). The two constants that multiply k add up to log(2).
        floats="""
            k = floor(estimate * 1.442695 + 0.5)
            half = floor(k * -0.5)
            m = x * _power_of_two(half) * _power_of_two(-k - half)
            f = m - 1
            f_high = _leading_half(f)
            inverse = 1 / (m + 1)
            s_high = _leading_half(f * inverse)
            s_low = (f - 2 * s_high - s_high * f_high - s_high * (f - f_high)) * inverse
            s = s_high + s_low
            z = s * s
            rest = 2 * s_low + s * z * poly(z, 0.66666776, 0.39977566, 0.29871622)
            return k * 0.693359375 - estimate + 2 * s_high - k * 2.1219444e-4 + rest
        """,
    ),
    Function(
        "_positive_power(x, y)",
        # exp magnifies an error in y log(x) up to a hundredfold, so that product is kept in two parts.
        floats="""
            rough = log(x)
            log_high = _leading_half(rough)
            y_high = _leading_half(y)
            low = (y - y_high) * log_high + y * _log_residue(x, log_high)
            return where(abs(y * rough) < 110, _exp_of_sum(y_high * log_high, low), exp(y * rough))
        """,
    ),
)

FUNCTIONS = (
    *_STEPS,
    Function(
        "exp2(x)",
        np.exp2,
        # 2^n may be out of range, so it is applied as two factors.
        floats="""
            bounded = clamp(x, -160, 130)
            n = floor(bounded + 0.5)
            half = floor(n * 0.5)
            root = _power_of_two(half)
            return exp((bounded - n) * 0.6931472) * (n - 2 * half + 1) * root * root
        """,
        ulps=5,
        derivatives=("grad * result * log(2)",),
    ),
    Function(
        "expm1(x)",
        np.expm1,
        floats="""
            ratio = poly(x, 1, 0.5000003, 0.16666655, 0.04166167, 0.008333902, 0.0014098439, 1.9897713e-4)
            return where(abs(x) < 0.7, x * ratio, exp(x) - 1)
        """,
        ulps=9,
        derivatives=("grad * exp(x)",),
    ),
    Function(
        "log2(x)", np.log2, floats="return log(x) * 1.442695041", ulps=7, derivatives=("grad / (x * log(2))",)
    ),
    Function(
        "log10(x)",
        np.log10,
        floats="return log(x) * 0.434294482",
        ulps=8,
        derivatives=("grad / (x * log(10))",),
    ),
    Function(
        "log1p(x)",
        np.log1p,
        # What rounding takes from 1 + x comes back, divided by u. Where that matters, 1 / u is near 2 - u.
        floats="""
            u = 1 + x
            lost = where(abs(x) < 1, (x - (u - 1)) * (2 - u), 0)
            return where(abs(x) < 1e-4, x * (1 - 0.5 * x), log(u) + lost)
        """,
        ulps=9,
        breaks=(-1,),
        derivatives=("grad / (1 + x)",),
    ),
    Function(
        "pow(x, y)",
        np.power,
        _integer_power,
        # Past 1e12 every exponent is even, and takes every base but 1 to zero or infinity.
        floats="""
            magnitude = where((x == 1) | (y == 0), 1, _positive_power(abs(x), clamp(y, -1e12, 1e12)))
            is_odd = abs(y) - 2 * floor(abs(y) * 0.5) == 1
            signed = where(is_odd, copysign(magnitude, x), magnitude)
            return where((x < 0) & (x > -inf) & (floor(y) < y), nan, signed)
        """,
        # Half the squarings are enough. By then an even base has wrapped to 0, and an odd one is 1 + d
        # where d * d wraps to 0, so its n-th power is 1 + n d.
        integers="""
            steps = maximum(BITS // 2 - 2, 3)
            power = 1
            base = x
            for bit in range(steps):
                power = where(y & 2**bit == 0, power, power * base)
                base = base * base
            n = shift_right(y, steps)
            rest = where(base == 0, cast(n == 0, T), 1 + n * (base - 1))
            return where((y < 0) & (abs(x) != 1), 0, power * rest)
        """,
        ulps=10,
        breaks=(-1, 1),
        piece=lambda x, y: np.where(x < 0, y, 0),
        derivatives=(
            "where(y == 0, 0, grad * (y * x ** (y - 1)))",
            "grad * where((x == 0) & (y >= 0), 0, result * log(x))",
        ),
    ),
    Function(
        "hypot(a, b)",
        np.hypot,
        floats="""
            extent = abs(a) + abs(b)
            scale = where(extent > 1e18, 2.0**-70, where(extent < 1e-15, 2.0**90, 1.0))
            unscale = where(extent > 1e18, 2.0**70, where(extent < 1e-15, 2.0**-90, 1.0))
            length = sqrt(square(a * scale) + square(b * scale)) * unscale
            return where(isinf(a) | isinf(b), inf, length)
        """,
        ulps=4,
        commutes=True,
        derivatives=("grad * (a / result)", "grad * (b / result)"),
    ),
    Function(
        "logaddexp(a, b)",
        # Equal infinities have no difference, but do have a sum.
        floats="""
            gap = where(a == b, 0, abs(a - b))
            return maximum(a, b) + log1p(exp(-gap))
        """,
        derivatives=("grad * sigmoid(a - b)", "grad * sigmoid(b - a)"),
    ),
    Function(
        "xlogy(x, y)",
        floats="return where((x == 0) & ~isnan(y), 0, x * log(y))",
        derivatives=("where((x == 0) & (y <= 0), 0, xlogy(grad, y))", "grad * x / y"),
    ),
)
