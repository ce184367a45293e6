"""Comparisons, logic, rounding and reductions that take a line or two of primitives."""

import numpy as np

from opreg.functions.table import Function, alike

_LOGIC = (
    alike("ne(a, b)", "return ~(a == b)", result="bool"),
    alike("gt(a, b)", "return b < a", result="bool"),
    alike("ge(a, b)", "return b <= a", result="bool"),
    alike("logical_and(a, b)", "return cast(a, bool) & cast(b, bool)", result="bool"),
    alike("logical_or(a, b)", "return cast(a, bool) | cast(b, bool)", result="bool"),
    alike("logical_xor(a, b)", "return cast(a, bool) ^ cast(b, bool)", result="bool"),
    alike("logical_not(x)", "return ~cast(x, bool)", result="bool"),
    # The inner `where` keeps the primitive's count in range on the branch that is not taken.
    Function(
        "bitwise_left_shift(x, n)",
        integers="""
            in_range = (n >= 0) & (n < BITS)
            return where(in_range, shift_left(x, where(in_range, n, 0)), 0)
        """,
    ),
    Function(
        "bitwise_right_shift(x, n)",
        integers="""
            in_range = (n >= 0) & (n < BITS)
            shifted = shift_right(x, where(in_range, n, BITS - 1))
            return where(in_range | (LOWEST < 0), shifted, 0)
        """,
    ),
)

_CLASSES = (
    Function(
        "isnan(x)",
        np.isnan,
        floats="return x != x",
        integers="return False",
        bools="return False",
        result="bool",
    ),
    Function(
        "isinf(x)",
        floats="return abs(x) == inf",
        integers="return False",
        bools="return False",
        result="bool",
    ),
    Function(
        "isfinite(x)",
        floats="return abs(x) < inf",
        integers="return True",
        bools="return True",
        result="bool",
    ),
    Function(
        "signbit(x)",
        floats="return copysign(1.0, x) < 0",
        integers="return x < 0",
        bools="return False",
        result="bool",
    ),
    Function(
        "sign(x)",
        floats="return where(x > 0, 1.0, where(x < 0, -1.0, 0.0))",
        integers="return cast(x > 0, T) - cast(x < 0, T)",
        bools="return x",
        derivatives=("0",),
    ),
)

_ARITHMETIC = (
    Function(
        "maximum(a, b)",
        np.maximum,
        np.maximum,
        floats="return where((b < a) | isnan(a), a, b)",
        integers="return where(b < a, a, b)",
        bools="return a | b",
        commutes=True,
        derivatives=(
            "where(a < b, 0, where(a == b, grad / 2, grad))",
            "where(b < a, 0, where(a == b, grad / 2, grad))",
        ),
    ),
    Function(
        "minimum(a, b)",
        np.minimum,
        np.minimum,
        floats="return where((a < b) | isnan(a), a, b)",
        integers="return where(a < b, a, b)",
        bools="return a & b",
        commutes=True,
        derivatives=(
            "where(b < a, 0, where(a == b, grad / 2, grad))",
            "where(a < b, 0, where(a == b, grad / 2, grad))",
        ),
    ),
    alike(
        "clamp(x, min, max)",
        "return minimum(maximum(x, min), max)",
        derivatives=(
            "where((x >= min) & (x <= max), grad, 0)",
            "where((x < min) & (min < max), grad, 0)",
            "where((x > max) | (max < min), grad, 0)",
        ),
    ),
    alike("detach(x)", "return x", derivatives=("0",)),
    alike("square(x)", "return x * x", derivatives=("2 * grad * x",)),
    Function("reciprocal(x)", floats="return 1 / x", derivatives=("-grad * result * result",)),
    Function(
        "rsqrt(x)",
        lambda x: 1 / np.sqrt(x),
        floats="return 1 / sqrt(x)",
        ulps=6,
        derivatives=("-0.5 * grad * result * result * result",),
    ),
    Function(
        "ceil(x)", np.ceil, floats="return -floor(-x)", integers="return x", signed=True, derivatives=("0",)
    ),
    Function(
        "trunc(x)",
        np.trunc,
        floats="return copysign(floor(abs(x)), x)",
        integers="return x",
        signed=True,
        derivatives=("0",),
    ),
    Function(
        "round(x)",
        np.rint,
        # Adding 2**23 leaves no bits for a fraction, so the addition itself rounds to even.
        floats="""
            magnitude = abs(x)
            return where(magnitude < 2**23, copysign(magnitude + 2**23 - 2**23, x), x)
        """,
        integers="return x",
        signed=True,
        derivatives=("0",),
    ),
)

# Not exp(x - result): a result of 1e4 has lost the digits that tell the shares apart.
_SHARES = """
    peak = amax(x)
    e = exp(x - where(isinf(peak), 0, peak))
    return grad / sum(e) * e
"""

# Floats hold the flags of `any` and `all`, because every target can reduce those.
_REDUCTIONS = (
    alike(
        "any(x)", "return amax(cast(cast(x, bool), float32)) > 0", result="bool", reduces=True, counts=False
    ),
    alike(
        "all(x)", "return amin(cast(cast(x, bool), float32)) > 0", result="bool", reduces=True, counts=False
    ),
    Function(
        "mean(x)", floats="return sum(x) / size()", reduces=True, counts=False, derivatives=("grad / size()",)
    ),
    Function(
        "var(x, correction=1)",
        floats="""
            centred = x - mean(x)
            return sum(centred * centred) / maximum(size() - correction, 0)
        """,
        reduces=True,
        derivatives=(
            "2 * grad / maximum(size() - correction, 0) * (x - mean(x))",
            "grad * result / (size() - correction)",
        ),
    ),
    Function(
        "softmax(x)",
        floats="""
            e = exp(x - amax(x))
            return e / sum(e)
        """,
        reduces=True,
        derivatives=("result * (grad - sum(grad * result))",),
    ),
    Function(
        "log_softmax(x)",
        floats="""
            shifted = x - amax(x)
            return shifted - log(sum(exp(shifted)))
        """,
        reduces=True,
        derivatives=("grad - softmax(x) * sum(grad)",),
    ),
    Function(
        "logsumexp(x)",
        floats="""
            peak = amax(x)
            shift = where(isinf(peak), 0, peak)
            return log(sum(exp(x - shift))) + shift
        """,
        reduces=True,
        derivatives=(_SHARES,),
    ),
    *(
        alike(
            f"arg{end}(x)",
            f"return cast(amin(where((x == a{end}(x)) | isnan(x), index(), size())), int64)",
            result="int64",
            reduces=True,
            needs_elements=True,
        )
        for end in ("max", "min")
    ),
)

FUNCTIONS = (*_LOGIC, *_CLASSES, *_ARITHMETIC, *_REDUCTIONS)
