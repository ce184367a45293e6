"""What PyPTO 0.2.0 can do on a board, and exact recipes for the rest.

The source of each row is the instruction's page, docs/api/operation/pypto-NAME.md in hicann/pypto at
tag r0.2.0. The CPU verifier accepts far more, and proves nothing about this table.
"""

from dataclasses import replace

from opreg.functions import FUNCTIONS, Function
from opreg.lower import Target

FLOAT = ("float32",)
NUMBERS = ("float32", "int16", "int32")

# Left out, because the code that runs on a board (framework/src/interface/tileop/vector) misses the bound
# where the verifier does not: fmod, expm1, exp2 and hypot are naive formulas, and round overwrites its
# operand. No page states the accuracy of remainder, pow, log1p, rsqrt, reciprocal, sin or cos.
NATIVE = {
    **dict.fromkeys(("add", "sub", "mul", "neg", "maximum", "minimum"), NUMBERS),
    **dict.fromkeys(("div", "abs", "sqrt", "exp", "log", "floor", "ceil", "trunc", "copysign"), FLOAT),
    **dict.fromkeys(("eq", "lt", "le", "where", "amax", "amin"), FLOAT),
    "sum": ("float32", "int32"),  # `narrow` admits only sums of 0 and 1, which a view adds in float32
    **dict.fromkeys(("bitwise_or", "bitwise_xor", "shift_left", "shift_right"), ("int16",)),
    **dict.fromkeys(("bitwise_and", "bitwise_not"), ("int16", "bool")),  # logical_and and logical_not
    "cumsum": ("float32", "int32"),  # the scans are `tiles.scan`
    **dict.fromkeys(("cummax", "cummin"), NUMBERS),
    "dot": ("float16", "bfloat16", "float32", "int8"),
}

_BOTH_WAYS = [("float32", other) for other in ("float16", "bfloat16", "int16", "int32", "int64")]
CASTS = {*_BOTH_WAYS, *(pair[::-1] for pair in _BOTH_WAYS)}
CASTS |= {("int32", "int16"), ("int32", "int64"), ("int64", "int32")}

CAST_RECIPES = {
    ("int16", "int32"): "return cast(cast(x, float32), int32)",
    ("int16", "int64"): "return cast(cast(x, float32), int64)",
    ("int64", "int16"): "return cast(cast(x, int32), int16)",
}

_BOOL = {
    "bitwise_or": "return where(a, 1.0, cast(b, float32)) > 0",
    "bitwise_xor": "return cast(a, float32) != cast(b, float32)",
    "where": "return where(condition, cast(a, float32), cast(b, float32)) > 0",
}

# float32 holds every int16.
_INT16 = {
    "abs": "return maximum(x, -x)",
    "eq": "return cast(a, float32) == cast(b, float32)",
    "lt": "return cast(a, float32) < cast(b, float32)",
    "le": "return cast(a, float32) <= cast(b, float32)",
    "where": "return cast(where(condition, cast(a, float32), cast(b, float32)), T)",
    "amax": "return cast(amax(cast(x, float32)), T)",
    "amin": "return cast(amin(cast(x, float32)), T)",
    # The half keeps a whole quotient clear of the division's rounding.
    "quotient": "return cast((cast(a, float32) + where(a < 0, -0.5, 0.5)) / cast(b, float32), T)",
}

# float32 does not hold every int32, but only zero converts to zero, and conversion keeps the order.
_INT32 = {
    "abs": "return maximum(x, -x)",
    "eq": "return cast(a - b, float32) == 0",
    "lt": "return maximum(a, b) != a",
    "le": "return maximum(a, b) == b",
    "where": "return cast(cast(condition, float32), T) * (a - b) + b",
    "in_range": "return (cast(i, float32) >= 0) & (cast(i - n, float32) < 0)",
    "bitwise_and": """
        high = cast(_high(a), int16) & cast(_high(b), int16)
        return cast(high, T) * 65536 + cast(_unsigned(cast(a, int16) & cast(b, int16)), T)
    """,
    "bitwise_or": "return a + b - (a & b)",
    "bitwise_xor": "return a + b - (a & b) * 2",
    "bitwise_not": "return -x - 1",
    # The factor 2**31 is out of range, but its negative is not.
    "shift_left": "return -x * cast(-_two_to(n), T)",
    "shift_right": """
        scale = _two_to(31 - n) * 2.0**-31
        return cast(floor(_high(x) * 65536 * scale), T) + cast(_unsigned(cast(x, int16)) * scale, T)
    """,
    # Each estimate errs toward zero, by less than 2**-19 of itself, so at most one step is left.
    "quotient": """
        scale = (1 - 2.0**-20) / cast(b, float32)
        whole = cast(cast(a, float32) * scale, T)
        whole = whole + cast(cast(a - whole * b, float32) * scale, T)
        rest = a - whole * b
        step = where(cast(a, float32) * scale < 0, -1.0, 1.0)
        return whole + cast(where(minimum(rest, -rest) <= minimum(b, -b), step, 0.0), T)
    """,
    # The elements that round to the extreme lie within 128 of it.
    **{
        name: f"""
            rounded = cast(x, float32)
            rough = {name}(rounded)
            base = cast(minimum(rough, 2.0**31 - 128), T)
            return base + cast({name}(where(rounded == rough, cast(x - base, float32), {beyond})), T)
        """
        for name, beyond in (("amax", -512.0), ("amin", 512.0))
    },
}

# No axis that is indexed is longer than 2**30.
_INT64 = {
    "in_range": """
        rough = cast(i, float32)
        return (rough >= 0) & (rough < 2.0**31) & (cast(cast(i, int32) - cast(n, int32), float32) < 0)
    """
}

_STEPS = (
    Function(
        "_unsigned(half)",
        integers="return cast(half, float32) + where(half < 0, 65536.0, 0.0)",
        result="float32",
    ),
    Function(
        "_high(x)",
        integers="return cast(x - cast(_unsigned(cast(x, int16)), T), float32) * 2.0**-16",
        result="float32",
    ),
    Function(
        "_two_to(n)",
        integers="""
            count = cast(n, int16)
            root = cast(shift_left(1, shift_right(count, 2)), float32)
            return square(square(root)) * cast(shift_left(1, count & 3), float32)
        """,
        result="float32",
    ),
)

TARGET = Target(
    "PyPTO",
    NATIVE,
    recipes={
        (name, dtype): recipe
        for dtype, recipes in (("bool", _BOOL), ("int16", _INT16), ("int32", _INT32), ("int64", _INT64))
        for name, recipe in recipes.items()
    },
    intrinsics=_STEPS,
    casts=CASTS,
    cast_recipes=CAST_RECIPES,
    carriers={"int8": "int16", "uint8": "int16"},
)

# Longer definitions are written once, as helpers that the programs call.
HELPERS = tuple(
    name
    for name, function in FUNCTIONS.items()
    if function.real and function.floats and not function.reduces and name not in (*NATIVE, "isnan", "rsqrt")
)
WITH_HELPERS = replace(TARGET, native={**NATIVE, **dict.fromkeys(HELPERS, FLOAT)})
