"""Circular functions and their inverses."""

from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.functions.table import Function

# Up to here a count of quarter turns is two digits, whose products with 12-bit constants are exact.
_REDUCIBLE: dict[str, Any] = {"domain": lambda x: np.abs(x) <= 2**25, "domain_text": "abs(x) <= 2**25"}

# A lap is 4096 quarter turns. Angles are reduced by whole laps, and then by quarter turns within the lap.
_STEPS = (
    Function("_laps(x)", floats="return floor(x * (1 / (2048 * pi)) + 0.5)"),
    Function(
        "_less_leading_laps(x)",
        floats="""
            laps = _laps(x)
            return x - laps * 6434 + laps * (37 * 2.0**-11)
        """,
    ),
    Function("_within_lap(x)", floats="return _less_leading_laps(x) + _laps(x) * (1502 * 2.0**-23)"),
    Function(
        "_less_quarter_turns(x, k)",
        # x - (4096 laps + k) pi/2, where pi/2 is 3217 / 2**11 - 37 / 2**23 - 1502 / 2**35 + 361 / 2**47 - ...
        # Products of equal weight are added first, which is exact. So is each step while the angle cancels.
        floats="""
            laps = _laps(x)
            rest = _less_leading_laps(x) - k * (3217 * 2.0**-11)
            rest = rest + (k * 37 + laps * 1502) * 2.0**-23
            rest = rest + (k * 1502 - laps * 361) * 2.0**-35
            rest = rest - (k * 361 - laps * 989) * 2.0**-47
            rest = rest + (k * 988.70196 - laps * 1220.7749) * 2.0**-59
            return where(abs(x) <= 2**25, rest, nan)
        """,
    ),
    Function("_alternating_sign(n)", floats="return 4 * floor(n * 0.5) - 2 * n + 1"),
    Function(
        "_sin_series(r)",  # for |r| <= 1.59
        floats="""
            z = r * r
            return r + r * z * poly(z, -0.16666658, 0.00833303, -1.9806842e-4, 2.5994661e-6)
        """,
    ),
    Function(
        "_atan_series(t)",  # for |t| <= 1
        floats="""
            z = t * t
            tail = poly(z, -0.075519934, 0.043209426, -0.01636652, 0.0029203598)
            return t * poly(z, 1, -0.33333153, 0.19993769, -0.14211024, 0.10665893, tail)
        """,
    ),
    Function(
        "_folded_asin(x)",
        # asin(x) for |x| <= 1/2. Further out, where that is steep, acos(|x|) / 2.
        floats="""
            is_outer = abs(x) > 0.5
            z = where(is_outer, 0.5 - 0.5 * abs(x), x * x)
            ratio = poly(z, 1, 0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306)
            return where(is_outer, sqrt(z), x) * ratio
        """,
    ),
)

# Triton calls these by name for a tile whose angles are all in their domain, and reduces others itself.
_NEAR = (
    Function(
        "_near_sin(x)",
        floats="""
            n = floor(_within_lap(x) * (1 / pi) + 0.5)
            wave = _alternating_sign(n) * _sin_series(_less_quarter_turns(x, 2 * n))
            return where(abs(x) < 1e-4, x, wave)
        """,
    ),
    Function(
        "_near_cos(x)",
        floats="""
            n = floor(_within_lap(x) * (1 / pi)) + 1
            return _alternating_sign(n) * _sin_series(_less_quarter_turns(x, 2 * n - 1))
        """,
    ),
    Function(
        "_near_tan(x)",
        floats="""
            k = floor(_within_lap(x) * (2 / pi) + 0.5)
            r = _less_quarter_turns(x, k)
            z = r * r
            excess = poly(z, 0.33333105, 0.1334016, 0.053297956, 0.024835883, 0.0024681196, 0.009771275)
            t = r + r * z * excess
            return where(abs(x) < 1e-4, x, where(2 * floor(k * 0.5) < k, -1 / t, t))
        """,
    ),
)


def _half_turn(x: Array) -> Array:
    """Labels the stretches between the peaks of sin, which are the poles of tan."""
    return np.floor(x / np.pi + 0.5)


FUNCTIONS = (
    *_STEPS,
    *_NEAR,
    Function(
        "sin(x)",
        np.sin,
        floats="return _near_sin(x)",
        ulps=4,
        piece=_half_turn,
        **_REDUCIBLE,
        derivatives=("grad * cos(x)",),
    ),
    Function(
        "cos(x)",
        np.cos,
        floats="return _near_cos(x)",
        ulps=4,
        piece=lambda x: np.floor(x / np.pi),
        **_REDUCIBLE,
        derivatives=("-grad * sin(x)",),
    ),
    Function(
        "tan(x)",
        np.tan,
        floats="return _near_tan(x)",
        ulps=8,
        piece=_half_turn,
        **_REDUCIBLE,
        derivatives=("grad * (1 + result * result)",),
    ),
    Function(
        "asin(x)",
        np.arcsin,
        floats="""
            angle = _folded_asin(x)
            return where(abs(x) > 0.5, where(x < 0, 2 * angle - pi / 2, pi / 2 - 2 * angle), angle)
        """,
        ulps=6,
        breaks=(-1, 1),
        derivatives=("grad * rsqrt((1 - x) * (1 + x))",),
    ),
    Function(
        "acos(x)",
        np.arccos,
        floats="""
            angle = _folded_asin(x)
            return where(abs(x) > 0.5, where(x < 0, pi - 2 * angle, 2 * angle), pi / 2 - angle)
        """,
        ulps=5,
        breaks=(-1, 1),
        derivatives=("-grad * rsqrt((1 - x) * (1 + x))",),
    ),
    Function(
        "atan(x)",
        np.arctan,
        floats="""
            is_steep = abs(x) > 1
            angle = _atan_series(where(is_steep, 1 / x, x))
            return where(is_steep, where(x < 0, -pi / 2, pi / 2) - angle, angle)
        """,
        ulps=4,
        derivatives=("grad / (1 + x * x)",),
    ),
    Function(
        "atan2(y, x)",
        np.arctan2,
        # Two zeros or two infinities have no ratio, but IEEE gives them an angle. The scale keeps the
        # division from flushing two subnormals to two zeros.
        floats="""
            scale = where(abs(x) + abs(y) < 1, 2.0**24, 1.0)
            rise = abs(y) * scale
            run = abs(x) * scale
            is_steep = rise > run
            ratio = where(is_steep, run, rise) / where(is_steep, rise, run)
            angle = _atan_series(where(rise == run, where(rise > 0, 1.0, 0.0), ratio))
            acute = where(is_steep, pi / 2 - angle, angle)
            return copysign(where(signbit(x), pi - acute, acute), y)
        """,
        ulps=6,
        signed=True,
        derivatives=(
            "where(x * x + y * y == 0, 0, grad * x / (x * x + y * y))",
            "where(x * x + y * y == 0, 0, -grad * y / (x * x + y * y))",
        ),
    ),
)
