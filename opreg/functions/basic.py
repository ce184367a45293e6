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
    ),
    Function(
        "minimum(a, b)",
        np.minimum,
        np.minimum,
        floats="return where((a < b) | isnan(a), a, b)",
        integers="return where(a < b, a, b)",
        bools="return a & b",
        commutes=True,
    ),
    alike("clamp(x, min, max)", "return minimum(maximum(x, min), max)"),
    alike("detach(x)", "return x"),
    alike("square(x)", "return x * x"),
    Function("reciprocal(x)", floats="return 1 / x"),
    Function("rsqrt(x)", lambda x: 1 / np.sqrt(x), floats="return 1 / sqrt(x)", ulps=6),
    Function("ceil(x)", np.ceil, floats="return -floor(-x)", integers="return x", signed=True),
    Function(
        "trunc(x)", np.trunc, floats="return copysign(floor(abs(x)), x)", integers="return x", signed=True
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
    ),
)

# Floats hold the flags of `any` and `all`, because every target can reduce those.
_REDUCTIONS = (
    alike(
        "any(x)", "return amax(cast(cast(x, bool), float32)) > 0", result="bool", reduces=True, counts=False
    ),
    alike(
        "all(x)", "return amin(cast(cast(x, bool), float32)) > 0", result="bool", reduces=True, counts=False
    ),
    Function("mean(x)", floats="return sum(x) / size()", reduces=True, counts=False),
    Function(
        "var(x, correction=1)",
        floats="""
            centred = x - mean(x)
            return sum(centred * centred) / maximum(size() - correction, 0)
        """,
        reduces=True,
    ),
    Function(
        "softmax(x)",
        floats="""
            e = exp(x - amax(x))
            return e / sum(e)
        """,
        reduces=True,
    ),
    Function(
        "log_softmax(x)",
        floats="""
            shifted = x - amax(x)
            return shifted - log(sum(exp(shifted)))
        """,
        reduces=True,
    ),
    Function(
        "logsumexp(x)",
        floats="""
            peak = amax(x)
            shift = where(isinf(peak), 0, peak)
            return log(sum(exp(x - shift))) + shift
        """,
        reduces=True,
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
