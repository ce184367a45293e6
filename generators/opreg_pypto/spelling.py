"""How each operation of a lowered graph is written in PyPTO."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opreg.dtypes import DType, kind_of
from opreg.emit import float32_digits
from opreg.functions import FUNCTIONS
from opreg.ir import Node, match

DTYPES = {
    "bool": "pypto.DT_BOOL",
    "int16": "pypto.DT_INT16",
    "int32": "pypto.DT_INT32",
    "int64": "pypto.DT_INT64",
    "float16": "pypto.DT_FP16",
    "bfloat16": "pypto.DT_BF16",
    "float32": "pypto.DT_FP32",
}

# The symbol, and how tightly it binds. A number may stand only on the right: PyPTO's reflected `-` loses
# the sign of zero, and its reflected `/` multiplies by a reciprocal.
INFIX = {"add": ("+", 1), "sub": ("-", 1), "mul": ("*", 2), "div": ("/", 2)}
PREFIX, ATOM = 3, 4

MIRRORED = {"lt": "gt", "le": "ge"}
COMBINE = {"sum": "{} + {}", "amax": "pypto.maximum({}, {})", "amin": "pypto.minimum({}, {})"}

_NUMBER_SECOND = {"add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge", "maximum", "minimum"}
_NUMBER_SECOND |= {"bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"}
_RENAMED = {"shift_left": "bitwise_left_shift", "shift_right": "bitwise_right_shift"}


class Step(NamedTuple):
    """The instruction that computes a node, which may take in its neighbours."""

    op: str
    operands: Sequence[Node]
    port: str = ""


def select(node: Node) -> Step:
    op, operands = node.op, node.args
    if op == "where" and operands[0].op == "le":
        found = match(node, "where(x >= 0, x, w * x)", x="float32", w="float32")
        if found and found["w"].op == "load":
            return Step("prelu", [found["x"]], found["w"].value)
    if op == "bitwise_not" and operands[0].op == "eq":
        op, operands = "ne", operands[0].args
    if len(operands) == 2 and operands[0].op == "const":
        if op in MIRRORED:
            return Step(MIRRORED[op], operands[::-1])
        if op == "ne" or FUNCTIONS[op].commutes:
            return Step(op, operands[::-1])
    return Step(op, operands)


def takes_number(step: Step, position: int) -> bool:
    """Whether an operand can be written as a number, rather than as a tensor filled with it."""
    operand = step.operands[position]
    if operand.op != "const" or operand.dtype == "bool":
        return False
    if not math.isfinite(operand.value) or repr(operand.value) == "-0.0":
        return False
    if step.op != "where":
        return position == 1 and step.op in _NUMBER_SECOND
    # PyPTO merges all selections between two numbers that have the same condition, whatever the numbers.
    _, first, second = step.operands
    return position == 1 or first.op != "const" or (first.value, second.value) == (1, 0)


def number(value: float, dtype: DType) -> str:
    if kind_of(dtype) != "float":
        return repr(value)
    if not math.isfinite(value):
        return "math.nan" if math.isnan(value) else "math.inf" if value > 0 else "-math.inf"
    return repr(float(value)) if value == int(value) and abs(value) < 2**53 else float32_digits(value)


def full(tile: str, value: float, dtype: DType) -> str:
    return f"{tile}.full({number(value, dtype)}{'' if dtype == 'float32' else ', ' + DTYPES[dtype]})"


def call(op: str, node: Node, operands: list[str]) -> str:
    listed = ", ".join(operands)
    if op == "cast":
        truncates = kind_of(node.operand_dtype) == "float" and kind_of(node.dtype) == "integer"
        return f"{'tiles.to_integer' if truncates else 'pypto.cast'}({listed}, {DTYPES[node.dtype]})"
    if op == "copysign":
        return f"tiles.copysign({listed})"
    if op == "sum" and node.dtype == "int32":
        return f"tile.count({listed})"
    if node.reduces:
        return f"pypto.{op}({listed}, tile.axis, keepdim=True)"
    if node.operand_dtype == "bool":
        op = op.replace("bitwise", "logical")
    return f"pypto.{_RENAMED.get(op, op)}({listed})"
