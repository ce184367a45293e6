"""The error function and its complement."""

import math

import numpy as np

from opreg.functions.table import Function

FUNCTIONS = (
    Function(
        "erf(x)",
        np.vectorize(math.erf, otypes=[float]),
        # `far` fits log(erfc) from 1 to 4, and only falls from there on.
        floats="""
            a = abs(x)
            near = poly(a * a, 1.1283791, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -5.6312163e-4)
            far = poly(a, -0.0026717158, -1.1174384, -0.65448904, -0.08863407, 0.014778059, -0.0011504095)
            return where(a < 1, x * near, copysign(1 - exp(far), x))
        """,
        ulps=4,
        derivatives=("grad * exp(-x * x) * (2 / pi**0.5)",),
    ),
    Function(
        "erfc(x)",
        np.vectorize(math.erfc, otypes=[float]),
        # The ratio fits erfc(a) exp(a * a) up to 10.1, where erfc underflows.
        floats="""
            a = minimum(abs(x), 11)
            high = _leading_half(a)
            gaussian = _exp_of_sum(-high * high, (high - a) * (high + a))
            above = poly(a, 1, 1.2364544, 0.72945213, 0.22815064, 0.032554477)
            below = poly(a, 1, 2.3648338, 2.3978739, 1.3213325, 0.4044134, 0.057700597)
            tail = gaussian * (above / below)
            return where(x < 0, 2 - tail, tail)
        """,
        ulps=16,
        derivatives=("-grad * exp(-x * x) * (2 / pi**0.5)",),
    ),
)
