"""Arithmetic on sizes, indices and int attributes, whose values are those that Python gives."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .signature import INTEGER_RANGES, Derived, Expression, Signature

MOST_BITS = 1024  # past float64, so a larger number counts as infinite
Span = tuple[int, int]  # the least and the greatest value


def _power(base: int, exponent: int) -> float:
    if exponent > 0 and (int(abs(base)).bit_length() - 1) * exponent > MOST_BITS:
        return -math.inf if base < 0 and exponent % 2 else math.inf
    result: float = base**exponent
    return result


def _shift_left(value: int, count: int) -> int:
    return value << min(count, 2 * MOST_BITS)


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


OPERATIONS: Mapping[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "maximum": max,
    "minimum": min,
    "pow": _power,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "quotient": _quotient,
    "fmod": lambda a, b: a - b * _quotient(a, b),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "bitwise_left_shift": _shift_left,
    "bitwise_right_shift": operator.rshift,
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
}


# The operations that Python refuses for some values of their last operand.
PARTIAL = dict.fromkeys(("floor_divide", "remainder", "quotient", "fmod"), "the formula divides by it")
PARTIAL |= dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), "the formula shifts by it")


def apply(name: str, operands: Sequence[Any]) -> Any:
    """NaN where Python raises, as it does on a division by zero."""
    try:
        result = OPERATIONS[name](*operands)
    except (ArithmeticError, TypeError, ValueError):
        return math.nan
    if isinstance(result, int) and result.bit_length() >= MOST_BITS:
        return math.inf if result > 0 else -math.inf
    return result


def derive(signature: Signature, variant: str, scalars: Mapping[str, Any]) -> dict[str, Any]:
    """The derived scalars of a call. Raises ValueError if a kernel could not give Python's value."""
    for check in signature.checks:
        if not check.variants or variant in check.variants:
            _checked_span(check.expression, scalars)
    for check in signature.partial:
        assert isinstance(check.expression, tuple)
        name, _, operand = check.expression
        value = evaluate(operand, scalars)
        is_undefined = value < 0 if "shift" in name else value == 0
        if is_undefined and (not check.variants or variant in check.variants):
            raise ValueError(f"{spell(operand)} is {value}, but {PARTIAL[name]}")
    values = {}
    for derived in signature.derived:
        is_read = not derived.variants or variant in derived.variants
        values[derived.name] = _value(derived, scalars) if is_read else 0
    return values


def names_in(expression: Expression) -> list[str]:
    """The scalars and index ports that it reads."""
    if isinstance(expression, tuple):
        return [name for operand in expression[1:] for name in names_in(operand)]
    return [expression] if isinstance(expression, str) else []


def _value(derived: Derived, scalars: Mapping[str, Any]) -> Any:
    value = evaluate(derived.expression, scalars)
    if derived.dtype == "float32":
        return float(value)
    if value != value:  # a division by zero that the formula guards, or that of an empty call
        value = 0
    low, high = INTEGER_RANGES[derived.dtype]
    if not low <= value <= high or value % 1:
        raise ValueError(f"{spell(derived.expression)} is {value}, which {derived.dtype} cannot hold")
    if derived.dtype == "bool":
        return bool(value)
    return int(value) if isinstance(value, bool | float) else value  # `int` would fix a traced size


def evaluate(expression: Expression, scalars: Mapping[str, Any]) -> Any:
    if isinstance(expression, tuple):
        name, *operands = expression
        return apply(name, [evaluate(operand, scalars) for operand in operands])
    return scalars[expression] if isinstance(expression, str) else expression


def span_of(name: str, operands: Sequence[Span]) -> Span | None:
    """What a function's result lies within; None if it may leave int32, or not be a whole number.

    Besides OPERATIONS there is `either`, which is one of its operands.
    """
    a, b = operands[0], operands[-1]
    largest = [max(map(abs, span)) for span in operands]
    is_signed = min(a[0], b[0]) < 0
    if name in ("pow", "bitwise_left_shift", "bitwise_right_shift") and b[0] < 0:
        return None
    if name == "either":
        ends: list[Any] = [*a, *b]
    elif name in ("abs", "pow", "floor_divide", "quotient", "remainder", "fmod"):
        most = largest[-1] if name in ("remainder", "fmod") else largest[0]
        most = max(apply("pow", [most, b[1]]), 1) if name == "pow" else most
        ends = [-most if is_signed and name != "abs" else 0, most]
    elif name == "bitwise_and" and max(a[0], b[0]) >= 0:
        ends = [0, min(high for low, high in operands if low >= 0)]
    elif name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        limit = 1 << max(max(high, ~low).bit_length() for low, high in operands)
        ends = [-limit if is_signed else 0, limit - 1]
    else:  # it is monotone in each operand
        ends = [apply(name, [x, y][: len(operands)]) for x in a for y in b]
    return within_int32((min(ends), max(ends)))


def within_int32(span: Span) -> Span | None:
    low, high = INTEGER_RANGES["int32"]
    return span if low <= span[0] and span[1] <= high else None


def _checked_span(expression: Expression, scalars: Mapping[str, Any]) -> Span:
    if isinstance(expression, tuple):
        name, *operands = expression
        span = span_of(name, [_checked_span(operand, scalars) for operand in operands])
    elif isinstance(expression, str) and expression.startswith("index_"):
        span = 0, max(scalars[expression.replace("index_", "size_", 1)] - 1, 0)
    else:
        span = within_int32((evaluate(expression, scalars),) * 2)
    if span is None:
        raise ValueError(
            f"{spell(expression)} does not fit int32 in this call; "
            "in the formula, cast an operand to int64 or float32 first"
        )
    return span


def spell(expression: Expression) -> str:
    if not isinstance(expression, tuple):
        return str(expression)
    name, *operands = expression
    return f"{name}({', '.join(map(spell, operands))})"
