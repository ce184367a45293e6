"""NumPy's functions, and how a node is written in them."""

from collections.abc import Mapping

from opreg.dtypes import INTEGERS, DType
from opreg.emit.forms import ARITHMETIC, BITWISE, COMPARISONS, Binding, Form, call, calls, infix, prefix
from opreg.ir import SCANS, Node
from opreg.ir.dots import MATRIX_DTYPES
from opreg.lower import Target

_ANY_NUMBER = {
    **ARITHMETIC,
    **COMPARISONS,
    **calls("np.", "abs where maximum minimum fmod remainder"),
    **{name: call(f"fn.{name}", 2) for name in ("sum", "amax", "amin")},  # the second is the axis
}
_BITS = {**BITWISE, "bitwise_not": prefix("~")}
_INTEGER = {
    **_ANY_NUMBER,
    **_BITS,
    **calls("fn.", "quotient"),
    "floor_divide": infix("//", Binding.PRODUCT),
    "shift_left": infix("<<", Binding.BITWISE),
    "shift_right": infix(">>", Binding.BITWISE),
}
_FLOAT = {
    **_ANY_NUMBER,
    "div": infix("/", Binding.PRODUCT),
    **calls("np.", "sqrt floor ceil trunc round copysign isnan"),
    **calls("fn.", "exp exp2 expm1 log log2 log10 log1p pow rsqrt hypot erf erfc"),
    **calls("fn.", "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"),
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
