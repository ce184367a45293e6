"""NumPy's functions, and how a node is written in them."""

import math
from collections.abc import Mapping

from opreg.dtypes import INTEGERS, DType
from opreg.emit import float32_digits
from opreg.emit.forms import ARITHMETIC, BITWISE, COMPARISONS, Binding, Form, call, infix, prefix
from opreg.functions import FUNCTIONS
from opreg.ir import SCANS, Node
from opreg.ir.dots import MATRIX_DTYPES
from opreg.lower import Target


def _calls(module: str, functions: str) -> dict[str, Form]:
    return {name: call(f"{module}.{name}", len(FUNCTIONS[name].parameters)) for name in functions.split()}


_ANY_NUMBER = {
    **ARITHMETIC,
    **COMPARISONS,
    **_calls("np", "abs where maximum minimum fmod remainder"),
    **{name: call(f"fn.{name}", 2) for name in ("sum", "amax", "amin")},  # the second is the axis
}
_BITS = {**BITWISE, "bitwise_not": prefix("~")}
_INTEGER = {
    **_ANY_NUMBER,
    **_BITS,
    **_calls("fn", "quotient"),
    "floor_divide": infix("//", Binding.PRODUCT),
    "shift_left": infix("<<", Binding.BITWISE),
    "shift_right": infix(">>", Binding.BITWISE),
}
_FLOAT = {
    **_ANY_NUMBER,
    "div": infix("/", Binding.PRODUCT),
    **_calls("np", "sqrt floor ceil trunc round copysign isnan"),
    **_calls("fn", "exp exp2 expm1 log log2 log10 log1p pow rsqrt hypot erf erfc"),
    **_calls("fn", "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"),
}
FORMS: Mapping[DType, Mapping[str, Form]] = {
    "bool": _BITS,
    "float32": _FLOAT,
    **dict.fromkeys(INTEGERS, _INTEGER),
}
TARGET = Target(
    "NumPy",
    {op: [d for d in FORMS if op in FORMS[d]] for op in {*_INTEGER, *_FLOAT}}
    | dict.fromkeys(SCANS, (*INTEGERS, "float32"))
    | {"dot": MATRIX_DTYPES},
)


def form(node: Node) -> Form:
    if node.op == "cast":
        return Form("{0}.astype({type})", needs=(Binding.ATOM,))
    if node.op == "dot":
        return call("fn.dot", 3)
    return FORMS[node.operand_dtype][node.op]


def literal(node: Node) -> str:
    if node.dtype != "float32":
        return repr(node.value)
    if math.isfinite(node.value):
        return float32_digits(node.value)
    return f"{node.value}".replace("inf", "np.inf").replace("nan", "np.nan")
