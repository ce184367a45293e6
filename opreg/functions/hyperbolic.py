"""Hyperbolic functions and their inverses."""

import numpy as np

from opreg.functions.table import Function

FUNCTIONS = (
    # exp(x) / 2, which is still finite for a while after exp(x) has overflowed.
    Function("_half_exp(x)", floats="return exp(x - 1) * 1.3591409"),
    Function(
        "sinh(x)",
        np.sinh,
        floats="""
            half = _half_exp(abs(x))
            series = x * poly(x * x, 1, 0.16666716, 0.008330273, 2.0372945e-4)
            return where(abs(x) < 1, series, copysign(half - 0.25 / half, x))
        """,
        ulps=9,
        derivatives=("grad * cosh(x)",),
    ),
    Function(
        "cosh(x)",
        np.cosh,
        floats="""
            half = _half_exp(abs(x))
            return half + 0.25 / half
        """,
        ulps=8,
        derivatives=("grad * sinh(x)",),
    ),
    Function(
        "tanh(x)",
        np.tanh,
        floats="""
            series = x * poly(x * x, 1, -0.33332947, 0.13320729, -0.052672014, 0.016437892)
            return where(abs(x) < 0.55, series, copysign(1 - 2 / (exp(2 * abs(x)) + 1), x))
        """,
        ulps=5,
        derivatives=("grad * (1 - result * result)",),
    ),
    # Past 1e9 both of these are log(2 x) to the last bit, and x * x is on its way to overflow.
    Function(
        "asinh(x)",
        np.arcsinh,
        floats="""
            is_huge = abs(x) > 1e9
            far = log(abs(x) + where(is_huge, 0, sqrt(1 + x * x))) + where(is_huge, 0.6931472, 0.0)
            ratio = poly(x * x, 1, -0.16665955, 0.07480908, -0.04294096, 0.023404503, -0.0076079257)
            return where(abs(x) < 0.75, x * ratio, copysign(far, x))
        """,
        ulps=12,
        derivatives=("grad * rsqrt(x * x + 1)",),
    ),
    Function(
        "acosh(x)",
        np.arccosh,
        floats="""
            is_huge = abs(x) > 1e9
            root = where(is_huge, 0, sqrt((x - 1) * abs(x + 1)))
            return log1p(x - 1 + root) + where(is_huge, 0.6931472, 0.0)
        """,
        ulps=12,
        breaks=(1,),
        derivatives=("grad * rsqrt((x - 1) * (x + 1))",),
    ),
    Function(
        "atanh(x)",
        np.arctanh,
        floats="return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)",
        ulps=12,
        breaks=(-1, 1),
        derivatives=("grad / ((1 - x) * (1 + x))",),
    ),
)
