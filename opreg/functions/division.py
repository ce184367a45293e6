"""Remainders, and division that rounds toward minus infinity."""

from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.functions.table import Function


def _nonzero_divisor(_: Array, b: Array) -> Array:
    return np.not_equal(b, 0)


# Four steps of long division reach this far, which covers every pair of float16 values.
_WITHIN_REACH: dict[str, Any] = {
    "domain": lambda a, b: np.abs(a) <= 2.0**44 * np.abs(b),
    "domain_text": "abs(a / b) <= 2**44",
}

_REMAINDER = """
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)
"""

FUNCTIONS = (
    # Whether flooring, unlike truncating, steps down.
    Function(
        "_signs_differ(rest, b)",
        floats="return where(b < 0, -rest, rest) < 0",
        integers="return (rest != 0) & ((rest < 0) ^ (b < 0))",
        result="bool",
    ),
    Function(
        "fmod(a, b)",
        np.fmod,
        np.fmod,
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
            reached = where(abs(a) <= abs(b) * 2**44, copysign(magnitude, a), nan)
            return where(abs(a) < abs(b), a, reached)
        """,
        integers="return a - quotient(a, b) * b",
        piece=lambda a, b: np.trunc(a / b),
        specified=_nonzero_divisor,
        **_WITHIN_REACH,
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
        **_WITHIN_REACH,
    ),
    Function(
        "floor_divide(a, b)",
        integer=np.floor_divide,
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
    ),
)
