"""Parse a tensor's type, such as `T[B, N|1, ..., (2, H)]`."""

import re
from typing import NamedTuple

from opreg.dtypes import dtype_spelt
from opreg.runtime.dispatch import MAX_RANK, Dim, dims, is_parts, spell_dims
from opreg.spec.model import NAME_PATTERN

_FACTOR = rf"(?:{NAME_PATTERN}|[1-9][0-9]{{0,8}})"
_DIM = re.compile(rf"(?:\.\.\.|{_FACTOR})(?:\|1)?|\({_FACTOR}(?:,{_FACTOR})+\)")
_TYPE = re.compile(rf"(?P<dtype>{NAME_PATTERN})(?:\[(?P<axes>.*)\])?")
LONGEST_TYPE = 400


class TensorType(NamedTuple):
    dtype: str  # a dtype or a type variable
    shape: tuple[Dim, ...] | None  # None if it is bare

    def __str__(self) -> str:
        return self.dtype if self.shape is None else f"{self.dtype}[{spell_dims(self.shape)}]"


def parse_type(text: str) -> TensorType:
    """Raises ValueError."""
    packed = re.sub(r"\s*([][(),|])\s*", r"\1", text.strip()[:LONGEST_TYPE])
    if not (found := _TYPE.fullmatch(packed)):
        raise ValueError(
            "a type is a dtype or type variable with optional axes, such as `T` or `T[N, C, ...]`"
        )
    dtype = dtype_spelt(found["dtype"]) or found["dtype"]
    if found["axes"] is None:
        return TensorType(dtype, None)
    written = re.split(r",(?![^(]*\))", found["axes"]) if found["axes"] else []
    for dim in written:
        if not _DIM.fullmatch(dim):
            raise ValueError(f"`{dim}` is not an axis; write `C`, `C|1`, `...` or a product such as `(2, H)`")
    shape = dims(found["axes"])
    factors = [factor for dim in shape for factor in dim.factors if factor != 1]
    if sum(map(is_parts, factors)) > 1:
        raise ValueError("a tensor can have only one short literal axis; name the others")
    for factor in factors:
        if factors.count(factor) > 1:
            raise ValueError(f"`{factor}` appears twice in one type")
    if len(shape) > MAX_RANK:
        raise ValueError(f"this type has {len(shape)} axes, and the limit is {MAX_RANK}")
    return TensorType(dtype, shape)
