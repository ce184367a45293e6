"""Parse a tensor's type, such as `T[B, N|1, ..., (2, H)]`."""

import re
from typing import NamedTuple

from opreg.dtypes import dtype_advice, dtype_spelt
from opreg.runtime.dispatch import MAX_RANK, Dim, Operand, dims, is_parts, spell_dims
from opreg.spec.model import NAME_PATTERN

_FACTOR = rf"(?:{NAME_PATTERN}|[1-9][0-9]{{0,8}})"
_PRODUCT = rf"(?:{_FACTOR}|\({_FACTOR}(?:,{_FACTOR})+\))"
_BROADCASTING = rf"(?:\.\.\.|{_FACTOR}|\({NAME_PATTERN}(?:,{NAME_PATTERN})+\))\|1"
_DIM = re.compile(rf"{_BROADCASTING}|\.\.\.|{_PRODUCT}(?:(?:\+{_PRODUCT})+|@{NAME_PATTERN})?")
_TYPE = re.compile(rf"(?P<dtype>{NAME_PATTERN})(?:\[(?P<axes>.*)\])?")
LONGEST_TYPE = 400


class TensorType(NamedTuple):
    dtype: str  # a dtype or a type variable
    shape: tuple[Dim, ...] | None  # None if it is bare

    def __str__(self) -> str:
        return self.dtype if self.shape is None else f"{self.dtype}[{spell_dims(self.shape)}]"


def parse_type(text: str) -> TensorType:
    """Raises ValueError."""
    packed = re.sub(r"\s*([][(),|+@])\s*", r"\1", text.strip()[:LONGEST_TYPE])
    if re.match(r"Optional\b|.*(\?|\|None)$", packed):
        raise ValueError('an optional input has a default, as in `bias: {type: "T[H]", default: 0}`')
    if prefixed := re.match(r"(torch|tl|np)\.\w+", packed):
        raise ValueError(f"`{prefixed[0]}` is not a type{dtype_advice(prefixed[0])}")
    if not (found := _TYPE.fullmatch(packed)):
        raise ValueError(
            "a type is a dtype or type variable with optional axes, such as `T` or `T[N, C, ...]`"
        )
    dtype = dtype_spelt(found["dtype"]) or found["dtype"]
    if found["axes"] is None:
        return TensorType(dtype, None)
    written = re.split(r",(?![^(]*\))", found["axes"]) if found["axes"] else []
    for dim in written:
        if product := re.fullmatch(r"\w+(\s*\*\s*\w+)+", dim):
            factors = re.split(r"\s*\*\s*", product[0])
            raise ValueError(
                f"`{dim}` is not an axis; write a product as `({', '.join(factors)})`, outer first"
            )
        if "/" in dim:
            raise ValueError(f"`{dim}` is not an axis; name the smaller extent `H`, and the larger `(2, H)`")
        if not _DIM.fullmatch(dim):
            raise ValueError(f"`{dim}` is not an axis; write `C`, `C|1`, `...`, `C@dim`, `(2, H)` or `A + B`")
    shape = dims(found["axes"])
    if sum(bool(dim.segments) for dim in shape) > 1:
        raise ValueError("only one axis of a tensor can be a sum of segments")
    if sum(bool(dim.at) for dim in shape) > 1:
        raise ValueError("only one axis of a tensor can be placed with `@`")
    if any(dim.at for dim in shape) and any(dim.is_rest and dim.broadcasts for dim in shape):
        raise ValueError("beside `@`, write `...` without `|1`")
    if sum(max(map(_short_literals, dim.segments or [dim])) for dim in shape) > 1:
        raise ValueError("a tensor can have only one short literal axis; name the others")
    for window in Operand("", dtype, shape).windows:
        factors = [factor for dim in window.shape for factor in dim.factors if factor != 1]
        for factor in factors:
            if factors.count(factor) > 1:
                raise ValueError(f"`{factor}` appears twice in one type; give each axis a name of its own")
    if len(shape) > MAX_RANK:
        raise ValueError(f"this type has {len(shape)} axes, and the limit is {MAX_RANK}")
    return TensorType(dtype, shape)


def _short_literals(dim: Dim) -> int:
    return sum(is_parts(factor) and factor != 1 for factor in dim.factors)
