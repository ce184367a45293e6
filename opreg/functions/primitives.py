"""The primitives: all that a backend must be able to spell, besides `cast`.

Bools reach a backend only in bitwise functions and as the condition of `where`.
"""

import numpy as np

from opreg.dtypes import Array
from opreg.functions.table import Function


def _truncated_quotient(a: Array, b: Array) -> Array:
    b = np.where(b == 0, np.ones_like(b), b)
    quotient: Array = a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)
    return quotient


def _shift_in_range(x: Array, n: Array) -> Array:
    return (n >= 0) & (n < 8 * x.dtype.itemsize)


# Elements that tie share the gradient evenly.
_TO_TIES = """
    is_chosen = cast(x == result, float32)
    ties = sum(is_chosen)
    return grad / ties * is_chosen
"""

FUNCTIONS = (
    Function(
        "add(a, b)",
        np.add,
        np.add,
        bools="return a | b",
        ulps=0.5,
        signed=True,
        commutes=True,
        derivatives=("grad", "grad"),
    ),
    Function("sub(a, b)", np.subtract, np.subtract, ulps=0.5, signed=True, derivatives=("grad", "-grad")),
    Function(
        "mul(a, b)",
        np.multiply,
        np.multiply,
        bools="return a & b",
        ulps=0.5,
        signed=True,
        commutes=True,
        scales=(0, 1),
        derivatives=("grad * b", "grad * a"),
    ),
    Function(
        "div(a, b)",
        np.divide,
        ulps=2,
        signed=True,
        scales=(1,),
        derivatives=("grad / b", "-grad * (result / b)"),
    ),
    Function("neg(x)", np.negative, np.negative, signed=True, derivatives=("-grad",)),
    Function("abs(x)", np.abs, np.abs, bools="return x", signed=True, derivatives=("grad * sign(x)",)),
    Function("sqrt(x)", np.sqrt, ulps=2, signed=True, derivatives=("0.5 * grad / result",)),
    Function("exp(x)", np.exp, ulps=4, derivatives=("grad * result",)),
    Function("log(x)", np.log, ulps=4, derivatives=("grad / x",)),
    Function("floor(x)", np.floor, integers="return x", signed=True, derivatives=("0",)),
    Function(
        "copysign(magnitude, sign)",
        np.copysign,
        signed=True,
        derivatives=("grad * where(magnitude == 0, 0, result / magnitude)", "0"),
    ),
    Function("eq(a, b)", np.equal, np.equal, bools="return ~(a ^ b)", result="bool", commutes=True),
    Function("lt(a, b)", np.less, np.less, bools="return ~a & b", result="bool"),
    Function("le(a, b)", np.less_equal, np.less_equal, bools="return ~a | b", result="bool"),
    Function(
        "where(condition, a, b)",
        np.where,
        np.where,
        bools="return (condition & a) | (~condition & b)",
        conditions=1,
        derivatives=("0", "where(condition, grad, 0)", "where(condition, 0, grad)"),
    ),
    Function("bitwise_and(a, b)", integer=np.bitwise_and, logical=np.bitwise_and, commutes=True),
    Function("bitwise_or(a, b)", integer=np.bitwise_or, logical=np.bitwise_or, commutes=True),
    Function("bitwise_xor(a, b)", integer=np.bitwise_xor, logical=np.bitwise_xor, commutes=True),
    Function("bitwise_not(x)", integer=np.invert, logical=np.invert),
    Function("shift_left(x, n)", integer=np.left_shift, specified=_shift_in_range),
    Function("shift_right(x, n)", integer=np.right_shift, specified=_shift_in_range),
    Function("quotient(a, b)", integer=_truncated_quotient, specified=lambda _, b: b != 0),
    # Over no elements these give zero, the lowest value and the highest. NaN propagates through all three.
    Function("sum(x)", np.sum, np.sum, reduces=True, derivatives=("grad",)),
    Function(
        "amax(x)",
        np.max,
        np.max,
        bools="return any(x)",
        reduces=True,
        counts=False,
        needs_elements=True,
        derivatives=(_TO_TIES,),
    ),
    Function(
        "amin(x)",
        np.min,
        np.min,
        bools="return all(x)",
        reduces=True,
        counts=False,
        needs_elements=True,
        derivatives=(_TO_TIES,),
    ),
)
