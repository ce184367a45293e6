"""Check a call's dtypes, attributes and numbers."""

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import Any

from .plan import View
from .signature import INTEGER_RANGES, ITEMSIZE, LARGEST_FLOATS, Attribute, Operand, Signature

# The bits of the significand, and the exponent of the smallest subnormal.
_PRECISION = {"float16": (11, -24), "bfloat16": (8, -133), "float32": (24, -149)}


def with_defaults(signature: Signature, attrs: Mapping[str, Any]) -> dict[str, Any]:
    known = {attribute.name: attribute for attribute in signature.attrs}
    if unknown := attrs.keys() - known.keys():
        raise TypeError(f"there is no attribute {min(unknown)}; it has {', '.join(known) or 'none'}")
    for name, attribute in known.items():
        if attribute.required and name not in attrs:
            raise TypeError(f"attribute {name} is required")
    return {name: attrs.get(name, attribute.default) for name, attribute in known.items()}


def _dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def bind_dtypes(
    signature: Signature, views: Mapping[Operand, View], attrs: Mapping[str, Any]
) -> dict[str, str]:
    uses = [(operand.name, operand.dtype, view.dtype) for operand, view in views.items()]
    uses += [(a.name, a.sets, _dtype_name(attrs[a.name])) for a in signature.attrs if a.sets]
    bound: dict[str, str] = {}
    for name, declared, actual in uses:
        if declared in bound and not any(bound[declared] in row[declared] for row in signature.dtypes):
            continue  # the earlier tensor is at fault
        expected = declared if declared in ITEMSIZE else bound.setdefault(declared, actual)
        if actual != expected:
            raise TypeError(f"{name} is {actual}, but must be {expected} here; nothing is promoted silently")
    for row in signature.dtypes:
        if all(dtype in row[variable] for variable, dtype in bound.items()):
            for variable, options in row.items():
                if variable not in bound and len(options) > 1:
                    raise TypeError(f"at least one input of type {variable} must be a tensor")
            return {variable: bound.get(variable, options[0]) for variable, options in row.items()}
    found = ", ".join(f"{name} is {actual}" for name, declared, actual in uses if declared in bound)
    rows = (", ".join(f"{v} in {'/'.join(row[v])}" for v in bound) for row in signature.dtypes)
    raise TypeError(f"{found}, but the spec has only {'; '.join(rows)}")


def _number(name: str, value: Any, dtype: str) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if dtype not in INTEGER_RANGES:
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{name} is too large for a float") from None
    number: Any = value
    low, high = INTEGER_RANGES[dtype]
    if not low <= number <= high or number != int(number):
        raise ValueError(f"{name} is {value}, which {dtype} cannot hold")
    return bool(number) if dtype == "bool" else int(number)


def constant_of(operand: Operand, value: Any, dtype: str) -> float:
    """The value of an input that is a Python number, or is left out."""
    if value is None:
        return rounded(default_of(operand, dtype), dtype)
    number = _number(operand.name, value, dtype)
    return rounded(number, "float32" if operand.scales and dtype in LARGEST_FLOATS else dtype)


def default_of(operand: Operand, dtype: str) -> float:
    default = operand.default
    if default is None:
        raise TypeError(f"input {operand.name} is required")
    if dtype in LARGEST_FLOATS:
        limits: dict[Any, float] = {"lowest": -LARGEST_FLOATS[dtype], "highest": LARGEST_FLOATS[dtype]}
    else:
        low, high = INTEGER_RANGES[dtype]
        limits = {"lowest": low, "highest": high, -math.inf: low, math.inf: high}
    return _number(operand.name, limits.get(default, default), dtype)


def rounded(value: float, dtype: str) -> float:
    """To nearest even. As in PyTorch, a half type is reached by way of float32."""
    if dtype not in LARGEST_FLOATS:
        return value
    for step in dict.fromkeys(["float32", dtype]):
        if 0 < abs(value) < 2.0**128:
            bits, least = _PRECISION[step]
            unit = 2.0 ** max(math.frexp(value)[1] - bits, least)
            value = math.copysign(round(value / unit) * unit, value)
        if abs(value) > LARGEST_FLOATS[step]:
            value = math.copysign(math.inf, value)
    return value


def convert_attribute(attribute: Attribute, value: Any, dtypes: Mapping[str, str]) -> Any:
    if attribute.type == "dtype":
        return _dtype_name(value)
    if attribute.type == "word":
        if not isinstance(value, str) or value not in attribute.choices:
            raise ValueError(f"{attribute.name} is {value!r}, but must be one of {list(attribute.choices)}")
        return value
    if attribute.may_be_none and value is None:
        return attribute.for_none
    if attribute.type != "axis":
        dtype = {"float": "float32", "int": "int32", "bool": "bool", **dtypes}[attribute.type]
        number = _number(attribute.name, value, dtype)
        if attribute.is_none(number):
            raise ValueError(f"{attribute.name} cannot be {number}, which kernels take for None")
        return number
    try:
        if isinstance(value, list | tuple):
            return tuple(map(operator.index, value))
        return None if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{attribute.name} must be an integer, a tuple of them, or None") from None


def scalar_dtypes(signature: Signature, dtypes: Mapping[str, str]) -> dict[str, str]:
    """The dtype in which a formula reads each of a plan's scalars."""
    types = {"float": "float32", "int": "int32", "bool": "bool"}
    types |= {variable: "float32" if dtype in LARGEST_FLOATS else dtype for variable, dtype in dtypes.items()}
    found = {a.name: types[a.type] for a in signature.attrs if a.type in types}
    for axis in signature.sized:
        found |= {f"size_{axis}": "int32", f"count_{axis}": "float32"}
    return found | {derived.name: derived.dtype for derived in signature.derived}


def check_bounds(attribute: Attribute, value: Any, extents: Mapping[str, int]) -> None:
    if attribute.is_none(value):
        return
    low, high = (extents[b] if isinstance(b, str) else b for b in (attribute.min, attribute.max))
    if low is not None and not value >= low:
        raise ValueError(f"{attribute.name} is {value}, but must be at least {low}")
    if high is not None and not value <= high:
        raise ValueError(f"{attribute.name} is {value}, but must be at most {high}")
    if attribute.choices and value not in attribute.choices:
        raise ValueError(f"{attribute.name} is {value}, but must be one of {list(attribute.choices)}")
