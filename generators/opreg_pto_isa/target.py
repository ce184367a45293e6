"""What A2/A3 can do. A5 has all of this and more.

Sources, in hw-native-sys/pto-isa: each instruction's constraints in docs/isa/, and for conversions
include/pto/npu/a2a3/TCvt.hpp. Every value is a float32, an int32 or a mask, so those are the only columns.
"""

import math
import re

import numpy as np

from opreg.dtypes import HALVES
from opreg.errors import Unsupported
from opreg.functions import Function
from opreg.functions.table import Value
from opreg.ir import Graph
from opreg.ir.remembering import remembered
from opreg.lower import Lowered, Target, lower
from opreg_pto_isa.int64 import HIGH_WORD, JOINED, check_int64, in_words
from opreg_pto_isa.rewrite import dots_as_sums

FLOAT, INT, MASK = "float32", "int32", "bool"

# By function: its instruction on two tiles, and on a tile and a scalar. TSUBS negates an integer by way of
# a float and TDIVS multiplies by a reciprocal, so neither is exact. Maximum and minimum keep NaN: see nan.h.
INSTRUCTIONS: dict[str, tuple[str, str | None, tuple[str, ...]]] = {
    "add": ("TADD", "TADDS", (FLOAT, INT)),
    "sub": ("TSUB", None, (FLOAT, INT)),
    "mul": ("TMUL", "TMULS", (FLOAT, INT)),
    "div": ("TDIV", None, (FLOAT,)),
    "maximum": ("TMAX", "TMAXS", (FLOAT, INT)),
    "minimum": ("TMIN", "TMINS", (FLOAT, INT)),
    "abs": ("TABS", None, (FLOAT,)),
    "sqrt": ("TSQRT", None, (FLOAT,)),
    "exp": ("TEXP", None, (FLOAT,)),
    "log": ("TLOG", None, (FLOAT,)),
    "shift_left": ("TSHL", "TSHLS", (INT,)),
    "shift_right": ("TSHR", "TSHRS", (INT,)),
    "bitwise_and": ("TAND", None, (INT, MASK)),
    "bitwise_or": ("TOR", None, (INT, MASK)),
    "bitwise_not": ("TNOT", None, (INT, MASK)),
    "and_bits": ("TAND", None, (FLOAT,)),
    "or_bits": ("TOR", None, (FLOAT,)),
}
ON_WORDS = ("TAND", "TOR", "TNOT")  # A2/A3 has them for 16-bit lanes only, which serves any dtype
ROUNDINGS = {"floor_to_int": "CAST_FLOOR", "round_to_int": "CAST_RINT"}

# Short sequences on floats and integers, by the instruction at their heart.
_SEQUENCES = {"eq": "TCMPS", "lt": "TCMPS", "le": "TCMPS", "where": "TSEL"}
_SEQUENCES |= {"sum": "TROWSUM", "amax": "TROWMAX", "amin": "TROWMIN"}
_SEQUENCES |= {"cumsum": "TADD", "cummax": "TMAX", "cummin": "TMIN"}


def _intrinsic(signature: str, value: Value, result: str | None = None) -> Function:
    return Function(signature, value, result=result, ulps=math.inf)  # so that it is never folded


def _on_bits(operation: np.ufunc) -> Value:
    return lambda *values: operation(*(v.astype("f4").view("u4") for v in values)).view("f4")


_INTRINSICS = (
    _intrinsic("floor_to_int(x)", np.floor, INT),
    _intrinsic("round_to_int(x)", np.rint, INT),
    _intrinsic(f"{HIGH_WORD}(x)", lambda x: x >> 32, INT),
    _intrinsic(f"{JOINED}(low, high)", lambda low, high: high << 32 | low % 2**32, "int64"),
    _intrinsic("and_bits(a, b)", _on_bits(np.bitwise_and)),
    _intrinsic("or_bits(a, b)", _on_bits(np.bitwise_or)),
)

_RECIPES = {
    **{("neg", dtype): "return x * -1" for dtype in (FLOAT, INT)},
    ("abs", FLOAT): "return abs(x) + 0.0",  # The simulator's TABS keeps the sign of -0.
    ("abs", INT): "return maximum(x, -x)",
    **{("bitwise_xor", dtype): "return (a | b) & ~(a & b)" for dtype in (INT, MASK)},
    ("copysign", FLOAT): "return or_bits(abs(magnitude), and_bits(sign, -0.0))",
    # The simulator's TCVT does not round from float to float. Zeros keep their sign by staying as they are.
    ("floor", FLOAT): "return where((0 < abs(x)) & (abs(x) < 2**23), cast(floor_to_int(x), float32), x)",
    # TDIV takes only floats. Its first estimate is off by less than 2**11, and the second makes that
    # the nearest integer. Wrapped products cancel, because each remainder fits.
    ("quotient", INT): """
        top = cast(a, float32)
        bottom = cast(b, float32)
        rough = cast(top / bottom, int32)
        nearest = rough + round_to_int(cast(a - rough * b, float32) / bottom)
        overshoots = cast(a - nearest * b, float32) * top < 0
        return where(overshoots, where(top * bottom < 0, nearest + 1, nearest - 1), nearest)
    """,
}

_CONVERSIONS = [(INT, "int64"), *((FLOAT, other) for other in (INT, "int64", *HALVES))]

TARGET = Target(
    name="PTO-ISA on A2/A3",
    native={
        **{name: dtypes for name, (_, _, dtypes) in INSTRUCTIONS.items()},
        **dict.fromkeys(ROUNDINGS, (FLOAT,)),
        **dict.fromkeys(_SEQUENCES, (FLOAT, INT)),
        "wrap": (INT,),
        HIGH_WORD: ("int64",),
        JOINED: (INT,),
    },
    recipes=_RECIPES,
    intrinsics=_INTRINSICS,
    casts={*_CONVERSIONS, *((b, a) for a, b in _CONVERSIONS)},
    carriers=dict.fromkeys(("uint8", "int8", "int16"), INT),
)

_MNEMONICS = {name: mnemonic for name, (mnemonic, _, _) in INSTRUCTIONS.items()} | _SEQUENCES
_MNEMONICS |= {"bitwise_xor": "TXOR", "neg": "TNEG", "quotient": "TDIV"}


@remembered
def lowered(graph: Graph) -> Lowered:
    """Raises `Unsupported`, with the instruction that is missing."""
    try:
        result = lower(in_words(dots_as_sums(graph)), TARGET)
        check_int64(result.graph, TARGET.name)
    except Unsupported as error:
        named = re.sub(r"(?<=has no )\w+", lambda found: _MNEMONICS.get(found[0], found[0]), str(error))
        raise Unsupported(named) from None
    return result
