"""NumPy's functions, and how a graph is written in them."""

import math
from collections.abc import Iterable, Mapping

from opreg.dtypes import DTYPES, INTEGERS, DType
from opreg.emit import float32_digits
from opreg.emit.infix import ARITHMETIC, BITWISE, COMPARISONS, Binding, Form, Listing, call, infix, prefix
from opreg.functions import FUNCTIONS
from opreg.ir import Node
from opreg.lower import Target


def _calls(module: str, functions: str) -> dict[str, Form]:
    return {name: call(f"{module}.{name}", len(FUNCTIONS[name].parameters)) for name in functions.split()}


_ANY_NUMBER = {
    **ARITHMETIC,
    **COMPARISONS,
    **_calls("np", "abs where maximum minimum fmod remainder"),
    **_calls("fn", "sum amax amin"),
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
TARGET = Target("NumPy", {op: [d for d in FORMS if op in FORMS[d]] for op in {*_INTEGER, *_FLOAT}})


def type_name(dtype: DType) -> str:
    return f'"{dtype}"' if dtype in DTYPES else dtype


class NumpyListing(Listing):
    comment = "#"

    def form(self, node: Node) -> Form:
        if node.op == "cast":
            return Form("{0}.astype({type})", needs=(Binding.ATOM,))
        return FORMS[node.operand_dtype][node.op]

    def literal(self, node: Node) -> str:
        if node.dtype != "float32":
            return repr(node.value)
        return (
            float32_digits(node.value)
            if math.isfinite(node.value)
            else f"{node.value}".replace("inf", "np.inf").replace("nan", "np.nan")
        )

    def assignment(self, node: Node, name: str, value: str) -> str:
        return f"{name} = {value}"

    def operands(self, node: Node, needs: Iterable[Binding]) -> list[str]:
        """A literal takes the dtype of an array beside it. Where there is none, the last becomes one."""
        operands, last = super().operands(node, needs), node.args[-1]
        if all(arg.op == "const" for arg in node.args[node.op == "where" :]):
            operands[-1] = f"np.array([{self.literal(last)}], {self.types[last]})"
        return operands
