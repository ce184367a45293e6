"""What the scalar unit works out, as C++. Integer arithmetic is left out, since it must wrap."""

from collections.abc import Sequence

from opreg.ir import Node
from opreg_pto_isa.int64 import HIGH_WORD
from opreg_pto_isa.spelling import scalar_type

_ON_ANY = {"eq": "{} == {}", "lt": "{} < {}", "le": "{} <= {}", "where": "{} ? {} : {}"}
_BY_OPERAND = {
    "float32": {**_ON_ANY, "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}"},
    "int32": _ON_ANY,
    "int64": {HIGH_WORD: "{} >> 32"},
    "bool": {**_ON_ANY, "bitwise_and": "{} && {}", "bitwise_or": "{} || {}", "bitwise_not": "!{}"},
}
_CASTS = (("int32", "float32"), ("int64", "float32"), ("int64", "int32"))


def on_scalars(node: Node, operands: Sequence[str]) -> tuple[str, str] | None:
    """The result's type and its expression, if there is one."""
    if node.op == "cast" and (node.operand_dtype, node.dtype) in _CASTS:
        return scalar_type(node.dtype), f"static_cast<{scalar_type(node.dtype)}>({operands[0]})"
    if text := _BY_OPERAND.get(node.operand_dtype, {}).get(node.op):
        return scalar_type(node.dtype), text.format(*operands)
    return None
