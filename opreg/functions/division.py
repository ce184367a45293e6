"""Remainders, and division that rounds toward minus infinity."""

import numpy as np

from opreg.dtypes import Array
from opreg.functions.table import Function


def _nonzero_divisor(_: Array, b: Array) -> Array:
    return np.not_equal(b, 0)


_REMAINDER = """
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)
"""

_STEPS = (
    # Whether flooring, unlike truncating, steps down.
    Function(
        "_signs_differ(rest, b)",
        floats="return where(b < 0, -rest, rest) < 0",
        integers="return (rest != 0) & ((rest < 0) ^ (b < 0))",
        result="bool",
    ),
    Function(
        "_near_fmod(a, b)",
        # For abs(a / b) <= 2**44, which covers every pair of float16 values.
        # Each step takes 12 bits of the quotient, so that both products and both differences are exact.
        # The scale keeps them clear of overflow and of subnormals.
        floats="""
            is_small = abs(b) < 1
            scale = where(is_small, 2.0**32, 2.0**-32)
            divisor = abs(b) * scale
            high = _leading_half(divisor)
            rest = abs(a) * scale
            for step in range(4):
                digit = floor(_leading_half(rest / divisor) + 0.5)
                rest = rest - digit * high - digit * (divisor - high)
            magnitude = where(rest < 0, rest + divisor, rest) * where(is_small, 2.0**-32, 2.0**32)
            return where(abs(a) < abs(b), a, copysign(magnitude, a))
        """,
    ),
    Function("_mid_range(x)", floats="return x * where(x < 1, 2.0**64, 2.0**-64)"),
    Function(
        "_last_place(x)",
        # The exponent of the last bit of `_mid_range(x)`, or one less just above a power of two.
        floats="return floor(log(_mid_range(x)) * 1.442695 - 23.01)",
    ),
    Function(
        "_times_modulo(a, b, m)",
        # A number that is congruent to a * b and hardly larger than m, for m of about 24 bits. The first
        # quotient is off by a few, so the remainder fits an int32, and the wrapped products cancel.
        integers="""
            inverse = 1 / cast(m, float32)
            rest = a * b - cast(cast(a, float32) * cast(b, float32) * inverse, T) * m
            return rest - cast(cast(rest, float32) * inverse, T) * m
        """,
    ),
    Function(
        "_far_fmod(a, b)",
        # For every pair. In units of b's last place, b is a whole number and a is digits * 2**gap. The gap
        # may be 277, so 2**gap is taken modulo b, by squaring 2**(gap // 16) four times.
        floats="""
            top = abs(a)
            bottom = abs(b)
            place = _last_place(bottom)
            modulus = _mid_range(bottom) * _power_of_two(-place)
            m = cast(modulus, int32)
            scaled_apart = where((bottom < 1) & (top >= 1), 128.0, 0.0)
            gap = _last_place(top) - place + scaled_apart
            gap = where(gap > 0, gap, 0)
            digits = cast(_mid_range(top) * _power_of_two(scaled_apart - place - gap), int32)
            sixteenths = floor(gap * 0.0625)
            rest = _times_modulo(digits, cast(_power_of_two(gap - 16 * sixteenths), int32), m)
            power = cast(_power_of_two(sixteenths), int32)
            for step in range(4):
                power = _times_modulo(power, power, m)
            rest = _times_modulo(rest, power, m)
            nearest = floor(cast(rest, float32) * (1 / cast(m, float32)) + 0.5)
            signed = cast(rest - cast(nearest, int32) * m, float32)
            units = where(signed < 0, signed + modulus, signed)
            magnitude = units * _power_of_two(place) * where(bottom < 1, 2.0**-64, 2.0**64)
            return where(top < bottom, a, where((top < inf) & (bottom > 0), copysign(magnitude, a), nan))
        """,
    ),
)

FUNCTIONS = (
    *_STEPS,
    Function(
        "fmod(a, b)",
        np.fmod,
        np.fmod,
        floats="return _far_fmod(a, b)",
        integers="return a - quotient(a, b) * b",
        piece=lambda a, b: np.trunc(a / b),
        specified=_nonzero_divisor,
        derivatives=("grad", "-grad * trunc(a / b)"),
    ),
    Function(
        "remainder(a, b)",
        np.remainder,
        np.remainder,
        floats=_REMAINDER,
        integers=_REMAINDER,
        ulps=0.5,
        piece=lambda a, b: np.floor(a / b),
        specified=_nonzero_divisor,
        derivatives=("grad", "-grad * (a // b)"),
    ),
    Function(
        "floor_divide(a, b)",
        integer=np.floor_divide,
        scales=(1,),
        # floor(a / b) would be one too high where the division rounds up to a whole number.
        floats="""
            ratio = a / b
            rest = fmod(a, b)
            whole = round((a - rest) / b) - cast(_signs_differ(rest, b), T)
            return where(abs(ratio) < 2**30, copysign(whole, ratio), where(isinf(a) & (b != 0), nan, ratio))
        """,
        integers="""
            whole = quotient(a, b)
            return whole - cast(_signs_differ(a - whole * b, b), T)
        """,
        specified=_nonzero_divisor,
        derivatives=("0", "0"),
    ),
)
